"""Stores which hosts and switches an operator has accepted with `fabricmap cables --accept`."""

from collections.abc import Iterable
from contextlib import suppress

from fabricmap.config import Config
from fabricmap.errors import Permanent
from fabricmap.records.schema import Record
from fabricmap.records.store import RecordStore

_MOST = 10_000  # the names that were accepted longest ago make room for new ones


class Acceptances(Record):
    at: dict[str, float] = {}  # when each name was last accepted


def acceptances_key(source: str) -> str:
    return f"v1/sources/{source}/accepted.json"


def accept(records: RecordStore, source: str, names: Iterable[str], now: float) -> None:
    """Record that the operator accepts these devices, so the next discovery closes their faults."""
    given = dict.fromkeys(names, now)

    def with_given(stored: Acceptances | None) -> Acceptances:
        times = sorted(((stored.at if stored else {}) | given).items(), key=lambda pair: pair[1])
        return Acceptances(at=dict(times[-_MOST:]))

    records.update(acceptances_key(source), Acceptances, with_given)


def last_accepted(config: Config, records: RecordStore, source: str) -> dict[str, float]:
    """Return when each host or switch of a source, or of those that it merges, was last accepted.

    A record that is corrupt, or that this site may not read, accepts nothing.
    """
    times: dict[str, float] = {}
    for name in config.with_inputs([source]):
        with suppress(Permanent):
            stored = records.read(acceptances_key(name), Acceptances) or Acceptances()
            times |= {device: max(at, times.get(device, 0)) for device, at in stored.at.items()}
    return times
