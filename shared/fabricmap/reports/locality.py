"""Measures how far apart some nodes are, and how close they could have been."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from fabricmap.graph import Instance
from fabricmap.graph.hostlist import natural_key

Places = Mapping[str, Instance]  # by node name
_MOST_UNITS = 6
_TIER_NAMES = ("leaves", "spines")
# A unit of the tree can stand for several real switches, such as the rails of one rack.
_IN_WORDS = {"leaves": "leaf groups", "spines": "spine groups"}


class Span(NamedTuple):
    level: str
    spanned: int
    fewest: int  # units that so many nodes need, if every node that the job could use were free
    units: dict[str, int]  # how many of the nodes each unit holds


class Room:
    """Counts nodes by their unit, such as a leaf or a domain. A node without one is left out."""

    def __init__(self, units: Iterable[str]) -> None:
        sizes = Counter(filter(None, units)).values()
        self._totals = list(accumulate(sorted(sizes, reverse=True)))

    def fewest(self, nodes: int) -> int:
        """Return the fewest units that can hold this many nodes."""
        return min(bisect_left(self._totals, nodes) + 1, len(self._totals))


def leaf_of(instance: Instance) -> str:
    return instance.path[0] if instance.path else ""


def among(places: Places, eligible: Collection[str] | None) -> Places:
    """Return the places of the nodes that a job could have used."""
    return places if eligible is None else {n: places[n] for n in eligible if n in places}


def spans(nodes: Iterable[str], cluster: Places) -> list[Span]:
    chosen = [cluster[node] for node in nodes if node in cluster]
    levels: dict[str, Callable[[Instance], str]] = {}
    for tier in range(max((len(instance.path) for instance in chosen), default=0)):
        name = _TIER_NAMES[tier] if tier < len(_TIER_NAMES) else f"tier-{tier} switches"
        levels[name] = _switch_at(tier)
    levels["accelerator domains"] = lambda instance: instance.domain
    levels["sub-domains"] = lambda instance: (
        instance.subdomain and f"{instance.domain}/{instance.subdomain}"
    )
    result = []
    for level, unit_of in levels.items():
        if units := Counter(filter(None, map(unit_of, chosen))):
            fewest = Room(map(unit_of, cluster.values())).fewest(units.total())
            result.append(
                Span(
                    level, len(units), fewest, {u: units[u] for u in sorted(units, key=natural_key)}
                )
            )
    return result


def verdicts(
    found: Sequence[Span], names: Mapping[str, str], *, is_certain: bool, waiting: int = 0
) -> list[tuple[str, str, bool]]:
    """Describe each level in words, with whether it is known to be as tight as possible."""
    lines = []
    upper = [span.level for span in found if span.level.startswith("tier-")]
    in_words = _IN_WORDS | {
        level: f"{n} tier{'s' * (n > 1)} above spines" for n, level in enumerate(upper, 1)
    }
    in_words |= dict.fromkeys(upper[-1:], "top switches")
    for span in found:
        units = sorted((f"{names.get(u, u)} ({n})" for u, n in span.units.items()), key=natural_key)
        listed = ", ".join(units[:_MOST_UNITS]) + (", ..." if units[_MOST_UNITS:] else "")
        is_tight = span.spanned == span.fewest
        verdict = "the fewest possible" if is_tight else f"where {span.fewest} would do"
        if waiting:
            verdict, is_tight = "so far, while other pods wait for a node", False
        elif not is_certain:
            verdict, is_tight = "but some nodes' places are unknown", False
        level = in_words.get(span.level, span.level)
        lines.append((level, f"{span.spanned}, {verdict}: {listed}", is_tight))
    return lines


def neighbours_adjacent(nodes: Iterable[str], cluster: Places) -> list[str]:
    """Sort nodes in fabric order, each accelerator domain together, and unplaced nodes last."""

    def position(node: str) -> tuple[object, ...]:
        instance = cluster.get(node, Instance(""))
        path = [natural_key(switch) for switch in reversed(instance.path)]
        return not path, path, instance.domain, instance.subdomain, natural_key(node)

    runs: dict[tuple[str, str], list[str]] = {}
    for node in sorted(nodes, key=position):
        domain = cluster[node].domain if node in cluster else ""
        runs.setdefault((domain, "" if domain else node), []).append(node)
    return [node for run in runs.values() for node in run]


def _switch_at(tier: int) -> Callable[[Instance], str]:
    """Return a function that gives a node's switch at a tier.

    In a shallower part of the fabric, the node's root stands in for the tiers that it lacks.
    """
    return lambda instance: (
        instance.path[min(tier, len(instance.path) - 1)] if instance.path else ""
    )
