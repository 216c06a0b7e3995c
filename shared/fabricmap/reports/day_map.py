"""Judges one job by the map that held when it started."""

import sys
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from fabricmap.graph.job_line import nodes_by_host
from fabricmap.records.store import Corrupt
from fabricmap.reports.archive import Archive, NotFound
from fabricmap.reports.cables import Period, faulty_periods
from fabricmap.reports.locality import Places, Room, among, leaf_of


class Verdict(NamedTuple):
    """How many leaves and domains a job was on, and how few would do.

    Both figures of a level are 0 unless every node has a place at that level.
    """

    leaves: int = 0
    fewest_leaves: int = 0
    domains: int = 0
    fewest_domains: int = 0
    excess: int = 0  # the leaves and domains beyond the fewest
    is_pool_known: bool = False  # otherwise the fewest was counted among all nodes
    is_by_later_map: bool = False

    @property
    def is_judged(self) -> bool:
        return bool(self.leaves or self.domains)


class DayMap:
    """One map, with all that jobs need of it worked out once.

    With `is_later`, it is the first kept map, and stands in for the time before it.
    """

    def __init__(
        self, places: Places, periods: Sequence[Period] = (), *, is_later: bool = False
    ) -> None:
        self._places, self._is_later = places, is_later
        # Nodes with the same leaf and domain share a number, so a job needs one look-up a node.
        # The jobs' names are interned too, which spares each look-up a comparison of texts.
        numbers: dict[tuple[str, str], int] = {}
        self._number_of = {
            sys.intern(node): numbers.setdefault((leaf_of(place), place.domain), len(numbers))
            for node, place in places.items()
        }
        self._units = {number: units for units, number in numbers.items()}
        self._rooms = lru_cache(maxsize=None)(self._count_rooms)
        self._verdict = lru_cache(maxsize=16_384)(self._compare_with_fewest)
        names = nodes_by_host(places) if periods else {}
        self.faulty = [
            (start, end, {names.get(host, host) for fault in faults for host in fault.nodes})
            for start, end, faults in periods
            if faults
        ]

    def judge(self, nodes: Sequence[str], eligible: frozenset[str] | None) -> Verdict:
        """Judge a job that ran on `nodes`, and could have used those in `eligible`."""
        numbers = frozenset(map(self._number_of.get, nodes))
        # A partition that lacks some of the job's nodes has changed since the job ran.
        if eligible is not None and len(numbers) > 1 and not eligible.issuperset(nodes):
            eligible = None
        return self._verdict(numbers, len(nodes), eligible)

    def had_a_fault(self, nodes: Sequence[str], start: float, end: float) -> bool:
        return any(
            began <= end and start < mended and not affected.isdisjoint(nodes)
            for began, mended, affected in self.faulty
        )

    def _compare_with_fewest(
        self, numbers: frozenset[int | None], size: int, eligible: frozenset[str] | None
    ) -> Verdict:
        units = [("", "") if number is None else self._units[number] for number in numbers]
        leaves, domains = (_how_many({unit[level] for unit in units}) for level in (0, 1))
        leaf_room, domain_room = self._rooms(eligible)
        fewest_leaves = min(leaves, leaf_room.fewest(size) or leaves)
        fewest_domains = min(domains, domain_room.fewest(size) or domains)
        return Verdict(
            leaves,
            fewest_leaves,
            domains,
            fewest_domains,
            excess=leaves - fewest_leaves + domains - fewest_domains,
            is_pool_known=eligible is not None,
            is_by_later_map=self._is_later,
        )

    def _count_rooms(self, eligible: frozenset[str] | None) -> tuple[Room, Room]:
        places = among(self._places, eligible).values()
        return Room(map(leaf_of, places)), Room(place.domain for place in places)


def _how_many(units: set[str]) -> int:
    return 0 if "" in units else len(units)


def maps_of(archive: Archive, target: str, since: float) -> Callable[[float], DayMap]:
    """Return a function that gives a target's map at a time, or an empty one if none is kept."""
    kept = archive.kept_maps(target)
    times = [entry.at for entry in kept]
    periods = list(faulty_periods(archive, archive.source_of(target), since, archive.now))

    @lru_cache(maxsize=2)  # Jobs come in the order of their start.
    def numbered(number: int) -> DayMap:
        with suppress(Corrupt, NotFound):
            found = archive.open_map(target, kept[max(number, 1) - 1]) if kept else None
            if found and (number or found.holds_for_the_past):
                return DayMap(found.places, periods, is_later=not number)
        return DayMap({}, periods)

    # Schedulers round a start down to the second.
    return lambda moment: numbered(bisect_right(times, moment + 1))


def first_publication(archive: Archive, target: str) -> float | None:
    """Return the second in which a target first published, unless that record has been pruned."""
    published = archive.records.publications(target)
    return int(published[0].at) if published and published[0].number == 1 else None
