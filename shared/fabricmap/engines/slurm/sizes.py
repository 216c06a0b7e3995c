"""Works out block sizes, and the empty blocks that keep each domain aligned to them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from math import gcd, inf, lcm

from fabricmap.engines.slurm.jobs import accepted_sizes
from fabricmap.engines.slurm.topology import Group

Counts = Mapping[Group, int]
Row = Sequence[int]  # nodes in each block
_MOST_LEVELS = 16  # that Slurm loads


def infer_sizes(nodes: Counts, whole_row: bool = False) -> tuple[int, ...]:
    """Infer block sizes from each group's number of nodes. With `whole_row`, the last spans all.

    Slurm gives a job above the last size no block beyond the last full group of that size: with
    three blocks and sizes of 18 and 36, it refuses every job of more than 36 nodes.
    """
    subdomains = [count for group, count in nodes.items() if group.subdomain]
    if not subdomains:
        base, row = min(nodes.values()), list(nodes.values())
        if whole_row:
            return spanning_sizes(row, base)
        return tuple(base << level for level in range(len(row).bit_length()))
    base = max(subdomains)
    return tuple(sorted({base, base * _span(_largest_domain(nodes), base)}))


def spanning_sizes(row: Row, base: int) -> tuple[int, ...]:
    """Return sizes that double from `base` until one holds every block and every node."""
    levels = _span(max(len(row) * base, sum(row)), base).bit_length()
    return tuple(base << level for level in range(min(levels, _MOST_LEVELS)))


def grown_sizes(sizes: Sequence[int], before: Row, row: Row) -> tuple[int, ...]:
    """Return new sizes for a row that gained nodes, as when a rack was or is only half seen.

    The first size rises with the smallest block. It falls only if Slurm would otherwise refuse a
    job that the row could take before.
    """
    could_run = (smallest_refused_job(before, sizes) or sum(before) + 1) - 1
    for base in range(max(sizes[0], min(row)), 0, -1):
        grown = spanning_sizes(row, base)
        if sum(row) < sum(before) or (smallest_refused_job(row, grown) or inf) > could_run:
            break
    return grown


def smallest_refused_job(row: Row, sizes: Sequence[int]) -> int | None:
    """Return the smallest job that Slurm refuses, of those that the row has enough nodes for."""
    accepted = accepted_sizes(row, sizes)
    return next((size for size in range(1, sum(row) + 1) if size not in accepted), None)


def padded_counts(nodes: Counts, blocks: Counts, sizes: Sequence[int]) -> tuple[Counts, int]:
    """Return how many blocks each group takes with its padding, and how many more end the row.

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
    """Return the fewest blocks, as a power of two, that hold this many nodes."""
    return 1 << ((nodes - 1) // base).bit_length()


def _largest_domain(nodes: Counts) -> int:
    totals: Counter[str] = Counter()
    for group, count in nodes.items():
        totals[group.domain] += count
    return max(totals.values())
