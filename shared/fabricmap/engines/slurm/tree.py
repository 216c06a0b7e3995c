"""Lays nodes out under switches, and keeps roots together: Slurm runs no job across them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from fabricmap.engines.slurm.names import derived_name, is_safe
from fabricmap.engines.slurm.topology import COMMON_ROOT, Place, Switch, Topology
from fabricmap.plugin import Finding, Graph, Instance, graft
from fabricmap.plugin.hosts import abbreviate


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
    for old_root, nodes in nodes_below(previous.switches, old_roots).items():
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
    joined = next((switch.children for switch in tree.switches if switch.name == COMMON_ROOT), ())
    parts = [
        root
        for root, nodes in nodes_below(tree.switches, joined).items()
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


def nodes_below(switches: Sequence[Switch], tops: Iterable[str]) -> dict[str, list[str]]:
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


def build_tree(
    graph: Graph,
    names: Mapping[str, str],
    live: Mapping[str, Instance],
    kept: Mapping[str, Place],
    previous: Topology,
) -> list[Switch]:
    """The switches that have nodes below them, breadth first.

    `names` is by switch id. `live` nodes go where the graph says, and `kept` ones where given.
    """
    parents = {names[id_]: above and names[above] for id_, above in graph.parents.items()}
    by_id = defaultdict(list)
    for node, instance in live.items():
        by_id[instance.path[0]].append(node)
    nodes_of = {names[id_]: nodes for id_, nodes in by_id.items()}
    for place in sorted(set(kept.values())):
        graft(tuple(name for name in place if name != COMMON_ROOT) or place, parents)
    for node, place in kept.items():
        nodes_of.setdefault(place[0], []).append(node)

    children = _children(nodes_of, parents)
    in_graph = set(names.values())
    for name in sorted(nodes_of.keys() & children.keys()):
        # A switch holds nodes or switches, never both.
        leaf = f"{name}-nodes"
        if leaf in in_graph or leaf in children or parents.get(leaf, name) != name:
            leaf = derived_name(leaf, name)
        leaf = leaf if is_safe(leaf) else derived_name(leaf, name)
        children[name].add(leaf)
        nodes_of.setdefault(leaf, []).extend(nodes_of.pop(name))

    ids = {switch.name: switch.label for switch in previous.switches if switch.label}
    ids |= {name: id_ for id_, name in names.items() if name != id_}

    def below(name: str | None) -> list[str]:
        return sorted(children.get(name, ()), key=lambda child: (ids.get(child, child), child))

    switches = []
    queue = below(None)
    for name in queue:
        switches.append(Switch(name, below(name), nodes_of.get(name, ()), ids.get(name, "")))
        queue += switches[-1].children
    return switches


def _children(
    leaves: Mapping[str, object], parents: Mapping[str, str | None]
) -> dict[str | None, set[str]]:
    """Only the branches that lead to `leaves`. The roots are below None."""
    children: dict[str | None, set[str]] = {}
    for leaf in leaves:
        name: str | None = leaf
        while name is not None and name not in children.setdefault(parents[name], set()):
            children[parents[name]].add(name)
            name = parents[name]
    return children
