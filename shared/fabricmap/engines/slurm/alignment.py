"""Pads a row of blocks, so that each aggregate stays within one part of the network.

An aggregate is a larger block, which Slurm forms from neighbouring blocks by their position.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from fabricmap.engines.slurm.topology import Block, Topology
from fabricmap.plugin import Finding
from fabricmap.plugin.hosts import abbreviate

Paths = Mapping[str, tuple[str, ...]]  # by domain: its switches from the top down


def aligned(row: Sequence[Block], paths: Paths, spans: Sequence[int]) -> list[Block]:
    """Pad the blocks below each switch to whole aggregates.

    `spans` are the aggregates' sizes in blocks, smallest first.
    """

    def lay(blocks: Sequence[tuple[tuple[str, ...], Block]], tier: int) -> list[Block]:
        if tier == len(blocks[0][0]):
            return [block for _, block in blocks]
        parts = defaultdict(list)
        for where, block in blocks:
            parts[where[tier]].append((where, block))
        laid: list[Block] = []
        for part in parts.values():
            inner = lay(part, tier + 1)
            span = _span_for(len(inner), spans) if len(parts) > 1 else 1
            laid += [Block("")] * (-len(laid) % span) + inner + [Block("")] * (-len(inner) % span)
        return laid

    located, domain = [], ""
    for block in row:
        domain = block.group.domain if block.group else domain  # padding goes with its domain
        located.append(((*paths.get(domain, ()), f"domain {domain}"), block))
    laid = lay(located, 0)
    return laid + [Block("")] * (-len(laid) % _span_for(len(laid), spans))


def straddling(topology: Topology, paths: Paths, names: Mapping[str, str]) -> list[Finding]:
    """Return a finding for the first aggregate that mixes the blocks of two switches, if any."""
    blocks, spans = topology.blocks, [size // topology.sizes[0] for size in topology.sizes]
    where = {
        index: paths[block.group.domain]
        for index, block in enumerate(blocks)
        if block.nodes and block.group and block.group.domain in paths
    }
    below = defaultdict(set)
    for index, path in where.items():
        for tier, switch in enumerate(path):
            below[len(path) - tier, switch].add(index)
    for (_, switch), own in sorted(below.items()):
        if not 1 < len(own) < len(where) or len(spans) < 2:
            continue
        span = _span_for(len(own), spans)
        for first in sorted({index - index % span for index in own}):
            members = [index for index in range(first, first + span) if index in where]
            if outsiders := [index for index in members if index not in own]:
                other = next(
                    (s for s in where[outsiders[0]] if s not in where[min(own)]), "another switch"
                )
                message = (
                    f"in topology {topology.name}, Slurm combines "
                    f"{abbreviate(blocks[index].name for index in members)} into one larger "
                    f"block, which spans {names.get(switch, switch)} and "
                    f"{names.get(other, other)}. A job that needs several blocks may therefore be "
                    "spread over both switches. Set `alignBlocks: true` to keep them apart with "
                    "empty blocks"
                )
                return [Finding("unaligned", message)]
    return []


def _span_for(blocks: int, spans: Sequence[int]) -> int:
    return next((span for span in spans if span >= blocks), spans[-1])
