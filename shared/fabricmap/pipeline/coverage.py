"""Which of a scheduler's running GPU nodes the source knows no place for."""

from collections.abc import Collection
from typing import NamedTuple

from fabricmap.graph import Finding, Graph
from fabricmap.graph.join import join
from fabricmap.pipeline.reconcile import Assessment


class Gaps(NamedTuple):
    nodes: list[str]  # those that the source should know, since it knows others like them
    findings: list[Finding]  # about the rest


def find_gaps(graph: Graph, assessment: Assessment, ignored: Collection[str]) -> Gaps:
    """A source may rightly know nothing of a whole type, such as GPU nodes on Ethernet."""
    output, nodes = assessment.output, assessment.nodes
    unplaced = output.unplaced.keys() - ignored
    if graph.requested:
        unplaced &= set(graph.requested.values())
    up = (node for node in nodes if node.running and not node.down)
    suspects = [node for node in up if node.gpu_type and node.name in unplaced]
    if not suspects:
        return Gaps([], [])
    # The engine may have a reason of its own, such as blocks and a node without NVLink.
    known = {name for name, each in join(graph, nodes).matched.items() if each.path or each.domain}
    placed_types = {node.gpu_type for node in nodes if node.name in output.placed} - {""}
    expected, others = [], dict[str, list[str]]()
    for node in suspects:
        if node.name in known:
            continue
        if node.gpu_type in placed_types or not placed_types:
            expected.append(node.name)
        else:
            others.setdefault(node.gpu_type, []).append(node.name)
    findings = [
        Finding.about(
            "unknown-type",
            f"the source places no GPU node of type {gpu_type}; if that is intended, add these to "
            "the target's `ignore`",
            names,
        )
        for gpu_type, names in sorted(others.items())
    ]
    return Gaps(expected, findings)
