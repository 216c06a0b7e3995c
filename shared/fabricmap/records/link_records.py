"""Stores a cabled source's latest error counters and its adapters' names, in one record each."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar

from fabricmap.errors import Transient
from fabricmap.graph.cable_counters import Growth, Tally
from fabricmap.graph.cables import Baseline, Counts, Link
from fabricmap.records.schema import Record
from fabricmap.records.store import Corrupt, RecordStore, encode

R = TypeVar("R", bound=Record)


class _StoredCounters(Record):
    scanned: str = ""  # the digest of the cables that were present when the counters were read
    at: float = 0
    stamp: str = ""
    counts: list[tuple[str, str, str, str, int, int, int, int]] = []  # a link, and its `Counts`
    is_complete: bool = False
    unread: list[Link] = []
    growth: list[Growth] = []


class _StoredAdapters(Record):
    names: dict[str, str] = {}


def read_tally(records: RecordStore, source: str) -> tuple[Tally, str]:
    """Return the stored error counters, and the digest of the cables that they were read from."""
    stored = _read(records, _key(source, "counters"), _StoredCounters)
    counts = {row[:4]: Counts(*row[4:]) for row in stored.counts}
    baseline = Baseline(counts, stored.is_complete, set(stored.unread))
    return Tally(baseline, stored.at, stored.stamp, stored.growth), stored.scanned


def write_tally(records: RecordStore, source: str, tally: Tally, scanned: str) -> None:
    record = _StoredCounters.model_construct(
        scanned=scanned,
        at=tally.at,
        stamp=tally.stamp,
        counts=[(*link, *counts) for link, counts in tally.baseline.counts.items()],
        is_complete=tally.baseline.is_complete,
        unread=sorted(tally.baseline.unread),
        growth=list(tally.growth),
    )
    _write(records, _key(source, "counters"), record)


def read_adapter_names(records: RecordStore, source: str) -> dict[str, str]:
    return _read(records, _key(source, "adapters"), _StoredAdapters).names


def write_adapter_names(records: RecordStore, source: str, names: Mapping[str, str]) -> None:
    _write(records, _key(source, "adapters"), _StoredAdapters.model_construct(names=dict(names)))


def _key(source: str, record: str) -> str:
    return f"v1/sources/{source}/{record}.json.gz"


def _read(records: RecordStore, key: str, model: type[R]) -> R:
    """Read a record, or start afresh if it is corrupt, since the next scan replaces it."""
    with suppress(Corrupt):
        return records.read(key, model) or model()
    return model()


def _write(records: RecordStore, key: str, record: Record) -> None:
    """Replace a record without decoding it. The head's lease keeps other writers away."""
    store, data = records.store, encode(key, record)
    stored = store.get(key)
    if stored and stored.data == data:
        return
    if not (store.replace(key, data, stored.version) if stored else store.create(key, data)):
        raise Transient(f"store record {key} was changed by another worker")
