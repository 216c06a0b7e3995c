"""Force, rollback, unpublish and pause: written to the store, carried out by the publisher."""

from dataclasses import replace

from fabricmap.config import Config
from fabricmap.graph import Graph, codec
from fabricmap.pipeline.provenance import own_record, signature
from fabricmap.pipeline.records import (
    FOR_EVER,
    Override,
    Pin,
    RecordStore,
    TargetState,
    Version,
    checked_graph,
    override_key,
)

_FORCE_LASTS = 1800


def address(records: RecordStore, config: Config, name: str, *, published_here: bool) -> None:
    """Marks the next overrides as this configuration's: another may have a target so named.

    Only its publisher can tell a target's destination, so one that runs elsewhere does it later.
    """
    target = config.targets.get(name)
    if target is None:
        return

    def change(stored: Override | None) -> Override:
        override = stored or Override()
        if published_here:
            return own_record(override, config, target).model_copy(update=signature(config, target))
        return override.model_copy(update={"destination": "", "origin": ""})

    if published_here or records.override(name).destination:
        records.update(override_key(name), Override, change)


def force(records: RecordStore, target: str, due: float) -> None:
    """Lifts the guard until a discovery that began after `due` has been published."""
    _change(records, target, force=due, awaits=due)


def pin(records: RecordStore, target: str, source: str, version: Version, force: float = 0) -> None:
    """A `force` here, as in `unpin`, is used up by the next publication."""
    graph = records.graph_or_equal(source, version)
    copy = Pin(source=source, version=version, graph=codec.encode(graph))
    _change(records, target, pin=copy, force=force, awaits=0, paused_until=0)


def unpin(records: RecordStore, target: str, force: float = 0) -> None:
    _change(records, target, pin=None, force=force, awaits=0)


def suspend(records: RecordStore, target: str, now: float, force: float = 0) -> None:
    """Once it is carried out, a repeat does nothing: what is there by now is not ours."""
    suspended, state = records.override(target).suspended, records.state(target)
    if not suspended or all(each.withdrawn != suspended for each in (state, *state.aside.values())):
        _change(records, target, suspended=now, force=force, awaits=0)


def resume(records: RecordStore, target: str, force: float = 0) -> None:
    _change(records, target, suspended=0, force=force, awaits=0)


def pause(records: RecordStore, target: str, now: float, seconds: float | None) -> None:
    _change(
        records,
        target,
        paused_until=min(now + (FOR_EVER if seconds is None else seconds), FOR_EVER),
    )


def unpause(records: RecordStore, target: str, force: float = 0) -> None:
    _change(records, target, paused_until=0, force=force, awaits=0)


def is_forced(override: Override, state: TargetState, now: float) -> bool:
    """A force that waited long is void: it was given for another plan than today's."""
    return override.force != state.forced and abs(now - override.force) < _FORCE_LASTS


def graph_for(target: str, override: Override, current: Graph | None) -> Graph | None:
    """The pin's graph, or else the source's."""
    return _pinned_graph(override_key(target), override.pin, current) if override.pin else current


def _pinned_graph(key: str, pin: Pin, current: Graph | None) -> Graph:
    """Today's newcomers are added without a place, so they win their names from the dead."""
    graph = checked_graph(key, pin.graph, pin.version)
    if current is None:
        return graph
    present = {each.id: each for each in current.instances if each.id not in current.missing}
    instances = {
        id_: each._replace(path=(), domain="", subdomain="") for id_, each in present.items()
    }
    return replace(
        graph,
        instances=tuple(each for _, each in sorted((instances | dict(graph.by_id)).items())),
        requested=current.requested,
        faults=current.faults,
        missing=frozenset(graph.by_id.keys() - present.keys()),
    )


def _change(records: RecordStore, target: str, **changes: object) -> None:
    def change(stored: Override | None) -> Override:
        before = stored or Override()
        after = before.model_copy(update=changes)
        return after if after == before else after.model_copy(update={"given": before.given + 1})

    records.update(override_key(target), Override, change)
