"""Finds the running nodes that make a target `incomplete`.

They are GPU nodes that should have a place and have none, and any nodes that can run no job.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from fabricmap.config.model import Guard
from fabricmap.discovery.grace import ARRIVAL_SECONDS
from fabricmap.graph import Finding, Graph
from fabricmap.graph.join import Node, join
from fabricmap.graph.model import nodes_named
from fabricmap.plugin.engine import HAND_PLACED, NO_JOBS, PARTLY_PLACED
from fabricmap.publishing.guard import is_up
from fabricmap.publishing.reconcile import Assessment


class Gaps(NamedTuple):
    nodes: list[str]  # nodes that the source should know, since it knows others like them
    findings: list[Finding]  # about the unplaced GPU nodes that are not in `nodes`
    # Nodes that get no time to arrive, since an adopted file or another topology already has them.
    not_new: Collection[str] = ()
    without_jobs: Collection[str] = ()  # the engine has a finding for these; `ignore` hides none

    def since(self, before: Mapping[str, float], now: float) -> dict[str, float]:
        """Return since when each node has lacked its place. A new node gets time to arrive."""
        nodes = (*self.nodes, *self.without_jobs)
        first = {node: now - ARRIVAL_SECONDS * (node in self.not_new) for node in nodes}
        return {node: min(before.get(node, at), at) for node, at in first.items()}


def find_gaps(
    graph: Graph, assessment: Assessment, ignored: Collection[str], bounds: Guard
) -> Gaps:
    gaps = _unplaced_gpu_nodes(graph, assessment, ignored, bounds)
    without_jobs = nodes_named(assessment.plan.findings, NO_JOBS)
    # Only a node that the source has yet to place can be merely late.
    not_new = without_jobs.difference(assessment.output.unplaced).union(gaps.not_new)
    return gaps._replace(not_new=not_new, without_jobs=sorted(without_jobs))


def _unplaced_gpu_nodes(
    graph: Graph, assessment: Assessment, ignored: Collection[str], bounds: Guard
) -> Gaps:
    """Find the running GPU nodes that should have a place.

    They are judged by GPU type, since a source may rightly know no node of some type, such as those
    on Ethernet.
    """
    output, nodes = assessment.output, assessment.nodes
    by_hand = nodes_named(output.findings, HAND_PLACED)
    partly = nodes_named(output.findings, PARTLY_PLACED)
    unplaced = by_hand.union(partly, output.unplaced).difference(ignored)
    if graph.requested:
        unplaced &= set(graph.requested.values())
    up = [node for node in nodes if node.gpu_type and is_up(node)]
    suspects = [node for node in up if node.name in unplaced]
    if not suspects:
        return Gaps([], [])
    known = {name for name, each in join(graph, nodes).matched.items() if each.path or each.domain}
    placed_types = {node.gpu_type for node in nodes if node.name in output.placed} - {""}
    expected, half_known, others = [], [], dict[str, list[str]]()
    for node in suspects:
        if node.name in known:
            # Blocks rightly leave out a whole type without NVLink.
            if node.gpu_type in placed_types and node.name not in by_hand:
                half_known.append(node)
        elif node.gpu_type in placed_types or not placed_types:
            expected.append(node.name)
        elif node.name not in by_hand:
            others.setdefault(node.gpu_type, []).append(node.name)
    findings = [
        Finding.about(
            "unknown-type",
            f"the source places no GPU node of type {gpu_type}",
            names,
            "Jobs are not placed on these nodes by topology. If that is intended, add them to the "
            "target's `ignore`",
        )
        for gpu_type, names in sorted(others.items())
    ]
    return Gaps(expected + _too_many(half_known, up, bounds), findings, by_hand | partly)


def _too_many(lacking: Iterable[Node], up: Iterable[Node], bounds: Guard) -> list[str]:
    """Report nodes without a domain only above the guard's threshold, since trays do drop out."""
    totals, alike = Counter(node.gpu_type for node in up), defaultdict(list)
    for node in lacking:
        alike[node.gpu_type].append(node.name)
    return [
        name
        for gpu_type, names in alike.items()
        if len(names) > bounds.most_of(totals[gpu_type])
        for name in names
    ]
