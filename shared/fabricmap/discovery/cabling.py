"""Keeps a source's cables beside its graph. A dead cable is history, but no new graph."""

import hashlib
from contextlib import suppress
from typing import Any

from fabricmap.config import Source
from fabricmap.graph import Graph
from fabricmap.graph.cable_faults import find_faults
from fabricmap.graph.cable_memory import Memory, remember
from fabricmap.graph.cables import CableMap
from fabricmap.graph.codec import canonical_json
from fabricmap.graph.model import CableFault
from fabricmap.records import retention
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import FOR_EVER, Head, StoredCables, Version
from fabricmap.records.store import Corrupt, cables_key


def keep_cables(
    runtime: Runtime, name: str, source: Source, head: Head, graph: Graph, digest: str, now: float
) -> dict[str, Any]:
    """Store the cables if they or their faults have changed, and return the head's new fields."""
    if graph.cables is None:
        return {"faults": list(graph.faults), "judged": ""}  # a merge has those of its sources
    fabric = graph.cables
    scanned = _digest(sorted(fabric.cables))
    judged = _digest([scanned, digest, source.identity, sorted(fabric.heard_from or ())])
    is_intact = bool(head.cables) and runtime.records.holds_cables(name, head.cables[-1])
    if is_intact and judged == head.judged and now < head.judge_again_at:
        return {}
    record = judge(runtime, name, source, head, graph, now)
    versions, earlier = head.cables, (*record.gone, *record.faster)
    content = _digest([scanned, record.faults, earlier])
    if not is_intact or versions[-1].digest != content or not head.judged:
        seq, at = versions[-1].seq + 1 if versions else 1, now
        if versions and not is_intact:  # the new record takes the damaged one's place
            *versions, damaged = versions
            at = damaged.at if damaged.digest == content else now
        version = Version(seq=seq, digest=content, at=at, instances=len(fabric.cables))
        version = runtime.records.add_cables(name, version, record)
        versions = retention.unexpired(runtime, [*versions, version])
    forgotten = min((each.until + source.grace_seconds for each in earlier), default=FOR_EVER)
    return {
        "cables": versions,
        "judged": judged,
        "judge_again_at": forgotten,
        "faults": record.faults,
    }


def judge(
    runtime: Runtime, name: str, source: Source, head: Head, graph: Graph, now: float
) -> StoredCables:
    """Find the cables' faults, by their peers and by their past under the same settings."""
    fabric, memory = graph.cables or CableMap((), {}), Memory()
    if head.cables and head.identity == source.identity:
        with suppress(Corrupt):  # then the peers alone decide
            last = runtime.records.cables(name, head.cables[-1])
            memory = Memory(last.gone, last.faster)
            memory = remember(last.fabric, memory, fabric, now, source.grace_seconds)
    since = {(each.kind, each.subject): each.since for each in head.faults}
    faults: list[CableFault] = [
        each._replace(since=since.get((each.kind, each.subject), now))
        for each in find_faults(fabric, graph, memory)
    ]
    return StoredCables.of(fabric, memory, faults)


def prune_cables(runtime: Runtime, name: str, versions: list[Version]) -> None:
    """Delete only records older than the head's last, since a later worker may be adding one."""
    with retention.best_effort():
        kept = {cables_key(name, version) for version in versions}
        for key in runtime.store.list(f"v1/sources/{name}/cables/") if kept else ():
            if key not in kept and key < max(kept):
                runtime.store.delete(key)


def _digest(value: object) -> str:
    return hashlib.sha256(canonical_json(value)).hexdigest()
