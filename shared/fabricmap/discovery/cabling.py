"""Finds a source's cable faults, and stores its cables.

Cables are stored apart from the graph, so that a dead cable makes no new graph.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fabricmap.config import Source
from fabricmap.discovery.fault_events import fault_events, replaced_switches
from fabricmap.errors import Permanent
from fabricmap.graph import Graph
from fabricmap.graph.cable_counters import CounterVerdict, Tally, judge_counters
from fabricmap.graph.cable_life import Ledger, Scan, follow_faults, is_accepted
from fabricmap.graph.cable_memory import Memory, not_among, remember
from fabricmap.graph.cables import CableMap
from fabricmap.graph.codec import canonical_json
from fabricmap.records import link_records, retention
from fabricmap.records.acceptances import last_accepted
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Event, Head, StoredCables, Version
from fabricmap.records.store import Corrupt, cables_key

_MOST_OUTCOMES = 2000  # how many closed faults the head remembers, for notices not yet sent


@dataclass
class Judgement:
    """One scan's cables, compared with the stored past. Each part is worked out when first used.

    Attributes:
        graph: The scan's graph, after the grace period.
        previous: The graph before it, if that is of the same cluster.
    """

    runtime: Runtime
    name: str
    source: Source
    head: Head
    graph: Graph
    previous: Graph | None
    now: float

    @cached_property
    def fabric(self) -> CableMap:
        return self.graph.cables or CableMap((), {})

    @cached_property
    def scanned(self) -> str:
        # Lines sort and hash several times as fast as 100,000 tuples do.
        lines = "\n".join(sorted(map("%s\0%s\0%s\0%s\0%d\0%s".__mod__, self.fabric.cables)))
        cables = hashlib.sha256(lines.encode(errors="surrogatepass")).hexdigest()
        return _digest([cables, self.fabric.ids])

    @cached_property
    def accepted_at(self) -> dict[str, float]:
        runtime = self.runtime
        return last_accepted(runtime.config, runtime.records, self.name) if self.head.faults else {}

    @property
    def has_same_parameters(self) -> bool:
        return self.head.identity == self.source.identity

    @cached_property
    def last(self) -> StoredCables | None:
        """Return the last scan's record, unless it is corrupt or of another fabric."""
        with suppress(Corrupt):
            if self.head.cables:
                last = self.runtime.records.cables(self.name, self.head.cables[-1])
                if self.has_same_parameters or _is_same_fabric(last.fabric, self.fabric):
                    return last
        return None

    @cached_property
    def counters(self) -> CounterVerdict:
        if self.fabric.counters is None:
            return CounterVerdict()
        tally, scanned = link_records.read_tally(self.runtime.records, self.name)
        if not self.has_same_parameters:  # the stored reading may be old, or of another scope
            tally = Tally(growth=tally.growth if self.last else ())
        elif scanned != self.scanned and self.last:
            tally = tally.with_new_cables(not_among(self.fabric.cables, self.last.cables))
        elif scanned != self.scanned:
            tally = Tally(growth=tally.growth)
        faults = self.head.faults
        accepted = [fault for fault in faults if is_accepted(fault, self.accepted_at)]
        still_open = [fault for fault in faults if not is_accepted(fault, self.accepted_at)]
        return judge_counters(tally.without(accepted), self.fabric, still_open, self.now)

    @cached_property
    def retired(self) -> frozenset[str]:
        """Return the hosts that have left the source, and that no target's scheduler lists."""
        absent = self._absent(self.head.absent_hosts)
        if not absent:
            return frozenset()
        config = self.runtime.config
        try:
            answers = [
                self.runtime.records.state(name).departed
                for name, target in config.targets.items()
                if self.name in config.with_inputs([target.source])
            ]
        except Permanent:  # a state is corrupt, or another site's
            return frozenset()
        if schedulers := [departed for departed in answers if departed is not None]:
            return frozenset(absent.intersection(*schedulers))
        # No scheduler can say which hosts have left. Do not retire the hosts behind a dead switch,
        # which are absent only because their grace period ran out.
        cut_off = (fault.nodes for fault in self.head.faults if fault.kind == "switch-gone")
        return frozenset(absent.difference(*cut_off))

    def _absent(self, hosts: Sequence[str]) -> set[str]:
        absent = set(hosts) - self.graph.by_id.keys()
        return absent and absent - self.fabric.devices()

    def inputs_digest(self, graph_digest: str) -> str:
        """Return a digest of all that the ledger depends on, apart from the stored past."""
        return _digest(
            [
                [self.scanned, graph_digest, self.source.identity],
                sorted(self.fabric.heard_from or ()),
                [fault.key for fault in self.head.faults if is_accepted(fault, self.accepted_at)],
                sorted(fault.key for fault in self.counters.faults),
                sorted(self.counters.undecided),
                sorted(self.retired),
            ]
        )

    @cached_property
    def ledger(self) -> Ledger:
        last, fabric, is_same = self.last, self.fabric, self.has_same_parameters
        before = last.fabric if last else fabric
        ledger = Ledger(Memory(), self.head.faults if last or is_same else ())
        if last:
            # After a change of parameters, a cable that is now out of scope must not count as gone.
            memory = Memory(last.gone, last.faster)
            memory = remember(before if is_same else fabric, memory, fabric, self.now)
            ledger = ledger._replace(memory=memory, accepted=last.accepted)
        scan = Scan(
            fabric,
            self.graph,
            self.now,
            before,
            previous=self.previous if is_same else None,
            counters=self.counters,
            accepted_at=self.accepted_at,
            retired=self.retired,
        )
        ledger = follow_faults(ledger, scan)
        if last is None:  # without the last scan, nothing proves that a closed fault was repaired
            ledger = ledger._replace(closed=[(fault, "retired") for fault, _ in ledger.closed])
        return ledger

    def absent_hosts(self) -> list[str]:
        """Return the hosts that are still remembered, although the source has lost them."""
        hosts = [gone.cable.a for gone in self.ledger.memory.gone if gone.is_hosts]
        return sorted(self._absent(hosts))

    def events(self) -> list[Event]:
        events = list(fault_events(self.head.faults, self.ledger, self.now))
        if self.last:
            events[:0] = replaced_switches(self.last.fabric, self.fabric, self.now)
        return events


def keep_cables(judgement: Judgement, graph_digest: str) -> tuple[dict[str, Any], list[Event]]:
    """Store what has changed about the cables, and return the head's new fields and events."""
    runtime, name, head = judgement.runtime, judgement.name, judgement.head
    if judgement.graph.cables is None:  # a merge has the faults of its sources
        return {"faults": list(judgement.graph.faults), "judged": ""}, []
    if judgement.fabric.counters:
        link_records.write_tally(runtime.records, name, judgement.counters.tally, judgement.scanned)
    fields = _keep_adapter_names(judgement)
    judged = judgement.inputs_digest(graph_digest)
    is_intact = bool(head.cables) and runtime.records.holds_cables(name, head.cables[-1])
    if is_intact and judged == head.judged:
        return fields, []
    ledger = judgement.ledger
    closed = {fault.key: outcome for fault, outcome in ledger.closed}
    outcomes = [*((key, why) for key, why in head.outcomes.items() if key not in closed)]
    return fields | {
        "cables": _keep_record(judgement, is_intact),
        "judged": judged,
        "faults": list(ledger.faults),
        "outcomes": dict([*outcomes, *closed.items()][-_MOST_OUTCOMES:]),
        "absent_hosts": judgement.absent_hosts(),
    }, judgement.events()


def _keep_record(judgement: Judgement, is_intact: bool) -> list[Version]:
    """Store the cables if they or their faults have changed, and return the kept versions."""
    runtime, head, at = judgement.runtime, judgement.head, judgement.now
    record, versions = StoredCables.of(judgement.fabric, judgement.ledger), head.cables
    past = [record.faults, record.accepted, record.gone, record.faster]
    content = _digest([judgement.scanned, past])
    if is_intact and versions[-1].digest == content and head.judged:
        return versions
    seq = versions[-1].seq + 1 if versions else 1
    if versions and not is_intact:  # the new record replaces the damaged one
        *versions, damaged = versions
        at = damaged.at if damaged.digest == content else at
    version = Version(seq=seq, digest=content, at=at, instances=len(record.cables))
    version = runtime.records.add_cables(judgement.name, version, record)
    return retention.unexpired(runtime, [*versions, version])


def _keep_adapter_names(judgement: Judgement) -> dict[str, Any]:
    """Remember the adapters' names, also those of hosts that are off, which may return unnamed."""
    records, names = judgement.runtime.records, judgement.fabric.adapter_names
    if not names or (digest := _digest(names)) == judgement.head.adapters_digest:
        return {}
    hosts, in_use = judgement.graph.by_id, set(names.values())
    stored = link_records.read_adapter_names(records, judgement.name)
    absent = {
        key: name
        for key, name in stored.items()
        if name not in in_use and name.partition(" ")[0] in hosts
    }
    if (kept := {**absent, **names}) != stored:
        link_records.write_adapter_names(records, judgement.name, kept)
    return {"adapters_digest": digest}


def _is_same_fabric(before: CableMap, today: CableMap) -> bool:
    shared = set(before.cables).intersection(today.cables)
    return 2 * len(shared) > min(len(before.cables), len(today.cables))


def prune_cables(runtime: Runtime, name: str, versions: list[Version]) -> None:
    """Delete only records older than the head's last, since a later worker may be adding one."""
    with retention.best_effort():
        kept = {cables_key(name, version) for version in versions}
        for key in runtime.store.list(f"v1/sources/{name}/cables/") if kept else ():
            if key not in kept and key < max(kept):
                runtime.store.delete(key)


def _digest(value: object) -> str:
    return hashlib.sha256(canonical_json(value)).hexdigest()
