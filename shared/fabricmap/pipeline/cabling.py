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
from fabricmap.pipeline import retention
from fabricmap.pipeline.records import FOR_EVER, Corrupt, Head, StoredCables, Version, cables_key
from fabricmap.pipeline.runtime import Runtime


def keep_cables(
    runtime: Runtime, name: str, source: Source, head: Head, graph: Graph, digest: str, now: float
) -> dict[str, Any]:
    """Writes a record if the cables or their faults have changed. Returns the head's changes."""
    if graph.cables is None:
        return {"faults": list(graph.faults), "judged": ""}  # a merge has those of its sources
    fabric = graph.cables
    scanned = _digest(sorted(fabric.cables))
    judged = _digest([scanned, digest, source.identity, sorted(fabric.heard_from or ())])
    if judged == head.judged and now < head.judge_again_at:
        return {}
    record = judge(runtime, name, source, head, graph, now)
    versions, earlier = head.cables, (*record.gone, *record.faster)
    content = _digest([scanned, record.faults, earlier])
    if not versions or versions[-1].digest != content or not head.judged:
        seq = versions[-1].seq + 1 if versions else 1
        version = Version(seq=seq, digest=content, at=now, instances=len(fabric.cables))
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
    """Writes nothing. Cables that were asked for with other settings are no past of these."""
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
    """Only below the head's last: a later worker may be about to add one above."""
    with retention.best_effort():
        kept = {cables_key(name, version) for version in versions}
        for key in runtime.store.list(f"v1/sources/{name}/cables/") if kept else ():
            if key not in kept and key < max(kept):
                runtime.store.delete(key)


def _digest(value: object) -> str:
    return hashlib.sha256(canonical_json(value)).hexdigest()
