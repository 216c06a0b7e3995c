"""Decides which roots of a tree are joined, and where the nodes without a place go.

Slurm runs no job across two roots. So nodes of a partition that could share a job stay below one
root, and fabrics that were apart are never joined, unless `commonRoot` says otherwise.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from fabricmap.engines.slurm.fabrics import Fabric, Links, fabrics_of, index_by_node
from fabricmap.engines.slurm.topology import (
    COMMON_ROOT,
    NO_TOPOLOGY,
    Switch,
    Topology,
    is_common_root,
    is_filler,
    is_reserved,
)
from fabricmap.engines.slurm.tree import nodes_below
from fabricmap.plugin import Finding, Instance
from fabricmap.plugin.hosts import abbreviate


class RootRules(NamedTuple):
    """What decides the roots of one topology, besides its earlier version.

    Attributes:
        partitions: The nodes of each partition that may use the topology.
        common_root: The setting `commonRoot`.
        starts_flat: Whether any nodes can share a job while there is no earlier tree. It is false
            for text that no Slurm is known to load, which has the roots of the source.
        nodes_name_roots: Whether nodes name their root in `Topology=`, so that none may go.
        may_add_roots: False if somebody else writes the file.
    """

    partitions: Mapping[str, Set[str]]
    common_root: bool | None = None
    starts_flat: bool = False
    nodes_name_roots: bool = False
    may_add_roots: bool = True


@dataclass(eq=False)
class _Piece:
    """A fabric of the new tree, or some nodes without a place that belong together."""

    nodes: Set[str]
    home: int | None  # the earlier fabric that it continues; None if its nodes are new
    fabric: Fabric | None = None


@dataclass
class _Joined:
    """The pieces that will be below one root."""

    fabrics: list[Fabric] = field(default_factory=list)
    unplaced: list[str] = field(default_factory=list)
    former_root: str = ""  # the common root that was above them


def with_roots(
    switches: Sequence[Switch],
    unplaced: Collection[str],
    live: Mapping[str, Instance],
    previous: Topology,
    rules: RootRules,
) -> list[Switch]:
    """Add the leaves for `unplaced` nodes, and the common roots that jobs need, to a tree."""
    fabrics = fabrics_of(switches)
    former_roots = sorted(filter(is_common_root, previous.units))
    if rules.common_root or (len(fabrics) == 1 and not (unplaced or former_roots)):
        groups = [_Joined(fabrics, list(unplaced), COMMON_ROOT if former_roots else "")]
    else:
        groups = _Joiner(fabrics, unplaced, live, previous, rules).groups()

    def former_filler(group: _Joined) -> str:
        leaves = (previous.places.get(node, ("",))[0] for node in group.unplaced)
        return min(filter(is_filler, leaves), default="")

    fillers = _Names(NO_TOPOLOGY, map(former_filler, groups))
    common_roots = _Names(COMMON_ROOT, (group.former_root for group in groups))
    tree = {switch.name: switch for switch in switches}
    joins, lone_leaves = [], []
    for group in groups:
        roots = [root for fabric in group.fabrics for root in fabric.roots]
        is_sites_root = previous.adopted and len(group.fabrics) == 1 and not rules.common_root
        if group.unplaced:
            leaf = Switch(fillers.take(former_filler(group)), (), sorted(group.unplaced))
            lone_leaves.append(leaf)
            if is_sites_root and not group.former_root and all(tree[r].children for r in roots):
                for root in roots:
                    tree[root] = tree[root]._replace(children=[*tree[root].children, leaf.name])
                continue
            roots.append(leaf.name)
        pieces = len(roots) if rules.common_root else len(group.fabrics) + bool(group.unplaced)
        is_needed = pieces > 1 or (rules.nodes_name_roots and group.former_root)
        is_allowed = rules.common_root is None and (rules.may_add_roots or group.former_root)
        if is_needed and (rules.common_root or is_allowed):
            joins.append(Switch(common_roots.take(group.former_root), roots))
    return [*joins, *_with_leaves(list(tree.values()), lone_leaves, previous.adopted)]


def _with_leaves(switches: list[Switch], leaves: Iterable[Switch], at_end: bool) -> list[Switch]:
    """List the leaves among the roots, which come first and sorted, as in Topograph's files."""
    if at_end:
        return [*switches, *leaves]
    roots = len(switches) - sum(len(switch.children) for switch in switches)
    first = sorted([*switches[:roots], *leaves], key=lambda s: (s.label or s.name, s.name))
    return first + switches[roots:]


class _Names:
    """Hands out `stem`, `stem-2` and so on, and lets the earlier bearer of a name keep it."""

    def __init__(self, stem: str, in_use: Iterable[str]) -> None:
        self._reserved = set(in_use) - {""}
        taken = set(self._reserved)
        names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        self._free = (name for name in names if name not in taken)

    def take(self, former: str) -> str:
        if former not in self._reserved:
            return next(self._free)
        self._reserved.remove(former)
        return former


class _Joiner:
    """Works out which pieces of the new tree belong below one root."""

    def __init__(
        self,
        fabrics: Sequence[Fabric],
        unplaced: Collection[str],
        live: Mapping[str, Instance],
        previous: Topology,
        rules: RootRules,
    ) -> None:
        self._live, self._previous, self._partitions = live, previous, rules.partitions
        everyone = frozenset(unplaced).union(*(fabric.nodes for fabric in fabrics))
        self._before = _fabrics_before(previous, everyone, rules)
        self._home_of = index_by_node(self._before)
        alike = defaultdict(set)
        for node in sorted(unplaced):
            partitions = tuple(node in members for members in self._partitions.values())
            alike[self._home_of.get(node), partitions].add(node)
        self._pieces = [
            *(_Piece(fabric.nodes, self._home(fabric), fabric) for fabric in fabrics),
            *(_Piece(nodes, home) for (home, _), nodes in alike.items()),
        ]
        self._links = Links[_Piece]()

    def groups(self) -> list[_Joined]:
        self._keep_together()
        if self._before:
            self._settle_new_pieces()
        members = defaultdict(list)
        for piece in self._pieces:
            members[self._links.leader(piece)].append(piece)
        groups: dict[object, _Joined] = defaultdict(_Joined)
        for leader, pieces in members.items():
            home = next((piece.home for piece in pieces if piece.home is not None), None)
            # Nodes that need no fabric share a leaf with the others of their earlier root.
            group = groups[leader if any(piece.fabric for piece in pieces) else home]
            group.former_root = self._former_root(home)
            for piece in pieces:
                if piece.fabric:
                    group.fabrics.append(piece.fabric)
                else:
                    group.unplaced += piece.nodes
        return list(groups.values())

    def _home(self, fabric: Fabric) -> int | None:
        """Return the earlier fabric that a new one continues. Its other nodes have moved to it."""
        if not fabric.nodes:  # an empty switch stays where it is, since a node may name it
            had = (n for n, old in enumerate(self._before) if fabric.name in old.names)
            return next(had, None)
        known = [node for node in fabric.nodes if node in self._home_of]
        votes = Counter(self._home_of[n] for n in known if self._previous.has_place(n))
        votes = votes or Counter(map(self._home_of.__getitem__, known))

        def claim(home: int) -> tuple[bool, int, int]:
            return 2 * votes[home] > len(self._before[home].nodes), votes[home], -home

        return max(votes, key=claim, default=None)

    def _former_root(self, home: int | None) -> str:
        roots = () if home is None else self._before[home].roots
        return next(filter(is_common_root, roots), "")

    def _keep_together(self) -> None:
        """Link the pieces in which a partition has nodes that could share a job before."""
        heirs = defaultdict(list)
        for piece in self._pieces:
            if piece.home is not None:
                heirs[piece.home].append(piece)
        for home, pieces in heirs.items():
            # A common root stays as it is, or each power cycle would cost a reconfigure.
            if self._former_root(home):
                self._links.link(pieces)
                continue
            for members in self._partitions.values() if len(pieces) > 1 else ():
                shared = members & self._before[home].nodes
                self._links.link(piece for piece in pieces if not shared.isdisjoint(piece.nodes))

    def _settle_new_pieces(self) -> None:
        """Link each piece of new nodes to its partition's root, if that is only one."""
        settled: dict[str, list[_Piece]] = defaultdict(list)
        for piece in sorted(self._pieces, key=lambda piece: piece.home is None):
            names = [
                n for n, nodes in self._partitions.items() if not piece.nodes.isdisjoint(nodes)
            ]
            if piece.home is None and (known := [name for name in names if settled[name]]):
                narrowest = min(known, key=lambda name: len(self._partitions[name]))
                roots = set.intersection(
                    *({self._links.leader(other) for other in settled[name]} for name in known)
                )
                if len(roots) > 1 and not piece.fabric:  # it joins those that had no place either
                    roots -= {self._links.leader(other) for other in self._pieces if other.fabric}
                if len(roots) == 1 and not self._is_other_fabric(piece, narrowest, settled):
                    self._links.link([*roots, piece])
            for name in names if piece.fabric or piece.home is not None else ():
                settled[name].append(piece)

    def _is_other_fabric(
        self, piece: _Piece, partition: str, settled: Mapping[str, Sequence[_Piece]]
    ) -> bool:
        """Return whether the source's lack of a link to the partition's nodes means there is none.

        It does if the source shows the links between all the rest. A source that sees no spines,
        or that has needed a common root already, says nothing by showing none.
        """
        others = settled[partition]
        if not piece.fabric or any(self._former_root(other.home) for other in others):
            return False
        nodes = (node for other in others for node in other.nodes & self._partitions[partition])
        paths = {self._live[node].path for node in nodes if node in self._live}
        return len({path[-1] for path in paths}) == 1 and any(len(path) > 1 for path in paths)


def _fabrics_before(previous: Topology, everyone: frozenset[str], rules: RootRules) -> list[Fabric]:
    """Return the sets of nodes that could share a job until now."""
    switches = previous.switches
    if rules.common_root is False:
        joined = {child for s in switches if is_common_root(s.name) for child in s.children}
        dropped = {*filter(is_common_root, previous.units), *filter(is_filler, joined)}
        switches = [switch for switch in switches if switch.name not in dropped]
    fabrics = fabrics_of(switches)
    if any(fabric.nodes for fabric in fabrics):
        return fabrics
    # Slinky's skeleton lists roots but no nodes. Under a single root, as under none, all share.
    if len(fabrics) > 1 or not (rules.starts_flat or fabrics):
        return []
    return [Fabric(fabrics[0].roots if fabrics else (), (), everyone)]


def root_findings(
    tree: Topology,
    rules: RootRules,
    absent: Collection[str],
    read_original: Callable[[], Topology | None],
) -> Iterator[Finding]:
    """Report roots that are joined though the source shows no link, and nodes that are cut off."""
    if rules.common_root:
        return
    for root in (switch for switch in tree.switches if is_common_root(switch.name)):
        below = nodes_below(tree.switches, root.children)
        parts = [part for part, nodes in below.items() if any(n not in absent for n in nodes)]
        if len(parts) < 2:
            continue
        placed = {node for part in parts if not is_filler(part) for node in below[part]}
        if len(apart := _kept_apart(read_original(), placed)) > 1:
            message = (
                f"{root.name} joins {abbreviate(apart)}, which the adopted file kept apart, so a "
                "job can span them. To separate them, set `commonRoot: false` and run `fabricmap "
                "apply --force`; Slurm then refuses jobs that need nodes of two of them. To keep "
                "them joined, set `commonRoot: true`"
            )
            yield Finding("joined-roots", message)
        else:
            message = (
                f"the source shows no link between {abbreviate(parts)}. Topology {tree.name} "
                f"keeps them under {root.name}, because Slurm would otherwise refuse the jobs "
                "that span them. Set `commonRoot: true` to accept that, or `commonRoot: false` to "
                "separate them"
            )
            yield Finding("common-root", message)
    children = {child for switch in tree.switches for child in switch.children}
    for leaf in (s for s in tree.switches if is_filler(s.name) and s.name not in children):
        if cut_off := cut_off_nodes(set(leaf.nodes), rules.partitions):
            problem = (
                "these nodes have no place, and their partition has no single root to take them, "
                f"so they are under the separate root {leaf.name}"
            )
            advice = (
                "No job can use them together with the partition's other nodes. List them under a "
                "switch of an adopted file, or in the source's `place`"
            )
            yield Finding.about("own-root", problem, cut_off, advice)


def cut_off_nodes(nodes: Set[str], partitions: Mapping[str, Set[str]]) -> set[str]:
    """Return those of `nodes` whose every partition also has other nodes."""
    touched = [members for members in partitions.values() if not members.isdisjoint(nodes)]
    found = set[str]().union(*(members & nodes for members in touched))
    return found.difference(*(members for members in touched if members <= nodes))


def _kept_apart(original: Topology | None, nodes: Set[str]) -> list[str]:
    """Name the fabrics of the adopted file that had some of these nodes."""
    fabrics = fabrics_of(original.switches) if original else []
    return [f.name for f in fabrics if not (nodes.isdisjoint(f.nodes) or is_reserved(f.name))]
