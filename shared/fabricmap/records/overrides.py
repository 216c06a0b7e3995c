"""Stores an operator's force, rollback, unpublish and pause, for the publisher to carry out.

A pause, a pin and a suspension are independent: giving or releasing one leaves the others.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from fabricmap.graph import codec
from fabricmap.records.ownership import is_withdrawn
from fabricmap.records.schema import FOR_EVER, Override, Pin, TargetState, Version
from fabricmap.records.store import RecordStore, override_key

FORCE_LASTS = 1800


class Force(NamedTuple):
    """Permits one publication of one graph to pass the guard. The default value permits none."""

    at: float = 0
    digest: str = ""  # of the graph that may pass, if that graph is known
    awaits: float = 0  # without a digest, the first discovery after this time gives the graph

    @classmethod
    def for_next_discovery(cls, due: float) -> "Force":
        return cls(due, awaits=due)

    @classmethod
    def pending(cls, override: Override, state: TargetState, now: float) -> "Force | None":
        """Return the stored force, unless it is used up or has waited too long."""
        is_live = override.force != state.forced and abs(now - override.force) < FORCE_LASTS
        stored = cls(override.force, override.force_digest, override.force_awaits)
        return stored if is_live and override.force else None

    def is_for(self, version: Version) -> bool:
        if self.digest:
            return version.digest == self.digest
        return version.previous_attempt_at < self.awaits

    @property
    def fields(self) -> dict[str, Any]:
        return {"force": self.at, "force_digest": self.digest, "force_awaits": self.awaits}


NO_FORCE = Force()


def force(records: RecordStore, target: str, given: Force) -> None:
    _change(records, target, lambda _: given.fields)


def pin(
    records: RecordStore, target: str, source: str, version: Version, force: Force = NO_FORCE
) -> None:
    graph = codec.encode(records.graph_or_equal(source, version))

    def pinned(before: Override) -> dict[str, Any]:
        during_pause = bool(before.paused_until)
        copy = Pin(source=source, version=version, graph=graph, during_pause=during_pause)
        return {"pin": copy} | force.fields

    _change(records, target, pinned)


def unpin(records: RecordStore, target: str, force: Force = NO_FORCE) -> None:
    _change(records, target, lambda _: {"pin": None} | force.fields)


def suspend(records: RecordStore, target: str, now: float, force: Force = NO_FORCE) -> None:
    """Ask the publisher to remove the target's output.

    A repeat does nothing once the output is removed, since whatever is there now is not ours.
    """
    if not is_withdrawn(records.state(target), records.override(target)):
        _change(records, target, lambda _: {"suspended": now} | force.fields)


def resume(records: RecordStore, target: str, force: Force = NO_FORCE) -> None:
    _change(records, target, lambda _: {"suspended": 0} | force.fields)


def pause(records: RecordStore, target: str, now: float, seconds: float | None) -> None:
    def paused(before: Override) -> dict[str, Any]:
        until = min(now + (FOR_EVER if seconds is None else seconds), FOR_EVER)
        earlier_pin = before.pin and before.pin.model_copy(update={"during_pause": False})
        return {"paused_until": until, "pin": earlier_pin}

    _change(records, target, paused)


def unpause(records: RecordStore, target: str, force: Force = NO_FORCE) -> None:
    _change(records, target, lambda _: {"paused_until": 0} | force.fields)


def _change(
    records: RecordStore, target: str, changes: Callable[[Override], dict[str, Any]]
) -> None:
    def change(stored: Override | None) -> Override:
        before = stored or Override()
        after = before.model_copy(update=changes(before))
        if after == before:
            return before
        return after.model_copy(update={"revision": before.revision + 1})

    records.update(override_key(target), Override, change)
