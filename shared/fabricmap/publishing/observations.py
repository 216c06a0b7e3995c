"""Keeps the maps that a target under `observeOnly` would have published, for the reports."""

from contextlib import suppress
from operator import attrgetter

from fabricmap.records import retention
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Publication
from fabricmap.records.store import Corrupt


def record_observation(runtime: Runtime, target: str, observed: Publication) -> None:
    """Store the graph's number and the scheduler's names and places, if any has changed.

    A cloud's graph lacks the scheduler's node names, so without this record no job could be looked
    up in it later.
    """
    records = runtime.records
    earlier = records.publications(target, "observed")
    with suppress(Corrupt):
        last = records.read(earlier[-1].key, Publication) if earlier else None
        content = attrgetter("version", "nodes", "places")
        is_same = last and content(last) == content(observed)
        if is_same and all(old.at < earlier[-1].at for old in records.publications(target)):
            return
    number = earlier[-1].number + 1 if earlier else 1
    size = records.add_publication(target, number, observed, "observed")
    retention.prune_publications(runtime, target, size=size, folder="observed")
