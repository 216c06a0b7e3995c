"""Finds where a job of whole nodes would fit best among the free nodes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from fabricmap.graph import Instance
from fabricmap.graph.hostlist import natural_key
from fabricmap.graph.model import CableFault
from fabricmap.plugin.engine import Capacity
from fabricmap.reports.archive import Map
from fabricmap.reports.faulty_nodes import node_names
from fabricmap.reports.locality import Places, Room, among, leaf_of

_LEVELS = ("domain", "leaf", "spine")


class _Unit(NamedTuple):
    level: int  # 0 for a domain; then the tiers, from the leaves up
    id: str
    nodes: list[str]


def fit(
    found: Map, capacity: Capacity, size: int | None, faults: Iterable[CableFault]
) -> dict[str, Any]:
    """Choose the closest free nodes for a job, and faulty ones only if it fits in no other way.

    Without a `size`, choose for the largest job that fits in one leaf, or else in one domain.
    """
    eligible, node_of = among(found.places, capacity.eligible), node_names(found, capacity.free)
    faulty = capacity.free & {node_of.get(host) for fault in faults for host in fault.nodes}
    healthy = capacity.free - faulty
    usable = healthy if len(healthy) >= (size or 1) else capacity.free
    free = {node: eligible.get(node, Instance(node)) for node in sorted(usable, key=natural_key)}
    units, names = _units(free), found.names
    largest = {}
    for level, word in enumerate(_LEVELS):
        if best := max((u for u in units if u.level == level), key=_size, default=None):
            largest[word] = {"name": names.get(best.id, best.id), "nodes": best.nodes}
    if size is None:
        size = len((largest.get("leaf") or largest.get("domain") or {}).get("nodes", ()))
        units = [unit for unit in units if unit.level == ("leaf" in largest)]
    fitting = (unit for unit in units if len(unit.nodes) >= size)
    unit = min(fitting, key=lambda unit: _rank(unit, free, size), default=None)
    fits = 0 < size <= len(free)
    nodes = _fewest_leaves(unit.nodes if unit else free, free, size) if fits else []
    return {
        "fits": fits,
        "nodes": sorted(nodes, key=natural_key),
        "leaves": len({leaf_of(free[node]) for node in nodes} - {""}),
        "fewest_leaves": Room(map(leaf_of, eligible.values())).fewest(size) if size else 0,
        "free": len(capacity.free),
        "faulty": sorted(faulty, key=natural_key),
        "within": names.get(unit.id, unit.id) if unit and fits else None,
        "unplaced": [node for node in nodes if not (free[node].path or free[node].domain)],
        "largest": largest,
        "pool": capacity.pool,
    }


def _size(unit: _Unit) -> int:
    return len(unit.nodes)


def _units(free: Places) -> list[_Unit]:
    members = defaultdict(list)
    for node, instance in free.items():
        for level, id_ in enumerate((instance.domain, *instance.path)):
            if id_:
                members[level, id_].append(node)
    return [_Unit(level, id_, nodes) for (level, id_), nodes in members.items()]


def _rank(unit: _Unit, free: Places, size: int) -> tuple[int, int, int]:
    """Return a sort key: the closest unit first, then the fewest leaves, then the least unused."""
    leaves = Room(leaf_of(free[node]) for node in unit.nodes).fewest(size)
    return unit.level, leaves, len(unit.nodes)


def _fewest_leaves(nodes: Iterable[str], free: Mapping[str, Instance], size: int) -> list[str]:
    """Pick `size` nodes on the fewest leaves.

    Take whole leaves from the largest down, and put the rest on the smallest leaf that has room.
    """
    on_leaf = defaultdict(list)
    for node in sorted(nodes, key=lambda node: free[node].domain):
        on_leaf[leaf_of(free[node])].append(node)
    nowhere = on_leaf.pop("", [])

    def taken() -> Iterator[str]:
        leaves, wanted = sorted(on_leaf.values(), key=len), size
        while leaves and len(leaves[-1]) < wanted:
            wanted -= len(leaves[-1])
            yield from leaves.pop()
        yield from next((leaf for leaf in leaves if len(leaf) >= wanted), nowhere)[:wanted]

    return list(taken())
