"""An operator's order to roll back, unpublish or pause, from the command or the API."""

from collections.abc import Callable
from typing import Literal, Self

from pydantic import Field, model_validator

from fabricmap.errors import BadInput
from fabricmap.inputs.params import Duration, Params
from fabricmap.pipeline import overrides
from fabricmap.pipeline.provenance import destination_of
from fabricmap.pipeline.records import Version, target_key
from fabricmap.pipeline.runtime import Runtime
from fabricmap.pipeline.takeover import prepare_override
from fabricmap.reports.archive import Archive, NotFound
from fabricmap.reports.undo import Undo
from fabricmap.requests.records import RequestedTarget, is_anothers_request


class Order(Params):
    verb: Literal["rollback", "unpublish", "pause"] = Field(description="What to do.")
    targets: list[str] = Field([], description="By default all.")
    release: bool = Field(False, description="Undo it, and follow the source again.")
    force: bool = Field(False, description="Go ahead with a change that is held.")
    graph: str | None = Field(None, description="For `rollback`; by default the one before.")
    duration: Duration | None = Field(None, alias="for", description="How long a pause lasts.")

    @model_validator(mode="after")
    def _release_takes_nothing(self) -> Self:
        if self.release and self.graph:
            raise ValueError("--release ends a rollback, so it cannot be given a graph")
        if self.release and self.duration is not None:
            raise ValueError("--release ends a pause, so it cannot be given --for")
        return self


def give(
    runtime: Runtime, order: Order, is_published_here: Callable[[str], bool]
) -> tuple[list[str], list[str]]:
    """Writes the overrides. Returns the targets that have one now, and notes on them all."""
    archive, notes = Archive(runtime.config, runtime.records, runtime.clock()), list[str]()
    records, now = runtime.records, archive.now
    destinations = _prepare(runtime, archive, order, is_published_here, notes)
    # Every graph is found before any override is written.
    pins = (
        _pins(archive, destinations, order, notes)
        if order.verb == "rollback" and not order.release
        else {}
    )
    force, names = now if order.force else 0, list(pins or destinations)
    releases = {
        "rollback": overrides.unpin,
        "unpublish": overrides.resume,
        "pause": overrides.unpause,
    }
    for name in names:
        if order.release:
            releases[order.verb](records, name, force)
        elif order.verb == "rollback":
            overrides.pin(records, name, *pins[name], force)
        elif order.verb == "pause":
            overrides.pause(records, name, now, order.duration)
        else:
            overrides.suspend(records, name, now, force)
            notes.append(f"{name} is suspended until `fabricmap unpublish --release`")
    return names, notes


def _prepare(
    runtime: Runtime,
    archive: Archive,
    order: Order,
    is_published_here: Callable[[str], bool],
    notes: list[str],
) -> dict[str, str]:
    """Makes this configuration's targets ready for an override, and returns their destinations."""
    config, destinations = runtime.config, {}
    for name in archive.targets(order.targets):
        target = config.targets.get(name)
        spec = None if target else archive.records.read(target_key(name, "spec"), RequestedTarget)
        if spec and is_anothers_request(runtime, spec):
            notes.append(
                f"target {name} was asked of a configuration whose source {spec.target.source} may "
                "be another cluster: use that configuration, or send its request again"
            )
            if order.targets:
                raise BadInput(notes[-1])
            continue
        here = target is not None and is_published_here(name)
        prepare_override(runtime, name, published_here=here)
        destinations[name] = (
            destination_of(config, target)
            if target and here
            else archive.records.state(name).destination
        )
    if not destinations:
        raise BadInput("\n".join(["the store knows no target of this configuration", *notes]))
    return destinations


def _pins(
    archive: Archive, destinations: dict[str, str], order: Order, notes: list[str]
) -> dict[str, tuple[str, Version]]:
    """Unless a target or a graph is named, one with nothing to undo holds up no other."""
    pins, passed_over = {}, []
    for name, destination in destinations.items():
        try:
            pins[name] = Undo(archive, name, destination).graph(order.graph)
        except NotFound as error:
            if order.graph or order.targets:
                raise
            passed_over.append(error)
    if not pins:
        raise passed_over[0]
    if order.graph and order.graph.isdigit() and len({source for source, _ in pins.values()}) > 1:
        raise BadInput("these targets have different sources: give a time, or use --target")
    notes += (f"{reason}, and stays as it is" for reason in passed_over)
    return pins
