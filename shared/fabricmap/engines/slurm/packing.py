"""Cuts accelerator domains into blocks, and moves as few nodes as it can from those in use."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from fabricmap.engines.slurm.topology import Block, Group
from fabricmap.graph.hostlist import natural_key


def label_of(group: Group) -> str:
    return re.split("[/#+]", group.subdomain or group.domain, maxsplit=1)[0]


def blocks_in_use(
    previous: Sequence[Block], live: Mapping[Group, Sequence[str]], kept: Collection[str]
) -> dict[Group, list[Block]]:
    """Finds each published block's group, by its comments or else by most of its nodes.

    The blocks come in their old order, with only the nodes that are kept or still in the group.
    """
    if not previous:
        return {}
    group_of = {node: group for group, nodes in live.items() for node in nodes}
    labelled = defaultdict(list)
    for group in live:
        for label in {label_of(group), group.subdomain or group.domain}:
            labelled[label].append(group)

    def recorded(block: Block) -> Group:
        if block.group is None and len(labelled.get(block.label, ())) == 1:
            return labelled[block.label][0]
        return block.group or Group(block.label or block.name)

    claimed = {recorded(block) for block in previous}
    found = defaultdict(list)
    seen: set[str] = set()  # a file written by hand may list a node or a block twice
    for block in {block.name: block for block in previous}.values():
        group = recorded(block)
        nodes = [node for node in dict.fromkeys(block.nodes) if node not in seen]
        votes = Counter(group_of[node] for node in nodes if node in group_of)
        if votes and group not in live:
            most = min(votes, key=lambda each: (-votes[each], len(live[each]), each))
            if most not in claimed and votes[most] >= sum(node in kept for node in nodes):
                group = most
        nodes = [node for node in nodes if node in kept or group_of.get(node) == group]
        seen.update(nodes)
        if nodes or group in live:
            found[group].append(block._replace(nodes=nodes))
    return found


def pack(
    nodes: Sequence[str], in_use: Sequence[Block], kept: Collection[str], size: int
) -> list[Block]:
    """One group's blocks, of at most `size` live nodes each. A new block has no name yet.

    Kept nodes stay in their block and take no room, as their machines are gone.
    """
    if not in_use and len(nodes) <= size:
        return [Block("", nodes)]
    resting = {block.name: [node for node in block.nodes if node in kept] for block in in_use}
    staying = {block.name: [node for node in block.nodes if node not in kept] for block in in_use}
    everyone = len(nodes) + sum(map(len, resting.values()))
    wanted = max(-(-len(nodes) // size), min(len(in_use), -(-everyone // size)))
    open_names = set(sorted(staying, key=lambda name: -len(staying[name]))[:wanted])
    members = {name: staying[name][:size] if name in open_names else [] for name in staying}

    waiting = sorted(set(nodes).difference(*members.values()), key=_natural_order)
    taken = 0
    for name, block in members.items():
        room = size - len(block) if name in open_names else 0
        block += waiting[taken : taken + room]
        taken += room
    old = [Block(name, members[name] + resting[name]) for name in members]
    new = [Block("", waiting[start : start + size]) for start in range(taken, len(waiting), size)]
    return [block for block in old if block.nodes] + new


def _natural_order(name: str) -> tuple[object, str]:
    return natural_key(name), name
