"""Judges links by the growth of their error counters. A count by itself means nothing."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from fabricmap.graph.cables import Baseline, Cable, CableMap, Counts, Link, Reading, turned
from fabricmap.graph.model import CableFault, Task

COUNTER_KINDS = ("errors", "flapping")
_HOUR = 3600
_FLAPS = 3  # A link that goes down this many times within an hour is flapping.
_ACTIONS = {
    "errors": "clean and reseat both ends; if the errors go on, replace the cable",
    "flapping": "reseat both ends; if the link still goes down, replace the cable",
}


class Growth(NamedTuple):
    """What the port at the first end of a link counted between two readings."""

    link: Link
    start: float
    stop: float
    errors: int
    downs: int

    def share_of_last_hour(self, now: float) -> float:
        """Return which part of the growth fell into the last hour, if it was spread evenly."""
        if self.start >= now - _HOUR:
            return 1
        return max(0, self.stop - (now - _HOUR)) / max(self.stop - self.start, 1)


class Tally(NamedTuple):
    """The last reading of a fabric's counters, and their growth in the hour before it."""

    baseline: Baseline = Baseline({})
    at: float = 0
    stamp: str = ""
    growth: Sequence[Growth] = ()

    def with_new_cables(self, cables: Iterable[Cable]) -> "Tally":
        """Forget the counts of new or retrained cables, so that counting starts afresh."""
        ends = {end for cable in cables for end in (cable.link, turned(cable.link))}
        return self._replace(baseline=self.baseline._replace(unread={*self.baseline.unread, *ends}))

    def without(self, faults: Iterable[CableFault]) -> "Tally":
        """Forget the growth on the links of these faults, so that only new growth counts."""
        ends = {end for fault in faults if fault.kind in COUNTER_KINDS for end in fault.ends}
        return self._replace(growth=[growth for growth in self.growth if growth.link not in ends])


class CounterVerdict(NamedTuple):
    """What one reading showed.

    Attributes:
        undecided: The keys of the open faults whose counters could not be compared.
    """

    tally: Tally = Tally()
    faults: Sequence[CableFault] = ()
    undecided: Collection[str] = ()


def judge_counters(
    before: Tally, fabric: CableMap, open_faults: Iterable[CableFault], now: float
) -> CounterVerdict:
    """Add the fabric's reading to the tally, and find the links that erred within an hour."""
    reading = fabric.counters
    assert reading is not None
    opened = {fault.key: fault for fault in open_faults if fault.kind in COUNTER_KINDS}
    is_blank = not (reading.ports.counts or reading.ports.is_complete)
    if is_blank or (reading.stamp and reading.stamp == before.stamp):
        return CounterVerdict(before, (), opened.keys())

    counted = {growth.link for growth in before.growth}
    undecided = {
        key
        for key, fault in opened.items()
        for end in fault.ends & counted or [fault.work[0].link]
        if None in (before.baseline.of(end), reading.ports.of(end))
        or end in reading.saturated.get(fault.kind, ())
    }
    # The growth behind an undecided fault is kept, since it tells which end has to be read again.
    awaited = {end for key in undecided for end in opened[key].ends}
    kept = [row for row in before.growth if row.share_of_last_hour(now) or row.link in awaited]
    tally = Tally(reading.ports, now, reading.stamp, [*kept, *_growth(before, fabric, now)])
    # An open fault keeps its first message, so that a growing count makes no new record.
    faults = [
        fault._replace(message=opened[fault.key].message) if fault.key in opened else fault
        for fault in _faults(tally, fabric, reading)
    ]
    return CounterVerdict(tally, faults, undecided)


def _growth(before: Tally, fabric: CableMap, now: float) -> Iterator[Growth]:
    reading = fabric.counters
    assert reading is not None
    errors: dict[Link, int] = {}
    downs: dict[Link, int] = {}
    for link, counts in reading.ports.counts.items():
        earlier = before.baseline.of(link)
        if earlier is not None and earlier != counts and not _was_reset(earlier, counts):
            errors[link] = counts.symbol + counts.receive - earlier.symbol - earlier.receive
            downs[link] = counts.downs - earlier.downs
    flaps = _at_both_ends(downs, reading) if reading.has_both_ends else _alone(downs, fabric)
    for link, count in errors.items():
        # A link that loses its signal counts a burst of errors, even in an orderly reboot.
        while_up = 0 if downs[link] or downs.get(turned(link)) else count
        if while_up or flaps.get(link):
            yield Growth(link, min(before.at, now), now, while_up, flaps.get(link, 0))


def _was_reset(earlier: Counts, counts: Counts) -> bool:
    is_lower = any(new < old for new, old in zip(counts, earlier, strict=True))
    return is_lower or counts.epoch != earlier.epoch


def _at_both_ends(downs: Mapping[Link, int], reading: Reading) -> dict[Link, int]:
    """Count only the losses that both ends saw. A device that restarts zeroes its own count."""
    stuck = reading.saturated.get("flapping", ())
    return {
        link: count if turned(link) in stuck else min(count, downs.get(turned(link), 0))
        for link, count in downs.items()
    }


def _alone(downs: Mapping[Link, int], fabric: CableMap) -> dict[Link, int]:
    """Leave out the link losses of a device that lost most of its links, as in a restart."""
    assert fabric.counters is not None
    links = Counter(device for link in fabric.counters.ports.counts for device in link[::2])
    lost = Counter(device for link, count in downs.items() if count for device in link[::2])
    restarted = {device for device, count in lost.items() if count > max(1, links[device] / 2)}
    return {link: count for link, count in downs.items() if restarted.isdisjoint(link[::2])}


def _faults(tally: Tally, fabric: CableMap, reading: Reading) -> Iterator[CableFault]:
    errors: dict[Link, float] = defaultdict(float)
    downs: dict[Link, float] = defaultdict(float)  # kept per end, because both ends count each loss
    for growth in tally.growth:
        share = growth.share_of_last_hour(tally.at)
        errors[fabric.lower_end_first(growth.link)] += share * growth.errors
        downs[growth.link] += share * growth.downs
    limit = reading.errors_per_hour
    problems = {
        ("errors", link): f"had {round(count):,} errors within an hour; the limit is {limit:,}"
        for link, count in errors.items()
        if round(count) > limit
    } | {
        ("flapping", fabric.lower_end_first(link)): f"went down {round(count)} times within an hour"
        for link, count in downs.items()
        if round(count) >= _FLAPS
    }
    for (kind, link), problem in problems.items():
        near, ends = link[0], fabric.describe(link)
        is_host = near not in fabric.switches
        yield CableFault(
            kind,
            ends,
            f"{ends} {problem}",
            nodes=(near,) if is_host else (),
            devices=link[::2],
            work=(Task(_ACTIONS[kind], link),),
            beneath=() if is_host else fabric.hosts_on.get(near, ()),
        )
