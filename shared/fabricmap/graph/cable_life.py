"""Follows each fault from scan to scan, until it is repaired, retired or accepted.

That a scan no longer finds a fault proves no repair: its host may be off, its counters unread, or
its peers as bad as itself. So a fault closes only on evidence, and never by time alone.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from fabricmap.graph.cable_counters import COUNTER_KINDS, CounterVerdict
from fabricmap.graph.cable_domains import hosts_in_domains
from fabricmap.graph.cable_faults import find_faults, in_order
from fabricmap.graph.cable_memory import Memory
from fabricmap.graph.cables import CableMap, Link, turned
from fabricmap.graph.model import CableFault, Graph

Outcome = Literal["repaired", "retired", "accepted"]


class Ledger(NamedTuple):
    """What is known of a fabric's faults after a scan.

    Attributes:
        accepted: The faults that an operator accepted, and that would otherwise be found again.
        closed: The faults that this scan closed.
    """

    memory: Memory
    faults: Sequence[CableFault] = ()
    accepted: Sequence[CableFault] = ()
    closed: Sequence[tuple[CableFault, Outcome]] = ()


@dataclass(frozen=True)
class Scan:
    """A scan, with all else that decides which faults are open after it.

    Attributes:
        before: The cables of the last scan.
        previous: The graph of the last scan, if it was made with the same parameters.
        accepted_at: When an operator last accepted each host or switch.
        retired: The hosts that have left both the source and the scheduler.
    """

    fabric: CableMap
    graph: Graph
    now: float
    before: CableMap
    previous: Graph | None = None
    counters: CounterVerdict = field(default_factory=CounterVerdict)
    accepted_at: Mapping[str, float] = field(default_factory=dict)
    retired: frozenset[str] = frozenset()


def is_accepted(fault: CableFault, accepted_at: Mapping[str, float]) -> bool:
    """Return whether one of a fault's devices was accepted after the fault began."""
    return any(accepted_at.get(device, -1) >= fault.since for device in fault.devices)


def follow_faults(ledger: Ledger, scan: Scan) -> Ledger:
    """Return the ledger after a scan. Its memory must already know the scan's lost cables."""

    def find(memory: Memory) -> dict[str, CableFault]:
        faults = find_faults(scan.fabric, scan.graph, memory, scan.previous)
        return {fault.key: fault for fault in (*faults, *scan.counters.faults)}

    memory = ledger.memory.without_hosts(scan.retired).without(
        fault for fault in ledger.faults if _has_retired(fault, scan)
    )
    found, known = find(memory), {fault.key: fault for fault in ledger.accepted}
    if just_accepted := [fault for fault in ledger.faults if is_accepted(fault, scan.accepted_at)]:
        memory, with_past = memory.without(just_accepted), found
        found = find(memory)
        # Once its cables are forgotten, an accepted loss may be found again as another fault, by
        # comparison with its peers. That fault counts as accepted too.
        known |= {key: fault for key, fault in found.items() if key not in with_past}
        known |= {fault.key: fault for fault in just_accepted if fault.kind not in COUNTER_KINDS}

    evidence = _Evidence(scan, memory)
    accepted = [fault for key, fault in known.items() if key in found or not evidence.closes(fault)]
    # An accepted fault opens again if one of its cables has got worse since.
    faults = {
        key: fault._replace(since=scan.now)
        for key, fault in found.items()
        if key not in known or memory.has_past_of(fault)
    }
    closed: list[tuple[CableFault, Outcome]] = []
    for fault in ledger.faults:
        if is_accepted(fault, scan.accepted_at):
            closed.append((fault, "accepted"))
        elif fault.key in faults:
            faults[fault.key] = faults[fault.key]._replace(since=fault.since)
        elif outcome := evidence.closes(fault):
            closed.append((fault, outcome))
        else:
            faults[fault.key] = fault._replace(is_unseen=evidence.is_unseen(fault))
    return Ledger(memory, in_order(faults.values()), accepted, closed)


def _has_retired(fault: CableFault, scan: Scan) -> bool:
    return bool(fault.nodes) and scan.retired.issuperset(fault.nodes)


class _Evidence:
    """Tells what has become of a fault that a scan no longer finds."""

    def __init__(self, scan: Scan, memory: Memory) -> None:
        self._scan, self._gone = scan, Memory(gone=memory.gone)

    def closes(self, fault: CableFault) -> Outcome | None:
        """Return why the fault is over, or None if it stays open."""
        scan = self._scan
        if _has_retired(fault, scan) or (fault.kind in COUNTER_KINDS and not scan.fabric.counters):
            return "retired"
        if fault.is_lost_switch and fault.subject in scan.fabric.switches:
            return "repaired"  # even if some of its hosts are off
        if self._gone.has_past_of(fault):
            return None
        if fault.kind == "small-domain":
            return "repaired" if fault.subject in self._domains else "retired"
        if not fault.devices or fault.is_lost_switch:
            return "repaired"  # an earlier release's fault, or a switch whose cables were moved
        if self.is_unseen(fault):
            # If no cable of the absent device is remembered as lost, the device was renamed or is
            # now outside the source's scope.
            return "retired" if self._gone.devices.isdisjoint(_watched(fault)) else None
        return "repaired" if self._is_healthy(fault) else None

    def is_unseen(self, fault: CableFault) -> bool:
        return self._devices.isdisjoint(_watched(fault))

    def _is_healthy(self, fault: CableFault) -> bool:
        match fault.kind:
            case "errors" | "flapping":
                return fault.key not in self._scan.counters.undecided
            case "left-domain":
                return fault.subject in self._in_domains
            case "slow-link":
                before, now = self._speeds
                link = _either_way(fault.work[0].link)
                return link not in now or now[link] > before.get(link, 0)
            case "missing-rail" if self._has_cables_back(fault):
                return True  # even if another rail went with its switch in the same scan
            case "missing-rail" | "few-uplinks" | "switch-gone":
                had, has = self._cable_counts
                return any(has[device] > had[device] for device in _watched(fault))
        return True

    def _has_cables_back(self, fault: CableFault) -> bool:
        return bool(fault.work) and all(task.link[:3] in self._plugs for task in fault.work)

    @cached_property
    def _plugs(self) -> set[tuple[str, ...]]:
        """Return each cable's first device, that device's port, and the device that it leads to."""
        return {cable[:3] for cable in self._scan.fabric.cables}

    @cached_property
    def _devices(self) -> set[str]:
        return self._scan.fabric.devices()

    @cached_property
    def _domains(self) -> set[str]:
        return {instance.domain for instance in self._scan.graph.instances}

    @cached_property
    def _in_domains(self) -> set[str]:
        return hosts_in_domains(self._scan.graph)

    @cached_property
    def _speeds(self) -> list[dict[Link, float]]:
        fabrics = self._scan.before, self._scan.fabric
        return [
            {_either_way(cable.link): cable.gigabits for cable in fabric.cables}
            for fabric in fabrics
        ]

    @cached_property
    def _cable_counts(self) -> list[Counter[str]]:
        return [fabric.degrees(fabric.cables) for fabric in (self._scan.before, self._scan.fabric)]


def _either_way(link: Link) -> Link:
    """Return the same tuple from either end of a link, since tiers may differ between scans."""
    return min(link, turned(link))


def _watched(fault: CableFault) -> Sequence[str]:
    """Return the devices whose cables show a repair."""
    return fault.devices if fault.kind == "switch-gone" else fault.devices[:1]
