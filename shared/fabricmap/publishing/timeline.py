"""Notes what a publication did and saw, for `history`, the notices and the retiring of faults."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from fabricmap.graph.cables import short_name
from fabricmap.graph.hostlist import abbreviate
from fabricmap.graph.join import join
from fabricmap.plugin.engine import RELOAD, Change
from fabricmap.publishing.decide import Publish
from fabricmap.publishing.result import PublishResult
from fabricmap.records.events import outage_events
from fabricmap.records.schema import Event, TargetState

_DONE = {"add": "added", "change": "changed", "remove": "removed"}


def target_events(
    old: TargetState, new: TargetState, result: PublishResult, now: float
) -> Iterator[Event]:
    """Yield what changed between two states of a target, and what was written on the way."""
    target = f"target {result.view.name}"
    yield from outage_events(f"publishing to {target}", old.failure, new.failure, now)
    if new.is_paused != old.is_paused:
        kind = "paused" if new.is_paused else "resumed"
        yield Event(now, kind, f"fabricmap {kind} its writes to {target}")
    if new.hold and not old.hold:
        yield Event(now, "held", f"a change to {target} is held: {new.hold}")
    if result.applied:
        yield Event(now, "write", f"{target} {_occasion(old, result)}: {_words(result.applied)}")


def _occasion(old: TargetState, result: PublishResult) -> str:
    if not isinstance(result.decision, Publish):
        return "was unpublished"
    version = result.decision.version
    if result.decision.force and not result.view.override.pin:
        return f"got graph {version.seq} by --force"
    if version.digest == old.digest:
        return f"was brought in line with graph {version.seq} after its nodes or settings changed"
    return f"{'was rolled back to' if result.view.override.pin else 'got'} graph {version.seq}"


def _words(changes: Sequence[Change]) -> str:
    """Return words such as `changed 2 nodes (n[1-2]); wrote topology.conf; reconfigured Slurm`."""
    subjects = defaultdict(set)
    for change in changes:
        if change.kind not in ("file", RELOAD):
            subjects[change.action, change.kind].add(change.name)
    words = [
        f"{_DONE[action]} {len(names):,} {kind if len(names) == 1 else _plural(kind)}"
        + (f" ({abbreviate(names, 60)})" if kind == "node" else "")
        for (action, kind), names in sorted(subjects.items())
    ]
    for change in changes:
        if change.kind == "file":
            words.append(f"{'removed' if change.action == 'remove' else 'wrote'} {change.name}")
        elif change.kind == RELOAD:
            words.append("reconfigured Slurm")
    return "; ".join(words)


def _plural(kind: str) -> str:
    return (
        f"{kind[:-1]}ies"
        if kind.endswith("gy")
        else f"{kind}{'es' if kind.endswith('ch') else 's'}"
    )


def scheduler_facts(state: TargetState, result: PublishResult) -> dict[str, Any]:
    """Return the state's fields about the scheduler's nodes, for steps that cannot reach it."""
    assessment, graph = result.assessment, result.graph
    if not (assessment and assessment.has_scheduler and graph):
        return {}
    departed = result.view.head.absent_hosts
    if departed:
        names = (name for node in assessment.nodes for name in (node.name, *node.hostnames))
        listed = set(map(short_name, names))
        departed = [host for host in departed if short_name(host) not in listed]
    # The quarantine's own reservation is a maintenance reservation too.
    ours = state.quarantine.stays if state.quarantine else {}
    nodes = [node for node in assessment.nodes if node.in_maintenance and node.name not in ours]
    instances = join(graph, nodes).matched.values() if nodes else ()
    return {"departed": departed, "in_maintenance": sorted(instance.id for instance in instances)}
