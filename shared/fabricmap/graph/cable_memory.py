"""Remembers the cables that a fabric has lost, and the earlier speeds of slowed cables."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from fabricmap.graph.cables import Cable, CableMap, Link
from fabricmap.graph.model import CableFault


class Earlier(NamedTuple):
    cable: Cable  # as it was
    until: float
    is_hosts: bool  # whether the cable's first end is a host


@dataclass(frozen=True)
class Memory:
    """The lost cables, and the slowed cables at their earlier speed.

    A cable is remembered until it is back or replaced, or its fault is retired or accepted.
    """

    gone: Sequence[Earlier] = ()
    faster: Sequence[Earlier] = ()

    @cached_property
    def links(self) -> set[Link]:
        return {earlier.cable.link for earlier in (*self.gone, *self.faster)}

    @cached_property
    def devices(self) -> set[str]:
        return {device for link in self.links for device in link[::2]}

    def has_past_of(self, fault: CableFault) -> bool:
        """Return whether one of a fault's cables is remembered as gone or as faster."""
        if fault.is_lost_switch:
            return fault.subject in self.devices
        return not self.links.isdisjoint(fault.ends)

    def without(self, faults: Iterable[CableFault]) -> "Memory":
        """Forget the cables of these faults."""
        faults = list(faults)
        links = {end for fault in faults for end in fault.ends}
        switches = {fault.subject for fault in faults if fault.is_lost_switch}
        return self._keeping(
            {link for link in self.links - links if switches.isdisjoint(link[::2])}
        )

    def without_hosts(self, hosts: Collection[str]) -> "Memory":
        return self._keeping({link for link in self.links if link[0] not in hosts})

    def _keeping(self, links: Collection[Link]) -> "Memory":
        return Memory(
            [earlier for earlier in self.gone if earlier.cable.link in links],
            [earlier for earlier in self.faster if earlier.cable.link in links],
        )


def remember(before: CableMap, memory: Memory, today: CableMap, now: float) -> Memory:
    """Return the memory after a scan, with the cables that have gone or slowed since `before`."""
    changed = [
        Earlier(cable, now, cable.a not in before.switches)
        for cable in not_among(before.cables, today.cables)
    ]
    earlier = [*memory.faster, *memory.gone, *changed]
    if not earlier:
        return Memory()
    gone = _not_replaced([*memory.gone, *changed], before, memory, today)
    # Keep the best speed of a slow cable while it is down, to compare with when it comes back.
    last_seen = {remembered.cable.link: remembered.cable for remembered in gone}
    devices = {remembered.cable.a for remembered in earlier}
    last_seen |= {cable.link: cable for cable in today.cables if cable.a in devices}
    faster: dict[Link, Earlier] = {}
    for remembered in earlier:
        same = last_seen.get(remembered.cable.link)
        if same and 0 < same.gigabits < remembered.cable.gigabits:
            faster.setdefault(same.link, remembered)
    return Memory(gone, list(faster.values()))


def not_among(cables: Sequence[Cable], others: Sequence[Cable]) -> list[Cable]:
    """Return the cables that `others` lacks.

    Cables without ports can be equal to each other, so each copy is counted.
    """
    distinct = set(cables)
    if len(distinct) == len(cables):
        return sorted(distinct.difference(others))
    return list((Counter(cables) - Counter(others)).elements())


def _not_replaced(
    gone: list[Earlier], before: CableMap, memory: Memory, today: CableMap
) -> list[Earlier]:
    """Return the lost cables that nothing has replaced.

    A cable counts as replaced once one of its ports is in use again, or its first device has as
    many cables as before.
    """
    devices = {device for remembered in gone for device in remembered.cable.link[::2]}
    near = [cable for cable in today.cables if cable.a in devices or cable.b in devices]
    in_use = {port for cable in near for port in (cable[:2], cable[2:4])}
    lacking = before.degrees([*before.cables, *(remembered.cable for remembered in memory.gone)])
    lacking.subtract(today.degrees(near))
    missed = []
    for remembered in sorted(gone, key=lambda remembered: -remembered.until):
        a, a_port, b, b_port = remembered.cable.link
        is_reused = (a_port and (a, a_port) in in_use) or (b_port and (b, b_port) in in_use)
        if not is_reused and lacking[a] > 0:
            lacking[a] -= 1
            missed.append(remembered)
    return sorted(missed)
