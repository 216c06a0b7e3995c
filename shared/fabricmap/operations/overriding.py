"""Stores an operator's rollback, unpublish or pause, from the command or the API."""

from collections.abc import Callable
from typing import Literal, Self

from pydantic import Field, model_validator

from fabricmap.errors import BadInput
from fabricmap.inputs.params import Duration, Params
from fabricmap.operations.rollback import RollbackChoice
from fabricmap.records import overrides
from fabricmap.records.origins import is_anothers_request, read_head
from fabricmap.records.ownership import prepare_override
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Version
from fabricmap.reports.archive import Archive, NotFound


class OverrideRequest(Params):
    verb: Literal["rollback", "unpublish", "pause"] = Field(description="What to do.")
    targets: list[str] = Field([], description="By default all.")
    release: bool = Field(False, description="Undo it, and follow the source again.")
    force: bool = Field(False, description="Make a held change, with the harm that its hold names.")
    graph: str | None = Field(None, description="For `rollback`; by default the one before.")
    duration: Duration | None = Field(None, alias="for", description="How long a pause lasts.")

    @model_validator(mode="after")
    def _release_takes_nothing(self) -> Self:
        if self.release and self.graph:
            raise ValueError("--release ends a rollback, so it cannot be given a graph")
        if self.release and self.duration is not None:
            raise ValueError("--release ends a pause, so it cannot be given --for")
        return self


def store_overrides(
    runtime: Runtime, request: OverrideRequest, is_published_here: Callable[[str], bool]
) -> tuple[list[str], list[str]]:
    """Store the overrides, and return the targets that now have one, with notes for the user."""
    archive, notes = Archive(runtime.config, runtime.records, runtime.clock()), list[str]()
    records, now = runtime.records, archive.now
    destinations = _prepare(runtime, archive, request, is_published_here, notes)
    # Every graph is found before any override is written.
    pins = (
        _pins(archive, destinations, request, notes)
        if request.verb == "rollback" and not request.release
        else {}
    )
    names = list(pins or destinations)
    releases = {
        "rollback": overrides.unpin,
        "unpublish": overrides.resume,
        "pause": overrides.unpause,
    }
    for name in names:
        force = force_latest_graph(runtime, archive.source_of(name), request.force)
        if request.release:
            releases[request.verb](records, name, force)
        elif request.verb == "rollback":
            overrides.pin(records, name, *pins[name], force)
        elif request.verb == "pause":
            overrides.pause(records, name, now, request.duration)
        else:
            overrides.suspend(records, name, now, force)
            notes.append(
                f"fabricmap stops updating target {name} until `fabricmap unpublish --release`"
            )
    return names, notes


def force_latest_graph(runtime: Runtime, source: str, is_given: bool = True) -> overrides.Force:
    """Make a force for the graph that the source has now, so that no later graph can use it."""
    if not is_given:
        return overrides.NO_FORCE
    latest = read_head(runtime.config, runtime.records, source).current if source else None
    return overrides.Force(runtime.clock(), latest.digest if latest else "")


def _prepare(
    runtime: Runtime,
    archive: Archive,
    request: OverrideRequest,
    is_published_here: Callable[[str], bool],
    notes: list[str],
) -> dict[str, str]:
    """Prepare this configuration's targets for an override, and return their destinations."""
    config, destinations = runtime.config, {}
    for name in archive.targets(request.targets):
        target = config.targets.get(name)
        spec = None if target else archive.records.requested_target(name)
        if spec and is_anothers_request(runtime, spec):
            notes.append(
                f"target {name} was requested under a configuration whose source "
                f"{spec.target.source} may "
                "be another cluster: use that configuration, or send its request again"
            )
            if request.targets:
                raise BadInput(notes[-1])
            continue
        here = target is not None and is_published_here(name)
        destinations[name] = prepare_override(runtime, name, published_here=here)
    if not destinations:
        raise BadInput("\n".join(["the store knows no target of this configuration", *notes]))
    return destinations


def _pins(
    archive: Archive, destinations: dict[str, str], request: OverrideRequest, notes: list[str]
) -> dict[str, tuple[str, Version]]:
    """Find the graph to roll each target back to.

    A target with nothing to undo is skipped, unless the request names it or a graph.
    """
    pins, passed_over = {}, []
    for name, destination in destinations.items():
        try:
            pins[name] = RollbackChoice(archive, name, destination).graph(request.graph)
        except NotFound as error:
            if request.graph or request.targets:
                raise
            passed_over.append(error)
    if not pins:
        raise passed_over[0]
    if (
        request.graph
        and request.graph.isdigit()
        and len({source for source, _ in pins.values()}) > 1
    ):
        raise BadInput("these targets have different sources: give a time, or use --target")
    notes += (f"{reason}, and stays as it is" for reason in passed_over)
    return pins
