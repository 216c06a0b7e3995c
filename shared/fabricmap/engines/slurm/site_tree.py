"""Mends an adopted tree one fabric at a time, so that the site's separate roots stay apart."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from difflib import get_close_matches
from itertools import pairwise

from fabricmap.engines.slurm.adoption import mend_tree
from fabricmap.engines.slurm.fabrics import Fabric, fabrics_of, index_by_node
from fabricmap.engines.slurm.names import derived_name, is_safe
from fabricmap.engines.slurm.roots import cut_off_nodes
from fabricmap.engines.slurm.topology import Place, Switch, Topology, is_common_root, is_reserved
from fabricmap.engines.slurm.tree import nodes_below, roots_of
from fabricmap.plugin import Finding, Graph, Instance
from fabricmap.plugin.hosts import abbreviate

Side = int | None  # the index of a site's fabric, or None for the nodes of a new one


def mend_fabrics(
    previous: Topology,
    live: Mapping[str, Instance],
    staying: Collection[str],
    display: Mapping[str, str],
    forbidden: str,
    *,
    may_join: bool,
) -> tuple[list[Switch], list[Finding]]:
    """Return the site's switches with each `live` node where the source says.

    Unless `may_join`, a link that the source sees between two of the site's roots is only reported.
    """
    fabrics = [] if may_join else fabrics_of(previous.switches)
    fabrics = [f for f in fabrics if not all(is_reserved(switch.name) for switch in f.switches)]
    if len(fabrics) < 2:
        return mend_tree(previous, live, staying, display, forbidden), []

    sorter = _Sorter(fabrics, live, previous)
    nodes_of: dict[Side, dict[str, Instance]] = defaultdict(dict)
    for node, side in sorter.side_of.items():
        nodes_of[side][node] = live[node]
    switches_of: dict[Side, list[Switch]] = defaultdict(list)
    for index, fabric in enumerate(fabrics):
        for switch in fabric.switches:
            # A leaf whose nodes have all moved to another fabric takes its name along.
            sides = {sorter.side_of.get(node, index) for node in switch.nodes}
            if not is_reserved(switch.name):
                switches_of[sides.pop() if len(sides) == 1 else index].append(switch)

    mended: list[Switch] = []
    taken = set(previous.units)
    for side in (*range(len(fabrics)), None):
        part = replace(previous, switches=switches_of[side])
        ids = {id_ for instance in nodes_of[side].values() for id_ in instance.path}
        wishes = {id_: display.get(id_) or id_ for id_ in ids}
        names = {
            id_: derived_name(wish, f"{id_} {side}") if wish in taken - part.units else wish
            for id_, wish in wishes.items()
        }
        switches = mend_tree(part, nodes_of[side], staying, names, forbidden)
        taken.update(switch.name for switch in switches)
        mended += switches
    order = {switch.name: position for position, switch in enumerate(previous.switches)}
    mended.sort(key=lambda switch: order.get(switch.name, len(order)))
    return mended, [_linked(fabrics[i] for i in linked) for linked in sorter.linked_fabrics()]


def _linked(fabrics: Iterable[Fabric]) -> Finding:
    message = (
        f"the source shows a link between {abbreviate(fabric.name for fabric in fabrics)}, which "
        "the file keeps apart, so no job spans them. They stay apart; to let jobs span them, put a "
        "switch above them in the file, or set `commonRoot: true`"
    )
    return Finding("roots-apart", message)


class _Sorter:
    """Assigns each node that the source places to the site's fabric whose nodes it is among."""

    def __init__(
        self, fabrics: Sequence[Fabric], live: Mapping[str, Instance], previous: Topology
    ) -> None:
        index_of = index_by_node(fabrics)
        alike: dict[tuple[Place, Side], list[str]] = defaultdict(list)
        for node, instance in live.items():
            alike[instance.path, index_of[node] if previous.has_place(node) else None].append(node)
        roots: dict[int, Counter[str]] = defaultdict(Counter)
        for (path, side), nodes in alike.items():
            if side is not None:
                roots[side][path[-1]] += len(nodes)
        # The source's root that has most of a fabric's nodes stands for that fabric.
        self._root_of = {side: max(sorted(n), key=n.__getitem__) for side, n in roots.items()}
        claimed = set(self._root_of.values())
        self._votes: dict[str, Counter[int]] = defaultdict(Counter)
        for (path, side), nodes in alike.items():
            if side is not None and (self._root_of[side] == path[-1] or path[-1] not in claimed):
                for switch in path:
                    self._votes[switch][side] += len(nodes)

        moves = {key: self._side_among(*key) for key in alike}
        leaving = Counter[Side]()
        for (path, side), new_side in moves.items():
            if side is not None and new_side != side and self._root_of[side] == path[-1]:
                leaving[side] += len(alike[path, side])
        self.side_of: dict[str, Side] = {}
        for (path, side), new_side in moves.items():
            # A root that is mostly on other roots' leaves was fenced off on purpose.
            is_fenced = side is not None and 2 * leaving[side] > len(fabrics[side].nodes)
            self.side_of |= dict.fromkeys(alike[path, side], side if is_fenced else new_side)

    def _side_among(self, path: Place, own: Side) -> Side:
        """Return the fabric that has most nodes on the closest switch that has any."""
        for switch in path:
            if votes := self._votes.get(switch):
                return max(votes, key=lambda side: (votes[side], side == own, -side))
        return own

    def linked_fabrics(self) -> list[list[int]]:
        remaining, by_root = set(self.side_of.values()), defaultdict(list)
        for side, root in sorted(self._root_of.items()):
            if side in remaining:
                by_root[root].append(side)
        return [sides for sides in by_root.values() if len(sides) > 1]


def paths_given_by_name(graph: Graph, live: Mapping[str, Instance]) -> dict[str, Place]:
    """Return the nodes whose `place` entry names only switches that the source does not have.

    Such a name means the adopted file's switch of that name, or else a new one.
    """
    by_hand = graph.legend.overrides
    if not by_hand:
        return {}
    paths = {instance.path for instance in graph.instances if instance.id not in by_hand}
    sources = {switch for path in paths for switch in path}
    return {
        node: instance.path
        for node, instance in live.items()
        if instance.id in by_hand and sources.isdisjoint(instance.path)
        if all(is_safe(name, ":") and not is_reserved(name) for name in instance.path)
    }


def with_named_paths(tree: Topology, paths: Mapping[str, Place]) -> Topology:
    """Put each node on the switches that its path names, and make those that the tree lacks."""
    if not paths:
        return tree
    switches = {switch.name: switch for switch in tree.switches}
    nodes_on = defaultdict(list)
    for node, path in paths.items():
        nodes_on[path].append(node)
    for name, switch in switches.items():
        staying = [node for node in switch.nodes if paths.get(node, (name,))[0] == name]
        switches[name] = switch._replace(nodes=staying)
    for path, nodes in sorted(nodes_on.items()):
        if switches.get(path[0], Switch("")).children:  # a switch has nodes or switches, not both
            path = (f"{path[0]}-nodes", *path)
        leaf = switches.get(path[0], Switch(path[0]))
        switches[leaf.name] = leaf._replace(nodes=list(dict.fromkeys([*leaf.nodes, *nodes])))
        for child, name in pairwise(path):
            parent = switches.get(name, Switch(name))
            if child not in parent.children:
                for other in [s for s in switches.values() if child in s.children]:
                    children = [sibling for sibling in other.children if sibling != child]
                    switches[other.name] = other._replace(children=children)
                switches[name] = parent._replace(children=[*parent.children, child])
    # A switch goes with its last node, unless the site had left it empty.
    before, after = (nodes_below(s, tree.units) for s in (tree.switches, list(switches.values())))
    emptied = {name for name, nodes in before.items() if nodes and not after[name]}
    remaining = [
        switch._replace(children=[child for child in switch.children if child not in emptied])
        for switch in switches.values()
        if switch.name not in emptied
    ]
    return replace(tree, switches=remaining)


def unknown_switch_findings(
    tree: Topology, paths: Mapping[str, Place], partitions: Mapping[str, Set[str]]
) -> Iterator[Finding]:
    """Report a `place` path that reaches no other node of its partition, as a typing error does."""
    if not paths:
        return
    real = [switch for switch in tree.switches if not is_common_root(switch.name)]
    tops = sorted({path[-1] for path in paths.values()}.intersection(roots_of(real)))
    for top, nodes in nodes_below(real, tops).items():
        if paths.keys() >= set(nodes) and cut_off_nodes(set(nodes), partitions):
            close = get_close_matches(top, tree.units - {top, *paths[nodes[0]]}, n=1, cutoff=0.5)
            example = f", such as {close[0]}" if close else ""
            problem = (
                f"`place` puts these nodes under {top}, which is not a switch of the source and "
                "has no other node below it"
            )
            advice = (
                "It becomes a root of their own, and Slurm runs no job across two roots unless a "
                f"common root joins them. End the path with a switch that exists{example}"
            )
            yield Finding.about("unknown-switch", problem, nodes, advice)
