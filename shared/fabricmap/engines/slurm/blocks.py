"""Lays nodes out in a row of blocks."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import count, groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

from fabricmap.engines.slurm.alignment import Paths, aligned
from fabricmap.engines.slurm.names import is_safe
from fabricmap.engines.slurm.padding import fill_slots
from fabricmap.engines.slurm.sizes import grown_sizes, infer_sizes, padded_counts, spanning_sizes
from fabricmap.engines.slurm.topology import Block, Group, Topology, doubles
from fabricmap.plugin import MAX_NODES, BadInput, Instance
from fabricmap.plugin.hosts import natural_key


def label_of(group: Group) -> str:
    return re.split("[/#+]", group.subdomain or group.domain, maxsplit=1)[0]


def blocks_in_use(
    previous: Sequence[Block], live: Mapping[Group, Sequence[str]], kept: Collection[str]
) -> dict[Group, list[Block]]:
    """Find each published block's group, by its comments or else by most of its nodes.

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
            most = min(
                votes, key=lambda candidate: (-votes[candidate], len(live[candidate]), candidate)
            )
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
    """Split one group into blocks of at most `size` live nodes. A new block has no name yet.

    Kept nodes stay in their block and take no room, since their machines are gone.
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


Positions = Mapping[str, tuple[int, tuple[str, ...], str]]


class Row(NamedTuple):
    blocks: list[Block]
    sizes: tuple[int, ...]
    # the sizes that a new file would get; empty if `blockSizes` gives them
    inferred: tuple[int, ...]
    keeps_positions: bool = False


class Style(NamedTuple):
    yaml: bool
    full_blocks: bool  # this Slurm loads no block below the base size
    forbidden: str  # characters that a name may not have
    whole_row: bool  # inferred sizes must let one job span all blocks
    may_grow: bool = False  # nobody else chose the sizes in use
    align: bool = False


def fabric_positions(instances: Iterable[Instance]) -> Positions:
    """Return where a breadth-first walk of the fabric first meets each domain."""
    met = [
        (len(path), path[::-1], min(map(attrgetter("id"), neighbours)), domain)
        for (domain, path), neighbours in groupby(instances, attrgetter("domain", "path"))
        if path
    ]
    return {match[3]: match[:3] for match in sorted(met, reverse=True)}


def paths_of(positions: Positions) -> Paths:
    return {domain: path for domain, (_, path, _) in positions.items()}


def build_blocks(
    live: Mapping[str, Instance],
    kept: Collection[str],
    previous: Topology,
    given: Sequence[int],
    positions: Positions,
    style: Style,
) -> Row:
    """Build the row of blocks.

    `live` nodes go where their domain is, and `kept` ones stay in their `previous` block.
    """
    by_pair = defaultdict(list)
    for node, instance in live.items():
        by_pair[instance.domain, instance.subdomain].append(node)
    members = {Group(*pair): nodes for pair, nodes in by_pair.items()}
    in_use = blocks_in_use(previous.blocks, members, kept)
    groups = sorted({*members, *in_use}, key=lambda g: (g.domain, g.subdomain or g.domain, g))
    weights = {group: len(members.get(group, ())) for group in groups}
    for group, blocks in in_use.items():
        weights[group] += sum(node in kept for block in blocks for node in block.nodes)

    inferred = () if given else infer_sizes(weights, style.whole_row)
    sizes = tuple(given) or _sizes_in_use(previous.sizes, inferred, weights, style)
    plain = not given and not any(group.subdomain for group in groups)
    joined = not all(map(previous.has_place, live))
    growing = style.may_grow and joined and not given and sizes == previous.sizes
    if growing and not plain and (inferred[0], inferred[-1]) > (sizes[0], sizes[-1]):
        sizes = inferred
    size = MAX_NODES if plain else sizes[0]
    packed = {}
    for group in groups:
        label = group.domain if plain else label_of(group)
        blocks = pack(members.get(group, ()), in_use.get(group, ()), kept, size)
        packed[group] = [Block(block.name, block.nodes, label, group) for block in blocks]
    # With another base size, the site's padding would no longer align anything.
    if previous.keeps_positions and previous.sizes[:1] in ((), sizes[:1]) and not style.align:
        paths = paths_of(positions)
        nearby = sorted(groups, key=lambda group: paths.get(group.domain, ()))
        blocks = [block for group in nearby for block in packed[group]]
        row = fill_slots(previous.blocks, blocks, sizes, paths)
        _number([row], previous, style)
        return Row(row, sizes, inferred, keeps_positions=True)
    tail = [] if plain else _pad(packed, weights, sizes)

    rank = _fabric_order(groups, in_use, positions)
    if previous.adopted and not style.align:  # the site's order stays, and new domains follow it
        rank = {domain: len(previous.blocks) + position for domain, position in rank.items()}
        rank |= {group.domain: index for index, group in reversed(list(enumerate(in_use)))}
    listed = sorted(groups, key=lambda group: rank[group.domain])
    # Topograph numbers by domain name, except for the plain blocks of topology.yaml.
    numbered = [packed[group] for group in (listed if plain and style.yaml else groups)]
    _number([*numbered, tail], previous, style)
    row = [block for group in listed for block in packed[group]]
    if growing and plain:
        sizes = grown_sizes(sizes, counts_of(previous.blocks), counts_of(row))
    if not style.align:
        return Row(row + tail, sizes, inferred)
    return _aligned_row(Row(row, sizes, inferred), previous, paths_of(positions), style, plain)


def counts_of(blocks: Sequence[Block]) -> list[int]:
    return [len(block.nodes) for block in blocks]


def _aligned_row(row: Row, previous: Topology, paths: Paths, style: Style, plain: bool) -> Row:
    """Pad a row for `alignBlocks`. Inferred sizes are doubled until they span the padding too."""
    base = row.sizes[0]
    spans = [1 << level for level in range(16)] if plain else [s // base for s in row.sizes]
    blocks = aligned(row.blocks, paths, spans)
    if len(blocks) > MAX_NODES:
        raise BadInput(f"alignBlocks needs over {MAX_NODES:,} blocks; give fewer blockSizes")
    _number([blocks], previous, style)
    if plain:
        return Row(blocks, sizes := spanning_sizes(counts_of(blocks), base), sizes)
    return row._replace(blocks=blocks)


def _sizes_in_use(
    old: tuple[int, ...], inferred: tuple[int, ...], weights: Mapping[Group, int], style: Style
) -> tuple[int, ...]:
    if not old or old[0] < 1 or not all(doubles(*pair) for pair in pairwise(old)):
        return inferred
    return inferred if style.full_blocks and min(weights.values()) < old[0] else old


def _pad(
    packed: dict[Group, list[Block]], weights: Mapping[Group, int], sizes: Sequence[int]
) -> list[Block]:
    """Append each group's padding to `packed`, and return the padding for the end of the row."""
    lengths = {group: len(blocks) for group, blocks in packed.items()}
    # Kept nodes can overfill a block, or leave one half empty.
    nodes = {
        group: min(max(weights[group], (length - 1) * sizes[0] + 1), length * sizes[0])
        for group, length in lengths.items()
    }
    counts, tail = padded_counts(nodes, lengths, sizes)
    if (total := sum(counts.values()) + tail) > MAX_NODES:
        raise BadInput(
            f"block sizes {list(sizes)} need {total:,} blocks with padding, over the limit of "
            f"{MAX_NODES:,}; give larger blockSizes"
        )
    for group, blocks in packed.items():
        blocks += [Block("")] * (counts[group] - len(blocks))
    return [Block("")] * tail


def _fabric_order(
    groups: Sequence[Group], in_use: Mapping[Group, object], positions: Positions
) -> dict[str, int]:
    """Rank the domains in fabric order. One with no known switch stays after its old neighbour."""
    before = {domain: i for i, domain in enumerate(dict.fromkeys(g.domain for g in in_use))}
    domains = list(dict.fromkeys(group.domain for group in groups))
    followers = defaultdict(list)
    leader = None
    for domain in before:
        if domain in positions:
            leader = domain
        else:
            followers[leader].append(domain)

    def key(domain: str) -> tuple[object, ...]:
        depth, path, first_id = positions[domain]
        # On one leaf the old order beats instance ids, which change with each replacement.
        return depth, path, before.get(domain, len(before)), first_id

    order = followers[None]
    for domain in sorted((member for member in domains if member in positions), key=key):
        order += [domain, *followers.get(domain, ())]
    order += [member for member in domains if member not in positions and member not in before]
    return {domain: rank for rank, domain in enumerate(order)}


def _number(rows: Sequence[list[Block]], previous: Topology, style: Style) -> None:
    """Name each unnamed block with the lowest number that no published block has."""
    taken = {block.name for block in previous.blocks if block.nodes}
    taken.update(block.name for blocks in rows for block in blocks)
    names = (f"block{number:0{1 if style.yaml else 3}}" for number in count(1))
    free = (name for name in names if name not in taken)
    for blocks in rows:
        for index, block in enumerate(blocks):
            if not block.name or not is_safe(block.name, style.forbidden):
                blocks[index] = block._replace(name=next(free))
