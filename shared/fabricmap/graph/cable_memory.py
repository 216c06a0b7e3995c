"""What a fabric had before: cables that are gone, and the speeds of those that are slower now."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

from fabricmap.graph.cables import Cable, CableMap

_ends = itemgetter(0, 1, 2, 3)


class Earlier(NamedTuple):
    cable: Cable  # as it was
    until: float
    is_hosts: bool  # its first end is a host


class Memory(NamedTuple):
    gone: Sequence[Earlier] = ()
    faster: Sequence[Earlier] = ()


def remember(before: CableMap, memory: Memory, today: CableMap, now: float, grace: float) -> Memory:
    """The memory after a scan. What has been different for the `grace` period is normal."""
    present = Counter(today.cables)
    changed = [
        Earlier(cable, now, cable.a not in before.switches)
        for cable in (Counter(before.cables) - present).elements()
    ]
    earlier = [*memory.faster, *memory.gone, *changed]
    earlier = [remembered for remembered in earlier if now - remembered.until < grace]
    if not earlier:
        return Memory()
    by_ends = {_ends(cable): cable for cable in today.cables}
    faster: dict[tuple[str, ...], Earlier] = {}
    for remembered in earlier:
        same = by_ends.get(_ends(remembered.cable))
        if same and 0 < same.gigabits < remembered.cable.gigabits:
            faster.setdefault(_ends(same), remembered)
    gone = [remembered for remembered in (*memory.gone, *changed) if now - remembered.until < grace]
    return Memory(_not_replaced(gone, before, memory, today), list(faster.values()))


def _not_replaced(
    gone: list[Earlier], before: CableMap, memory: Memory, today: CableMap
) -> list[Earlier]:
    """A cable is not missed once its port is in use again, or its device has as many as ever."""
    in_use = {(c.a, c.a_port) for c in today.cables} | {(c.b, c.b_port) for c in today.cables}
    lacking = _degrees([*before.cables, *(remembered.cable for remembered in memory.gone)], before)
    lacking.subtract(_degrees(today.cables, today))
    missed = []
    for remembered in sorted(gone, key=lambda remembered: -remembered.until):
        a, a_port, b, b_port = _ends(remembered.cable)
        is_reused = (a_port and (a, a_port) in in_use) or (b_port and (b, b_port) in in_use)
        if not is_reused and lacking[a] > 0:
            lacking[a] -= 1
            missed.append(remembered)
    return sorted(missed)


def _degrees(cables: Sequence[Cable], fabric: CableMap) -> Counter[str]:
    """A host's cables, and a switch's to other switches. Tiers may differ from scan to scan."""
    degrees = Counter(map(itemgetter(0), cables))
    degrees.update(cable.b for cable in cables if cable.a in fabric.switches)
    return degrees
