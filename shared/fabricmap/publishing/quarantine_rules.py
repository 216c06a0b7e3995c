"""Decides which nodes go into quarantine and which return. It is pure, for `plan` and `apply`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fabricmap.graph import Finding, Graph, Instance
from fabricmap.graph.hostlist import abbreviate, natural_key
from fabricmap.graph.join import join
from fabricmap.graph.model import CableFault
from fabricmap.inputs.durations import format_duration
from fabricmap.plugin.engine import Change
from fabricmap.plugin.quarantine import Cause, Marks, QuarantineParams
from fabricmap.records.quarantine import QuarantineEvent, Stay, Suspicion
from fabricmap.records.schema import QuarantineRecord

QUARANTINE = "quarantine"  # the kind of its changes and of its findings
OVER_CAP = "quarantine-full"  # the kind of finding for faulty nodes that the cap leaves in service

# These kinds are measured on a link that is up. The others say that something is absent, which is
# also true for a moment while a host or a switch starts.
_CERTAIN_KINDS = ("slow-link", "errors", "flapping", "wrong-rail", "miscabled")
CONFIRM_AFTER = 240  # seconds; a little under the default interval between refreshes
_WEEK = 7 * 86400
_STAYS_IN_A_WEEK = 3  # a node's third quarantine in a week lasts until an operator accepts it
_MOST_EVENTS = 500
_UNRECORDED = Cause("", "it has fabricmap's mark, but the record of the reason is lost")


@dataclass(frozen=True)
class Evidence:
    """What a fresh observation of the source says, and the parameters by which to judge it.

    Attributes:
        graph: The source's latest graph, with its open faults.
        accepted: When an operator last ran `cables --accept` for each host or switch.
    """

    params: QuarantineParams
    graph: Graph
    observed_at: float
    accepted: Mapping[str, float] = field(default_factory=dict)


class Lift(NamedTuple):
    """A decision to return every node from quarantine, with the reason."""

    reason: str


class Verdict(NamedTuple):
    """The record to store once the scheduler has marks on exactly its nodes, and what changes."""

    record: QuarantineRecord
    changes: tuple[Change, ...] = ()

    @property
    def causes(self) -> dict[str, Cause]:
        return {node: Cause(stay.kind, stay.message) for node, stay in self.record.stays.items()}


def decide_quarantine(
    old: QuarantineRecord, marks: Marks, basis: Evidence | Lift, now: float
) -> Verdict:
    """Return the nodes that should be in quarantine now, given those that the scheduler shows."""
    draft = _Draft(old, marks, now)
    if isinstance(basis, Lift):
        for node in list(draft.stays):
            draft.give_back(node, basis.reason)
        draft.taken_at.clear()
        return draft.verdict()
    instances = {
        node: instance
        for node, instance in join(basis.graph, marks.nodes).matched.items()
        if node not in marks.foreign
    }
    faults = _faults_with_nodes(basis, instances)
    draft.review_stays(basis, instances, faults)
    cap = basis.params.cap(len(instances))
    draft.shrink_to(cap)
    draft.take(draft.confirmed(basis, instances, faults), cap)
    return draft.verdict()


def explain_stay(node: str, stay: Stay) -> str:
    """Say why a node is in quarantine, and what it waits for once its fault has closed."""
    reason = _reason(stay)
    if stay.awaits_acceptance:
        return (
            f"{reason}. This is its third quarantine in a week, so it stays until "
            f"`fabricmap cables --accept {node}`"
        )
    if stay.healthy_since:
        return f"{reason}. It has no fault now, and returns after `healthyFor`"
    return reason


def _reason(stay: Stay) -> str:
    return f"{stay.kind}: {stay.message}" if stay.kind else stay.message


def _faults_with_nodes(evidence: Evidence, instances: Mapping[str, Instance]) -> list[CableFault]:
    """Return the faults that count, oldest first, with the scheduler's names for their nodes."""
    node_of = {
        host: node
        for node, instance in instances.items()
        for host in (*instance.names, instance.id)
    }
    faults = (
        fault._replace(nodes=tuple(node_of[host] for host in fault.nodes if host in node_of))
        for fault in evidence.graph.faults
        if fault.kind in evidence.params.kinds
    )
    return sorted((fault for fault in faults if fault.nodes), key=lambda fault: fault.since)


class _Draft:
    """The next record, while the rules are applied to it one after another."""

    def __init__(self, old: QuarantineRecord, marks: Marks, now: float) -> None:
        self._old, self._marks, self._now = old, marks, now
        self.stays = {node: Stay(*_UNRECORDED, now) for node in marks.taken} | old.stays
        recent = {
            node: [at for at in times if now - at < _WEEK] for node, times in old.taken_at.items()
        }
        self.taken_at = {node: times for node, times in recent.items() if times}
        self._returned: dict[str, str] = {}
        self._suspicions: dict[str, Suspicion] = {}
        self._findings = list(marks.findings)

    def give_back(self, node: str, reason: str, *, counts: bool = False) -> None:
        """Return a node from quarantine.

        Only a stay that ended with the node healthy `counts` towards the limit of stays in a week.
        """
        del self.stays[node]
        self._returned[node] = reason
        if not counts:
            self.taken_at.pop(node, None)

    def review_stays(
        self, evidence: Evidence, instances: Mapping[str, Instance], faults: list[CableFault]
    ) -> None:
        """Return each node that is healthy, accepted, or no longer this target's to keep."""
        params, observed_at = evidence.params, evidence.observed_at
        listed = {node.name for node in self._marks.nodes}
        fault_of = {node: fault for fault in reversed(faults) for node in fault.nodes}
        # After its grace period a host that is off has no instance, but its faults stay open.
        with_fault = {host for fault in evidence.graph.faults for host in fault.nodes}
        for node, stay in list(self.stays.items()):
            instance, fault = instances.get(node), fault_of.get(node)
            names = (node, *stay.devices, *((*instance.names, instance.id) if instance else ()))
            is_off = instance.id in evidence.graph.missing if instance else with_fault & {*names}
            if node not in listed:
                self.give_back(node, "it is no longer one of this target's nodes")
            elif node in self._marks.foreign:
                self.give_back(node, "an administrator keeps it out of service now")
            elif fault:
                cause = stay if stay.kind in params.kinds else fault
                self.stays[node] = stay._replace(
                    kind=cause.kind, message=cause.message, devices=cause.devices, healthy_since=0
                )
            elif any(evidence.accepted.get(name, 0) >= stay.taken_at for name in names):
                self.give_back(node, "an operator accepted it")
            elif stay.kind and stay.kind not in params.kinds:
                self.give_back(node, f"{stay.kind} is no longer among the quarantine's kinds")
            elif is_off:
                # A host that is off the fabric shows no fault, but that does not prove a repair.
                self.stays[node] = stay._replace(healthy_since=0)
            else:
                since = min(stay.healthy_since or observed_at, observed_at)
                self.stays[node] = stay._replace(healthy_since=since)
                if observed_at - since >= params.healthy_for and not stay.awaits_acceptance:
                    reason = f"it has had no fault for {format_duration(params.healthy_for)}"
                    self.give_back(node, reason, counts=True)

    def shrink_to(self, cap: int) -> None:
        """Obey a cap that was lowered, by returning healthy nodes first and then the newest."""
        ranked = sorted(
            self.stays,
            key=lambda node: (self.stays[node].healthy_since > 0, self.stays[node].taken_at, node),
        )
        for node in ranked[cap:]:
            self.give_back(node, f"`atMost` now allows only {cap:,} nodes")

    def confirmed(
        self, evidence: Evidence, instances: Mapping[str, Instance], faults: list[CableFault]
    ) -> list[CableFault]:
        """Return the faults that a reboot cannot explain.

        The others are kept as suspicions, until a later scan shows them unchanged.
        """
        confirmed, waiting = [], set()
        lost_switches = {fault.subject for fault in evidence.graph.faults if fault.is_lost_switch}
        for fault in faults:
            if fault.kind in _CERTAIN_KINDS:
                confirmed.append(fault)
                continue
            # A fault stays open while its host or its switch is off, but is not seen again then.
            nodes = [n for n in fault.nodes if instances[n].id not in evidence.graph.missing]
            switches = {task.link[2] for task in fault.work if fault.kind != "switch-gone"}
            if not nodes or switches & lost_switches:
                continue
            key, seen = fault.key, evidence.observed_at
            earlier = self._old.suspicions.get(key)
            since = earlier.observed_at if earlier and earlier.message == fault.message else seen
            self._suspicions[key] = Suspicion(fault.message, min(since, seen))
            if seen - since >= CONFIRM_AFTER:
                confirmed.append(fault)
            else:
                waiting.update(nodes)
        waiting.difference_update(self.stays, *(fault.nodes for fault in confirmed))
        if waiting:
            problem = (
                "these nodes lack a link or their NVLink domain, as they also do during a reboot. "
                f"They go into quarantine if a scan {format_duration(CONFIRM_AFTER)} or more after "
                "the first shows the same"
            )
            self._findings.append(Finding.about(QUARANTINE, problem, waiting))
        return confirmed

    def take(self, faults: Iterable[CableFault], cap: int) -> None:
        """Take all nodes of each fault in turn, or none of them if that would pass the cap."""
        refused = set()
        for fault in faults:
            nodes = set(fault.nodes) - self.stays.keys()
            if len(self.stays) + len(nodes) > cap:
                refused |= nodes
                continue
            for node in nodes:
                times = self.taken_at[node] = [*self.taken_at.get(node, ()), self._now]
                self.stays[node] = Stay(
                    fault.kind,
                    fault.message,
                    self._now,
                    awaits_acceptance=len(times) >= _STAYS_IN_A_WEEK,
                    devices=fault.devices,
                )
        if refused := refused - self.stays.keys():
            message = (
                f"jobs can still start on these faulty nodes: {abbreviate(refused)}. Taking them "
                f"would pass the quarantine's cap of {cap:,} nodes, of which {len(self.stays):,} "
                "are taken. `fabricmap cables` lists the faults; repair or accept them, or raise "
                "`atMost`"
            )
            self._findings.append(Finding(OVER_CAP, message, tuple(sorted(refused))))

    def verdict(self) -> Verdict:
        old, marked = self._old, self._marks.taken
        stays = dict(sorted(self.stays.items(), key=lambda pair: natural_key(pair[0])))
        taken = {node: _reason(stay) for node, stay in stays.items() if node not in old.stays}
        returned = {node: why for node, why in self._returned.items() if node not in stays}
        events = [*old.events, *self._events("returned", returned), *self._events("taken", taken)]
        record = QuarantineRecord(
            stays=stays,
            suspicions=self._suspicions,
            taken_at=self.taken_at,
            findings=self._findings,
            events=events[-_MOST_EVENTS:],
        )
        changes = (
            *(
                Change("remove", QUARANTINE, node, before=why)
                for node, why in returned.items()
                if node in marked
            ),
            *(
                Change("add", QUARANTINE, node, after=_reason(stay))
                for node, stay in stays.items()
                if node not in marked
            ),
        )
        return Verdict(record, changes)

    def _events(
        self, action: Literal["taken", "returned"], reasons: Mapping[str, str]
    ) -> list[QuarantineEvent]:
        nodes_of = defaultdict(list)
        for node in sorted(reasons, key=natural_key):
            nodes_of[reasons[node]].append(node)
        return [
            QuarantineEvent(self._now, action, tuple(nodes), reason)
            for reason, nodes in nodes_of.items()
        ]
