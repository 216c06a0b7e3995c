"""How far apart some nodes are, and how close they could have been."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate
from typing import NamedTuple

from fabricmap.graph import Instance
from fabricmap.graph.hostlist import natural_key

Places = Mapping[str, Instance]  # by node name
_TIER_NAMES = ("leaves", "spines")


class Span(NamedTuple):
    level: str
    spanned: int
    fewest: int  # that so many nodes could span, were the whole cluster free
    units: dict[str, int]  # how many of the nodes each holds


def spans(nodes: Iterable[str], cluster: Places) -> list[Span]:
    chosen = [cluster[node] for node in nodes if node in cluster]
    levels: dict[str, Callable[[Instance], str]] = {}
    for tier in range(max((len(each.path) for each in chosen), default=0)):
        name = _TIER_NAMES[tier] if tier < len(_TIER_NAMES) else f"tier-{tier} switches"
        levels[name] = _switch_at(tier)
    levels["accelerator domains"] = lambda each: each.domain
    levels["sub-domains"] = lambda each: each.subdomain and f"{each.domain}/{each.subdomain}"
    result = []
    for level, unit_of in levels.items():
        if units := Counter(filter(None, map(unit_of, chosen))):
            sizes = Counter(filter(None, map(unit_of, cluster.values()))).values()
            fewest = bisect_left(list(accumulate(sorted(sizes, reverse=True))), units.total()) + 1
            result.append(Span(level, len(units), fewest, dict(sorted(units.items()))))
    return result


def neighbours_adjacent(nodes: Iterable[str], cluster: Places) -> list[str]:
    """In fabric order, each accelerator domain in one run. Nodes without a place come last."""

    def position(node: str) -> tuple[object, ...]:
        each = cluster.get(node, Instance(""))
        path = [natural_key(switch) for switch in reversed(each.path)]
        return not path, path, each.domain, each.subdomain, natural_key(node)

    runs: dict[tuple[str, str], list[str]] = {}
    for node in sorted(nodes, key=position):
        domain = cluster[node].domain if node in cluster else ""
        runs.setdefault((domain, "" if domain else node), []).append(node)
    return [node for run in runs.values() for node in run]


def _switch_at(tier: int) -> Callable[[Instance], str]:
    """In a shallower part of the fabric, a node's root stands in for the tiers that it lacks."""
    return lambda each: each.path[min(tier, len(each.path) - 1)] if each.path else ""
