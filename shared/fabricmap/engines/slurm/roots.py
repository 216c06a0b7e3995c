"""Slurm runs no job across the roots of a tree. This decides which roots get a common one."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from fabricmap.engines.slurm.topology import COMMON_ROOT, Switch, Topology
from fabricmap.graph import Finding
from fabricmap.graph.hostlist import abbreviate


def roots_of(switches: Sequence[Switch]) -> list[str]:
    children = {child for switch in switches for child in switch.children}
    return [switch.name for switch in switches if switch.name not in children]


def roots_to_keep_together(tree: Topology, previous: Topology) -> set[str]:
    """The roots of `tree` that would part nodes that shared one, and those joined already.

    Other fabrics stay apart, since no job could reach them before.
    """
    roots, old_roots = roots_of(tree.switches), roots_of(previous.switches)
    # It stays once added, or each power cycle would cost a reconfigure.
    if len(roots) < 2 or old_roots == [COMMON_ROOT]:
        return set(roots)
    together = set()
    for old_root, nodes in _nodes_below(previous.switches, old_roots).items():
        now = {tree.places[node][-1] for node in nodes if node in tree.places}
        if old_root == COMMON_ROOT or len(now) > 1:
            together |= now
    return together


def under_common_root(
    switches: Sequence[Switch], roots: Collection[str], *, even_one: bool
) -> Sequence[Switch]:
    children = [switch.name for switch in switches if switch.name in roots]
    if len(children) < (1 if even_one else 2) or any(
        switch.name == COMMON_ROOT for switch in switches
    ):
        return switches
    return [Switch(COMMON_ROOT, children), *switches]


def common_root_findings(tree: Topology, absent: Collection[str], held: bool) -> list[Finding]:
    """Says that jobs may span parts that the source does not connect."""
    joined = next((each.children for each in tree.switches if each.name == COMMON_ROOT), ())
    parts = [
        root
        for root, nodes in _nodes_below(tree.switches, joined).items()
        if any(node not in absent for node in nodes)
    ]
    if len(parts) < 2:
        return []
    remedy = (
        "It stays for as long as the target is held"
        if held
        else "Set `commonRoot: true` to accept that, or `commonRoot: false` to part them"
    )
    message = (
        f"the source shows no link between {abbreviate(parts)}; topology {tree.name} keeps them "
        f"under {COMMON_ROOT}, or Slurm would refuse the jobs that span them. {remedy}"
    )
    return [Finding("common-root", message)]


def _nodes_below(switches: Sequence[Switch], tops: Iterable[str]) -> dict[str, list[str]]:
    """A file kept by hand may put a switch or a node below several others."""
    by_name = {switch.name: switch for switch in switches}
    nodes: dict[str, list[str]] = defaultdict(list)
    for top in tops:
        waiting, seen = [top], set()
        while waiting:
            if (name := waiting.pop()) in by_name and name not in seen:
                seen.add(name)
                nodes[top] += by_name[name].nodes
                waiting += by_name[name].children
    return nodes
