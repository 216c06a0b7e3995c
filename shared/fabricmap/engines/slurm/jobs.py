"""Says which jobs Slurm accepts in a partition, given the partition's topology. It is pure.

Rendering, the guard, `plan`, `doctor` and `status` all ask this model, and a property test
compares it with a real slurmctld. A job here gives only its number of nodes, with no `--segment`.
"""

from collections.abc import Collection, Iterable, Sequence, Set
from functools import cached_property
from itertools import accumulate, zip_longest
from typing import NamedTuple

from fabricmap.engines.slurm.fabrics import fabrics_of
from fabricmap.engines.slurm.topology import BLOCK, TREE, Topology
from fabricmap.engines.slurm.tree import nodes_below, roots_of

_DEFAULT_LEVELS = 5  # of block sizes, in a file that gives none


class Runnable(NamedTuple):
    """What one partition can run.

    Attributes:
        groups: Nodes can share a job only if one of these sets has them all.
        stranded: The nodes that the topology lacks, and that jobs therefore cannot use. Slurm 26.05
            does let `-N1` through if a whole partition is outside its tree, but no other job.
        sizes: The numbers of nodes for which Slurm accepts a job. Blocks can leave gaps.
    """

    groups: Sequence[Set[str]]
    stranded: Set[str]
    sizes: Collection[int]

    @property
    def largest(self) -> int:
        return max(self.sizes, default=0)


class Leaf(NamedTuple):
    depth: int  # the number of switches above it
    name: str


class JobModel:
    """Slurm's rules for one topology, to be asked about each partition that uses it."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology

    def runnable(self, members: Set[str]) -> Runnable:
        """Return what a partition of these nodes can run."""
        stranded = self.stranded(members)
        if self.topology.plugin == TREE:
            groups = [shared for nodes in self._below_roots if (shared := nodes & members)]
            return Runnable(groups, stranded, range(1, max(map(len, groups), default=0) + 1))
        if self.topology.plugin == BLOCK and (in_blocks := members & self._listed):
            row = [sum(node in members for node in block.nodes) for block in self.topology.blocks]
            sizes = accepted_sizes(row, self.topology.sizes or self._default_sizes)
            return Runnable([in_blocks], stranded, sizes)
        return Runnable([members], stranded, range(1, len(members) + 1))

    def stranded(self, members: Set[str]) -> Set[str]:
        """Return only `runnable(members).stranded`, which is much quicker."""
        # Slurm ignores blocks for a job that could use none of their nodes.
        is_flat = self.topology.plugin != TREE and members.isdisjoint(self._listed)
        return frozenset() if is_flat else members - self._listed

    def uneven_leaves(self, members: Set[str]) -> tuple[Leaf, Leaf] | None:
        """Return the highest and the lowest leaf of a fabric in which these nodes differ in depth.

        A job that may use both leaves can crash slurmctld; depths.py tells how.
        """
        for fabric in self._uneven_fabrics:
            used = [leaf for leaf, nodes in fabric.items() if not members.isdisjoint(nodes)]
            if used and min(used).depth != max(used).depth:
                return min(used), max(used)
        return None

    @cached_property
    def _uneven_fabrics(self) -> list[dict[Leaf, Sequence[str]]]:
        """Return the nodes of each leaf, fabric by fabric, unless all leaves have one depth."""
        paths = self.topology.paths
        if len({len(paths[switch.name]) for switch in self.topology.switches if switch.nodes}) < 2:
            return []
        return [
            {Leaf(len(paths[switch.name]) - 1, switch.name): switch.nodes for switch in switches}
            for _, switches, _ in fabrics_of(self.topology.switches)
        ]

    @cached_property
    def _below_roots(self) -> list[frozenset[str]]:
        switches = self.topology.switches
        return list(map(frozenset, nodes_below(switches, roots_of(switches)).values()))

    @cached_property
    def _listed(self) -> frozenset[str]:
        lists: Iterable[Sequence[str]] = (
            *(switch.nodes for switch in self.topology.switches),
            *(block.nodes for block in self.topology.blocks),
        )
        return frozenset[str]().union(*lists)

    @property
    def _default_sizes(self) -> tuple[int, ...]:
        """Return the sizes that Slurm assumes for a file that gives none."""
        base = next(len(block.nodes) for block in self.topology.blocks if block.nodes)
        return tuple(base << level for level in range(_DEFAULT_LEVELS))


class _Aggregate(NamedTuple):
    """One of Slurm's larger blocks, which consists of parts of the size before its own.

    Attributes:
        start: The position of its first block.
        room: How many nodes its one, two, three and more fullest parts have.
        reach: How many nodes Slurm collects before it gives up at an empty block.
    """

    start: int
    nodes: int
    room: Sequence[int]
    reach: int

    def has_room(self, size: int, parts: int) -> bool:
        return bool(self.room) and self.room[min(parts, len(self.room)) - 1] >= size


def accepted_sizes(row: Sequence[int], sizes: Sequence[int]) -> set[int]:
    """Return the job sizes that fit a row of blocks, given the number of nodes in each block.

    A job must fit in one aggregate of the first size that holds it, and there in as few parts of
    the size before as its number of nodes allows. Slurm tries the smallest such aggregate.

    If an empty block ends that search, Slurm tries again with fewer nodes, and sometimes succeeds.
    Those tries are not modelled, so the result can lack a size that Slurm accepts.
    """
    total, base = sum(row), sizes[0]
    accepted = set(range(1, min(base, max(row, default=0)) + 1))
    for lower, upper in zip_longest(sizes, sizes[1:]):
        if lower >= total:
            break
        span, width = lower // base, upper // base if upper else len(row)
        aggregates = [_aggregate(row, start, width, span) for start in range(0, len(row), width)]
        aggregates.sort(key=lambda found: (found.nodes, -found.start))
        for size in range(lower + 1, min(upper or total, total) + 1):
            parts = -(-size // lower)
            chosen = next((found for found in aggregates if found.has_room(size, parts)), None)
            # A job that may use every part takes the fullest blocks first, and meets no empty one.
            if chosen and (parts * span == width or size <= chosen.reach):
                accepted.add(size)
    return accepted


def _aggregate(row: Sequence[int], start: int, width: int, span: int) -> _Aggregate:
    """Describe `width` blocks from `start` on, in parts of `span` blocks.

    Slurm counts only on whole parts. It fills a job part by part: the fullest first, and of equal
    ones the last.
    """
    parts = [row[at : at + span] for at in range(start, min(start + width, len(row)), span)]
    room = list(accumulate(sorted(map(sum, parts[: width // span]), reverse=True)))
    reach = 0
    for part in reversed(sorted(parts, key=lambda part: (sum(part), max(part)))):  # noqa: C413
        reach += sum(part)
        if not all(part):
            break
    return _Aggregate(start, sum(map(sum, parts)), room, reach)
