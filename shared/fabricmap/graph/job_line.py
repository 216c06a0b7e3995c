"""Writes the line that tells a job's owner how many leaves and domains the job spans.

The line also names the faults on the job's nodes. The TaskProlog `fabricmap-task-prolog` prints the
same line from `JobMap.rows`, on compute nodes that have no Python. A test checks that the two
agree, so change them together.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from fabricmap.graph.model import CableFault, Instance
from fabricmap.graph.tiers import real_switches

_MOST_FAULTS = 3


class Level(NamedTuple):
    """One way to group nodes, with its noun in the singular and the plural."""

    one: str
    many: str
    unit_of: Mapping[str, str]  # by node, for the nodes that have such a unit

    def sizes(self, nodes: Iterable[str]) -> list[int]:
        """Return how many of the nodes each unit holds, largest first."""
        return sorted(Counter(filter(None, map(self.unit_of.get, nodes))).values(), reverse=True)


@dataclass(frozen=True)
class JobMap:
    """All that the line depends on.

    Attributes:
        pools: The nodes of each partition or selector, among which "fewest" is counted.
        faults: The kind of each open fault, and the nodes that it affects.
    """

    levels: Sequence[Level]
    pools: Mapping[str, Collection[str]]
    faults: Sequence[tuple[str, Sequence[str]]]

    @classmethod
    def of(
        cls,
        places: Mapping[str, Instance],
        pools: Mapping[str, Collection[str]],
        faults: Sequence[CableFault],
    ) -> "JobMap":
        """Build the map from each node's instance, by the scheduler's name for the node."""
        leaves = {
            node: real_switches(place.path)[0] for node, place in places.items() if place.path
        }
        domains = {node: place.domain for node, place in places.items() if place.domain}
        names = nodes_by_host(places) if faults else {}
        return cls(
            [
                Level("leaf group", "leaf groups", leaves),
                Level("accelerator domain", "accelerator domains", domains),
            ],
            pools,
            [
                (fault.kind, sorted({names.get(host, host) for host in fault.nodes}))
                for fault in faults
                if fault.nodes
            ],
        )

    def line(self, nodes: Collection[str], pool: str, *, is_stale: bool = False) -> str:
        """Return the line for a job, or "" if there is nothing to tell."""
        own = set(nodes)
        spans = list(self._spans(own, self.pools.get(pool, ()))) if len(own) > 1 else []
        faults = [
            f"{kind} on {hit[0]}" + (f" and {len(hit) - 1} more" if hit[1:] else "")
            for kind, affected in self.faults
            if (hit := [node for node in affected if node in own])
        ]
        if not (spans or faults):
            return ""
        line = f"fabricmap: this job has {len(own)} node{'s' * (len(own) > 1)}"
        if spans:
            line += f" on {' and '.join(spans)}"
        if faults:
            listed = faults[:_MOST_FAULTS] + ["..."] * (len(faults) > _MOST_FAULTS)
            line += f"; {len(faults)} fault{'s' * (len(faults) > 1)} under it: {', '.join(listed)}"
        return line + "; this map is out of date" * is_stale

    def _spans(self, nodes: set[str], pool: Collection[str]) -> Iterator[str]:
        for level in self.levels:
            if not (sizes := level.sizes(nodes)):
                continue
            span = f"{len(sizes)} {level.many if sizes[1:] else level.one}"
            totals = list(accumulate(level.sizes(pool)))
            fewest = bisect_left(totals, len(nodes)) + 1
            if unplaced := len(nodes) - sum(sizes):
                yield f"{span} (no place is known for {unplaced} of the nodes)"
            elif len(sizes) > 1 and fewest > len(totals):  # The job's pool is not known.
                yield span
            elif fewest < len(sizes):
                yield f"{span} ({fewest} would do)"
            else:
                yield f"{span} (the fewest possible)"

    def rows(self, valid_until: float) -> Iterator[str]:
        """Yield the map as rows of words, which awk can read from the lines of a JSON file."""
        yield f"until {valid_until:.0f}"
        groups = defaultdict[tuple[int, ...], list[str]](list)
        numbers = {"": 0}
        for node in {node: None for level in self.levels for node in level.unit_of}:
            units = (level.unit_of.get(node, "") for level in self.levels)
            groups[tuple(numbers.setdefault(unit, len(numbers)) for unit in units)].append(node)
        for number, level in enumerate(self.levels, 1):
            yield f"level {level.one}/{level.many}"
            for name, members in self.pools.items():
                yield " ".join(map(str, ("pool", name, number, *level.sizes(members))))
        for units_of_group, nodes in groups.items():
            yield f"nodes {','.join(map(str, units_of_group))} {' '.join(nodes)}"
        for kind, affected in self.faults:
            yield f"fault {kind} {' '.join(affected)}"
        yield "end"


def nodes_by_host(places: Mapping[str, Instance]) -> dict[str, str]:
    """Map each name that a fault may give a host to the scheduler's name for it."""
    return {host: node for node, place in places.items() for host in (*place.names, place.id)}
