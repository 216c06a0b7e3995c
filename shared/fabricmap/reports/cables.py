"""Reads a source's stored cables and their faults, as they are now or were at an earlier time."""

from collections.abc import Iterator
from contextlib import suppress
from math import inf
from typing import NamedTuple

from fabricmap.backends.clock import timestamp
from fabricmap.graph.job_line import nodes_by_host
from fabricmap.graph.model import CableFault
from fabricmap.records.schema import StoredCables, Version
from fabricmap.records.store import Corrupt
from fabricmap.reports.archive import Archive, NotFound


class Period(NamedTuple):
    start: float
    end: float
    faults: list[CableFault]


def cabled_sources(archive: Archive, source: str | None) -> dict[str, list[Version]]:
    """Return the stored cable versions of `source` and those that it merges, or of all sources."""
    config = archive.config
    known = list(config.sources) or archive.records.names("sources")
    if source and source not in known:
        archive.source(source)  # refuses an unknown one
    heads = {
        n: archive.records.head(n) for n in (config.with_inputs([source]) if source else known)
    }
    return {name: head.cables for name, head in heads.items() if head.cables}


def cables_at(
    archive: Archive, source: str, versions: list[Version], moment: float
) -> StoredCables:
    earlier = [version for version in versions if version.at <= moment]
    if not earlier:
        raise NotFound(
            f"the cables of source {source} are kept from {timestamp(versions[0].at)} on"
        )
    return archive.records.cables(source, earlier[-1])


def faulty_periods(archive: Archive, source: str, start: float, end: float) -> Iterator[Period]:
    """Yield the periods between two times in which a fault affected nodes, or their leaf."""
    for name, versions in cabled_sources(archive, source).items():
        for version, until in zip(versions, [*(v.at for v in versions[1:]), inf], strict=True):
            if version.at <= end and start < until:
                with suppress(Corrupt):  # `fabricmap cables --at` reports the corrupt record
                    faults = archive.records.cables(name, version).faults
                    if faults := [fault for fault in faults if fault.nodes or fault.beneath]:
                        yield Period(version.at, until, faults)


def scheduler_names(archive: Archive, source: str) -> dict[str, str]:
    """Map a source's hosts to node names, by the last publication of each target that it feeds."""
    names: dict[str, str] = {}
    for target, spec in archive.config.targets.items():
        if source in archive.config.with_inputs([spec.source]):
            with suppress(NotFound, Corrupt):
                last = archive.publication(target, inf)
                names |= nodes_by_host(archive.map_of(target, last).places)
    return names


def describe_fault(fault: CableFault) -> dict[str, object]:
    since = timestamp(fault.since or None)
    return {"kind": fault.kind, "message": fault.message, "nodes": fault.nodes, "since": since}
