"""Block sizes, and the empty blocks that keep each domain aligned to them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from math import gcd, lcm

from fabricmap.engines.slurm.topology import Group

Counts = Mapping[Group, int]


def infer_sizes(nodes: Counts, whole_row: bool = False) -> tuple[int, ...]:
    """With `whole_row`, the last size spans all blocks.

    Slurm gives a job above the last size no block beyond the last full group of that size: with
    three blocks and sizes of 18 and 36, it refuses every job of more than 36 nodes.
    """
    subdomains = [count for group, count in nodes.items() if group.subdomain]
    if not subdomains:
        levels = (2 * len(nodes) - 1 if whole_row else len(nodes)).bit_length()
        return tuple(min(nodes.values()) << level for level in range(levels))
    base = max(subdomains)
    return tuple(sorted({base, base * _span(_largest_domain(nodes), base)}))


def padded_counts(nodes: Counts, blocks: Counts, sizes: Sequence[int]) -> tuple[Counts, int]:
    """How many blocks each group takes up with its padding, and how many more end the row.

    The groups of a domain come in the order in which they are listed.
    """
    base, top = sizes[0], sizes[-1]
    largest = _largest_domain(nodes)
    divided = any(group.subdomain for group in nodes)
    groups_of = defaultdict(list)
    for group in nodes:
        groups_of[group.domain].append(group)

    counts = {}
    totals = []
    for groups in groups_of.values():
        whole = not any(group.subdomain for group in groups)
        sibling = largest if whole else max(nodes[group] for group in groups)
        aligned = sibling <= top if divided else len(sizes) > 1
        for group in groups:
            counts[group] = max(blocks[group], _span(sibling, base) if aligned else 0)
        total = used = sum(counts[group] for group in groups)
        if not whole:
            total = max(used, _span(min(top, largest), base))
            if total > _span(min(top, largest), base) and len(sizes) > 1:
                fitting = (size // base for size in sizes[1:] if size >= used * base)
                total = next(fitting, _span(used * base, base))
        counts[groups[-1]] += total - used
        totals.append(total * base)
    if sum(totals) % top == 0:
        return counts, 0
    return counts, -sum(totals) % lcm(top, gcd(*totals)) // base


def _span(nodes: int, base: int) -> int:
    """The least power of two of blocks that holds so many nodes."""
    return 1 << ((nodes - 1) // base).bit_length()


def _largest_domain(nodes: Counts) -> int:
    totals: Counter[str] = Counter()
    for group, count in nodes.items():
        totals[group.domain] += count
    return max(totals.values())
