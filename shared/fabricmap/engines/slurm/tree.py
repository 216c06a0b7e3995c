"""Lays nodes out under the switches of the source. roots.py then joins the roots that need it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from fabricmap.engines.slurm.names import derived_name, is_safe
from fabricmap.engines.slurm.topology import Place, Switch, Topology, without_joints
from fabricmap.plugin import Graph, Instance, graft


def roots_of(switches: Sequence[Switch]) -> list[str]:
    children = {child for switch in switches for child in switch.children}
    return [switch.name for switch in switches if switch.name not in children]


def nodes_below(switches: Sequence[Switch], tops: Iterable[str]) -> dict[str, list[str]]:
    """Return the nodes below each of `tops`.

    A file kept by hand may put a switch or a node below several others.
    """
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
    """Return the switches that have nodes below them, breadth first.

    `names` is by switch id. `live` nodes go where the graph says, and `kept` ones where given.
    """
    parents = {names[id_]: above and names[above] for id_, above in graph.parents.items()}
    by_id = defaultdict(list)
    for node, instance in live.items():
        by_id[instance.path[0]].append(node)
    nodes_of = {names[id_]: nodes for id_, nodes in by_id.items()}
    for place in sorted(set(kept.values())):
        graft(without_joints(place) or place, parents)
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
    """Return each switch's children, on the branches that lead to `leaves`. None has the roots."""
    children: dict[str | None, set[str]] = {}
    for leaf in leaves:
        name: str | None = leaf
        while name is not None and name not in children.setdefault(parents[name], set()):
            children[parents[name]].add(name)
            name = parents[name]
    return children
