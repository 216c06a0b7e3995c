"""How past jobs were placed, each by the map of its day. It counts, and claims no cause."""

import heapq
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import median
from typing import Any

from fabricmap.backends.clock import timestamp
from fabricmap.graph.hostlist import abbreviate
from fabricmap.plugin.engine import Workload
from fabricmap.records.store import Corrupt
from fabricmap.reports.archive import Archive, NotFound
from fabricmap.reports.cables import Period, faulty_periods, nodes_by_host
from fabricmap.reports.locality import Places, Room, among, leaf_of

_WORST = 10


class DayMap:
    """One map, with what each job needs of it worked out once."""

    def __init__(self, places: Places, periods: Sequence[Period] = ()) -> None:
        self.leaves = {node: leaf for node, each in places.items() if (leaf := leaf_of(each))}
        self.domains = {node: each.domain for node, each in places.items() if each.domain}
        self._places, self._rooms = places, dict[object, tuple[Room, Room]]()
        names = nodes_by_host(places) if periods else {}
        self.faulty = [
            (start, end, {names.get(host, host) for each in faults for host in each.nodes})
            for start, end, faults in periods
        ]

    def rooms(self, eligible: frozenset[str] | None) -> tuple[Room, Room]:
        if eligible not in self._rooms:
            places = among(self._places, eligible).values()
            self._rooms[eligible] = Room(map(leaf_of, places)), Room(e.domain for e in places)
        return self._rooms[eligible]

    def had_a_fault(self, nodes: Sequence[str], start: float, end: float) -> bool:
        return any(
            a <= end and start < b and not own.isdisjoint(nodes) for a, b, own in self.faulty
        )


def maps_of(archive: Archive, target: str, since: float) -> Callable[[float], DayMap]:
    """The map that a target had at a time. An empty one where none is kept."""
    published = archive.records.publications(target)
    times = [each.at for each in published]
    periods = list(faulty_periods(archive, archive.source_of(target), since, archive.now))

    @lru_cache(maxsize=2)  # jobs come in the order of their start
    def numbered(index: int) -> DayMap:
        with suppress(Corrupt, NotFound):
            if index:
                publication = archive.read(published[index - 1])
                return DayMap(archive.map_of(target, publication).places, periods)
        return DayMap({}, periods)

    # Schedulers round a start down to the second.
    return lambda moment: numbered(bisect_right(times, moment + 1))


Spread = tuple[int, int]  # how many units a job is on, and how few would do


def _spread(nodes: Sequence[str], unit_of: dict[str, str], room: Room) -> Spread | None:
    """None unless every node has such a unit."""
    units = set(map(unit_of.get, nodes)) if unit_of else {None}
    if None in units:
        return None
    spanned = len(units)
    return spanned, 1 if spanned == 1 else min(spanned, room.fewest(len(nodes)) or spanned)


@dataclass
class _Tally:
    jobs: int = 0
    on_fewest_leaves: int = 0
    on_known_leaves: int = 0
    on_fewest_domains: int = 0
    in_domains: int = 0
    node_hours: float = 0
    wide_node_hours: float = 0
    on_faulty_cables: int = 0
    on_unknown_map: int = 0
    waits: list[float] = field(default_factory=list)
    runs: list[float] = field(default_factory=list)

    def __add__(self, other: "_Tally") -> "_Tally":
        return _Tally(**{key: value + getattr(other, key) for key, value in vars(self).items()})

    def document(self) -> dict[str, Any]:
        counts = {key: round(v, 2) for key, v in vars(self).items() if not isinstance(v, list)}
        times = {"median_wait": self.waits, "median_run": self.runs}
        return counts | {key: round(median(each)) if each else None for key, each in times.items()}


def placement(
    jobs: Iterable[Workload], map_at: Callable[[float], DayMap], now: float
) -> dict[str, Any]:
    """Of the jobs with two nodes or more."""
    bands = defaultdict[int, _Tally](_Tally)
    worst: list[tuple[float, int, int, Workload, Spread]] = []
    faulty, unknown, unbounded = [], [], set()
    for order, job in enumerate(jobs):
        nodes, submitted, started, ended, name, pool, eligible, *_ = job
        if (size := len(nodes)) < 2:
            continue
        start = started or submitted or now
        end, day = max(start, min(ended or now, now)), map_at(start)
        leaf_room, domain_room = day.rooms(eligible)
        leaves = _spread(nodes, day.leaves, leaf_room)
        domains = _spread(nodes, day.domains, domain_room)
        extra_leaves = leaves[0] - leaves[1] if leaves else 0
        extra_domains = domains[0] - domains[1] if domains else 0
        hours, tally = size * (end - start) / 3600, bands[(size - 1).bit_length()]
        tally.jobs += 1
        tally.node_hours += hours
        if extra_leaves or extra_domains:
            tally.wide_node_hours += hours
        if leaves:
            tally.on_known_leaves += 1
            tally.on_fewest_leaves += not extra_leaves
        if domains:
            tally.in_domains += 1
            tally.on_fewest_domains += not extra_domains
        if not (leaves or domains):
            tally.on_unknown_map += 1
            unknown.append(name)
        if day.faulty and day.had_a_fault(nodes, start, end):
            tally.on_faulty_cables += 1
            faulty.append(name)
        if started and submitted:
            tally.waits.append(max(0, started - submitted))
        if started and ended:
            tally.runs.append(end - start)
        if leaves and extra_leaves:
            keep = heapq.heappush if len(worst) < _WORST else heapq.heappushpop
            keep(worst, (hours * extra_leaves, extra_leaves, -order, job, leaves))
        if eligible is None:
            unbounded.add(pool)
    return sum(bands.values(), _Tally()).document() | {
        "by_size": [{"size": _band(bits)} | bands[bits].document() for bits in sorted(bands)],
        "worst": [_describe(job, leaves) for *_, job, leaves in sorted(worst, reverse=True)],
        "jobs_on_faulty_cables": faulty,
        "jobs_on_unknown_map": unknown,
        "unknown_partitions": sorted(unbounded),
    }


def _band(bits: int) -> str:
    return "2" if bits == 1 else f"{2 ** (bits - 1) + 1}-{2**bits}"


def _describe(job: Workload, leaves: Spread) -> dict[str, Any]:
    return {
        "job": job.name,
        "size": len(job.nodes),
        "hosts": abbreviate(job.nodes),
        "leaves": leaves[0],
        "fewest_leaves": leaves[1],
        "started": timestamp(job.started),
    }
