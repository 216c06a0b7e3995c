"""Applies a source's `place` entries, with which an operator overrides where nodes are."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from fabricmap.graph.join import Node, join
from fabricmap.graph.model import Finding, Graph, Instance, graft


class HandPlace(NamedTuple):
    nodes: Sequence[str]
    like: str = ""
    path: tuple[str, ...] = ()  # ids or readable names, closest first
    domain: str = ""
    reason: str = ""

    def describe(self) -> str:
        where = f"like {self.like}" if self.like else " < ".join(self.path) or self.domain
        return f"{where} ({self.reason})" if self.reason else where


def with_hand_places(graph: Graph, places: Iterable[HandPlace]) -> Graph:
    """Return the graph with the `place` entries applied in order.

    An entry's `like` may therefore name a node that an earlier entry has placed.
    """
    places = list(places)
    names = sorted({name for place in places for name in (*place.nodes, place.like) if name})
    found = join(graph, [Node(name, name) for name in names]).matched
    ids = {name: id_ for id_, name in graph.readable.items() if name not in graph.parents}
    instances, parents = dict(graph.by_id), dict(graph.parents)
    overrides, findings = dict(graph.legend.overrides), []
    for place in places:
        path = graft(tuple(dict.fromkeys(ids.get(name, name) for name in place.path)), parents)
        model = found.get(place.like) if place.like else Instance("", "", path, place.domain)
        if not (model and (model.path or model.domain)):
            problem = (
                f"`place` is ignored for these nodes, because they are to be like {place.like}, "
                "for which the source has no place"
            )
            advice = (
                "Jobs are placed as if the entry were not there. Set its `like` to a node that "
                "has a place"
            )
            findings.append(Finding.about("bad-override", problem, place.nodes, advice))
            continue
        caught_up = []
        for name in place.nodes:
            own = found.get(name, Instance(name))
            placed = own._replace(path=model.path or own.path)
            if place.like or place.domain:
                placed = placed._replace(domain=model.domain, subdomain=model.subdomain)
            if placed == own and own.id not in graph.missing:
                caught_up.append(name)
            else:
                found[name] = instances[own.id] = placed
                overrides[own.id] = place.describe()
        if caught_up:
            problem = "the source now gives these nodes the same place as `place` does"
            advice = "Jobs are not affected, and you can remove the nodes from `place`"
            findings.append(Finding.about("needless-override", problem, caught_up, advice))
    return replace(
        graph,
        instances=tuple(instance for _, instance in sorted(instances.items())),
        findings=(*graph.findings, *findings),
        missing=graph.missing.difference(overrides),
        legend=replace(graph.legend, overrides=overrides),
    )


def without_hand_places(graph: Graph) -> Graph:
    """Remove the instances that `place` entries placed.

    Otherwise the grace period would keep such a place after its entry has been deleted.
    """
    if not graph.legend.overrides:
        return graph
    instances = tuple(
        instance for instance in graph.instances if instance.id not in graph.legend.overrides
    )
    return replace(graph, instances=instances)
