"""Mends a site's own tree instead of replacing it, so that only its mistakes change.

Switches are known by the nodes below them. A site may list parallel spines or rails one by one, so
several of its switches can stand for one of the source's.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from fabricmap.engines.slurm.names import derived_name, is_safe
from fabricmap.engines.slurm.topology import (
    Block,
    Switch,
    Topologies,
    Topology,
    is_reserved,
)
from fabricmap.engines.slurm.tree import nodes_below
from fabricmap.plugin import Finding, Instance
from fabricmap.plugin.hosts import abbreviate


def as_kept_by_site(topologies: Topologies, *, mendable: bool = True) -> Topologies:
    """Mark the topologies of a site's own file as adopted, and note which ones it has padded."""
    return {
        name: replace(
            topology, adopted=mendable, keeps_positions=not all(b.nodes for b in topology.blocks)
        )
        if topology.units
        else topology
        for name, topology in topologies.items()
    }


def with_edits_by_hand(
    last: Topology, present: Topology, machines: Mapping[str, str], *, mendable: bool
) -> Topology:
    """Return a topology that somebody has edited, with the notes of its last version.

    A node that was added or moved counts as placed by hand. One that was taken out no longer does,
    so it gets a place again, and can still run jobs.
    """
    by_hand = None
    if last.hand_placed is not None or not last.adopted:
        by_hand = {
            node: machine
            for node, machine in (last.hand_placed or {}).items()
            if node in present.places or node not in last.places
        }
        for node, place in present.places.items():
            if present.has_place(node) and place[:1] != last.places.get(node, ())[:1]:
                by_hand[node] = machines.get(node, "")
    # A tree to which the site adds switches is the site's from then on.
    has_new_switches = mendable and bool(present.switches and present.units - last.units)
    padding, old_padding = ({b.name for b in t.blocks if not b.nodes} for t in (present, last))
    labels = {switch.name: switch.label for switch in last.switches}
    blocks = {block.name: block for block in last.blocks}

    def with_notes(block: Block) -> Block:
        old = blocks.get(block.name, block)
        is_same = old.nodes == block.nodes or not set(old.nodes).isdisjoint(block.nodes)
        return old._replace(nodes=block.nodes) if is_same else block

    return replace(
        present,
        switches=[s._replace(label=labels.get(s.name, s.label)) for s in present.switches],
        blocks=list(map(with_notes, present.blocks)),
        adopted=last.adopted or has_new_switches,
        keeps_positions=last.keeps_positions if padding == old_padding else bool(padding),
        hand_placed=by_hand,
    )


def left_as_adopted(
    previous: Topology, unplaced: Iterable[str], machines: Mapping[str, str]
) -> dict[str, str]:
    """Return the unplaced nodes that keep the place which the site gave them, with their machines.

    When a file is adopted, that is all of them. A node loses such a place when it gets another
    machine.
    """
    if previous.hand_placed is None:
        return {node: machines.get(node, "") for node in sorted(unplaced) if previous.adopted}
    return {
        node: machine
        for node in sorted(unplaced)
        if (machine := previous.hand_placed.get(node)) is not None
        and machines.get(node, "") in ("", machine)
    }


def listed_by_site_alone(previous: Topology, members: Iterable[str]) -> dict[str, str]:
    """Return the nodes that the site lists beyond the members, such as a rack that is on order."""
    listed = previous.hand_placed
    if listed is None:
        listed = dict.fromkeys(previous.places if previous.adopted else (), "")
    others = sorted(listed.keys() - members) if listed else ()
    return {node: listed[node] for node in others if previous.has_place(node)}


def names_kept(written: Topologies, wanted: Topologies) -> list[Finding]:
    kept = {
        unit
        for name, topology in wanted.items()
        if topology.adopted and name in written
        for unit in topology.units & written[name].units
    }
    problem = "these names in your file stay as they are"
    message = f"{problem}: {abbreviate(kept)}. Nothing needs doing"
    return [Finding("adopted", message)] if kept else []


class _Group(NamedTuple):
    """The nodes below one switch of the source, or below a chain of them."""

    switch: str
    is_leaf: bool


def mend_tree(
    previous: Topology,
    live: Mapping[str, Instance],
    staying: Collection[str],
    display: Mapping[str, str],
    forbidden: str,
) -> list[Switch]:
    """Return the site's tree, with `live` nodes where the source says and `staying` ones
    unmoved."""
    mender = _Mender(previous, live, display, forbidden)
    mender.join_groups()
    mender.keep_other_links()
    return mender.with_nodes(staying)


class _Mender:
    def __init__(
        self,
        previous: Topology,
        live: Mapping[str, Instance],
        display: Mapping[str, str],
        forbidden: str,
    ) -> None:
        self._display, self._forbidden = display, forbidden
        self._switches = {s.name: s for s in previous.switches if not is_reserved(s.name)}
        self._old_parents: dict[str, list[str]] = defaultdict(list)
        for switch in self._switches.values():
            for child in switch.children:
                self._old_parents[child].append(switch.name)
        self._groups = _groups_above(live)
        self._above = {
            group: above
            for groups in set(self._groups.values())
            for group, above in pairwise((*groups, None))
            if group
        }
        self._group_of = self._match()
        self._named: dict[_Group, list[str]] = defaultdict(list)
        for name, group in self._group_of.items():
            self._named[group].append(name)
        self._parents: dict[str, set[str]] = defaultdict(set)
        self._orphaned: dict[_Group, set[str]] = defaultdict(set)  # parents that children left

    def join_groups(self) -> None:
        """Give every group a switch, and put that switch below those of the group above."""
        for name, group in self._group_of.items():
            self._parents[name] = set(self._old_parents[name]).intersection(self._named[group])
        for group in sorted(self._above):
            if not (self._leaves(group) if group.is_leaf else self._named[group]):
                self._add_switch(group)
        for group, above in self._above.items():
            for top in self._tops(group) if above else ():
                assert above
                old = set(self._old_parents[top])
                self._parents[top] = old.intersection(self._uppers(above)) or self._lowest(above)
                self._orphaned[above] |= old - self._parents[top]

    def keep_other_links(self) -> None:
        """Keep the site's links that the source cannot know: to other networks, or above its
        roots."""
        wanted = {n: self._old_parents[n] for n in self._switches if n not in self._group_of}
        for root in sorted(group for group, above in self._above.items() if above is None):
            for top in self._tops(root):
                parents = self._old_parents[top] or sorted(self._orphaned[root])
                wanted[top] = [
                    candidate for candidate in parents if self._is_another_root(candidate, root)
                ]
        for name, parents in wanted.items():
            for parent in parents:
                if not self._is_below(parent, name):
                    self._parents[name].add(parent)

    def with_nodes(self, staying: Collection[str]) -> list[Switch]:
        """Return the switches with their nodes, but not those that have lost their last one."""
        empty = (s.name for s in self._switches.values() if not (s.nodes or s.children))
        nodes = defaultdict[str, list[str]](list, {name: [] for name in empty})
        listed = set()
        for name, switch in self._switches.items():
            for node in switch.nodes:
                if node in self._groups and self._groups[node][0] == self._group_of.get(name):
                    listed.add(node)
                elif node not in staying:
                    continue
                nodes[name].append(node)
        for node in sorted(self._groups.keys() - listed):
            for leaf in self._leaves(self._groups[node][0]):
                nodes[leaf].append(node)
        children = defaultdict(set)
        waiting = list(nodes)
        while waiting:
            for parent in self._parents[name := waiting.pop()]:
                if parent not in children:
                    waiting.append(parent)
                children[parent].add(name)
        return [
            switch._replace(children=sorted(children.get(name, ())), nodes=nodes.get(name, ()))
            for name, switch in self._switches.items()
            if name in nodes or name in children
        ]

    def _match(self) -> dict[str, _Group]:
        """Match each of the site's switches to a group of the source.

        Only nodes that both know are compared, so that a group that has grown still matches its
        switch.
        """
        switches = list(self._switches.values())
        listed = {node for switch in switches for node in switch.nodes if node in self._groups}
        sizes = Counter[_Group]()
        for groups, count in Counter(map(self._groups.__getitem__, listed)).items():
            sizes.update(dict.fromkeys(groups, count))
        matched = {}
        for name, nodes in nodes_below(switches, self._switches).items():
            paths = Counter(map(self._groups.__getitem__, listed.intersection(nodes)))
            if group := _most_alike(paths, sizes, is_leaf=not self._switches[name].children):
                matched[name] = group
        for group in sorted(self._above.keys() - matched.values()):
            namesake = self._switches.get(self._wish(group))
            if namesake and group.is_leaf == (not namesake.children):
                matched.setdefault(namesake.name, group)
        taken = set(matched.values())
        for switch in (switch for switch in switches if switch.name not in matched):
            # A leaf that shares exactly half of its nodes with a group still beats a new name.
            own = [self._groups[node] for node in switch.nodes if node in self._groups]
            if len({groups[-1] for groups in own}) > 1:
                continue
            for group, count in Counter(groups[0] for groups in own).items():
                if group not in taken and 2 * count >= max(len(own), sizes[group]):
                    matched[switch.name] = group
                    taken.add(group)
                    break
        return matched

    def _wish(self, group: _Group) -> str:
        name = self._display.get(group.switch) or group.switch
        has_switches_too = group.is_leaf and _Group(group.switch, False) in self._above
        return f"{name}-nodes" if has_switches_too else name

    def _add_switch(self, group: _Group) -> None:
        name = self._wish(group)
        while name in self._switches or is_reserved(name) or not is_safe(name, self._forbidden):
            name = derived_name(self._wish(group), f"{group.switch} {name}")
        self._parents[name] = self._lowest(group)
        self._switches[name] = Switch(name, label="" if name == group.switch else group.switch)
        self._named[group].append(name)

    def _leaves(self, group: _Group) -> list[str]:
        return [name for name in self._named[group] if not self._switches[name].children]

    def _uppers(self, group: _Group) -> list[str]:
        named = self._named[group]
        return [name for name in named if self._switches[name].children or not group.is_leaf]

    def _tops(self, group: _Group) -> list[str]:
        named = self._named[group]
        return [name for name in named if self._parents[name].isdisjoint(named)]

    def _lowest(self, group: _Group) -> set[str]:
        uppers = self._uppers(group)
        return set(uppers).difference(*(self._parents[name] for name in uppers))

    def _is_another_root(self, name: str, root: _Group) -> bool:
        group = self._group_of.get(name)
        return group is None or (group != root and self._above[group] is None)

    def _is_below(self, name: str, other: str) -> bool:
        reached, seen = {name}, set[str]()
        while reached and other not in reached:
            seen |= reached
            reached = {parent for switch in reached for parent in self._parents[switch]} - seen
        return bool(reached)


def _groups_above(live: Mapping[str, Instance]) -> dict[str, tuple[_Group, ...]]:
    """Return each node's groups, closest first.

    A switch that has the same nodes as its child makes no group of its own.
    """
    direct = Counter(instance.path for instance in live.values())
    sizes = Counter[str]()
    for path, count in direct.items():
        sizes.update(dict.fromkeys(path, count))
    groups = {}
    for path, count in direct.items():
        below = (count, *(sizes[switch] for switch in path))
        wider = (_Group(s, False) for s, less in zip(path, below, strict=False) if sizes[s] > less)
        groups[path] = (_Group(path[0], True), *wider)
    return {node: groups[instance.path] for node, instance in live.items()}


def _most_alike(
    paths: Counter[tuple[_Group, ...]], sizes: Counter[_Group], *, is_leaf: bool
) -> _Group | None:
    """Return the group that shares most of its nodes with a switch, or None if there is none.

    Only the fabric that has most of the switch's nodes is searched.
    """
    roots = Counter[_Group]()
    for path, count in paths.items():
        roots[path[-1]] += count
    if not roots:
        return None
    root = min(roots, key=lambda candidate: (-roots[candidate], candidate))
    shared, tiers = Counter[_Group](), {}
    for path, count in paths.items():
        if path[-1] == root:
            shared.update(dict.fromkeys(path[:1] if is_leaf else path, count))
            tiers.update({group: tier - len(path) for tier, group in enumerate(path)})
    likeness = {group: count / max(roots[root], sizes[group]) for group, count in shared.items()}
    best = min(
        likeness,
        key=lambda candidate: (
            -likeness[candidate],
            candidate.is_leaf,
            tiers[candidate],
            candidate,
        ),
    )
    return best if likeness[best] > 0.5 else None
