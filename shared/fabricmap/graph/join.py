"""Matches a scheduler's nodes to the graph's instances, and never guesses."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fabricmap.graph.model import Finding, Graph, Instance


class Node(NamedTuple):
    """A node as its scheduler knows it.

    Attributes:
        hostnames: Its host names other than `name`.
        running: False only if the node has no machine, as a powered-down cloud node has none.
        gpu_type: Its GPU Gres or its instance type, such as "gpu:h100". It is "" without GPUs.
        down: Whether the scheduler has lost touch with the node, or has set it down.
        in_maintenance: Whether the node is in a maintenance reservation that has begun.
    """

    name: str
    instance_id: str = ""
    hostnames: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()
    running: bool = True
    gpu_type: str = ""
    down: bool = False
    in_maintenance: bool = False


@dataclass(frozen=True)
class Join:
    """The result of `join`.

    Attributes:
        matched: The instance of each matched node, by node name.
        unmatched: The reason why each other node has none, by node name.
    """

    matched: dict[str, Instance] = field(default_factory=dict)
    unmatched: dict[str, str] = field(default_factory=dict)


NOT_FOUND = "the source lists no instance with its id, name or address"
GONE = "the source does not list its instance id"
AMBIGUOUS = "it matches several instances, or another node matches the same instance"

Lookup = Callable[[Node], set[str]]


def join(graph: Graph, nodes: Sequence[Node] | None) -> Join:
    """Match nodes to instances: by a request's map, instance id, host name, and then address.

    If `nodes` is None there is no scheduler, and each instance stands for a node.
    """
    if nodes is None:
        return _stand_alone(graph)
    result = Join()
    waiting, gone = _match_by_id(graph, nodes, result)
    waiting = _match_by_name(graph, waiting, graph.instances, result)
    if gone and graph.legend.sources:  # Another merged source may list these nodes by name.
        others = [
            instance
            for instance in graph.instances
            if not re.fullmatch(graph.id_pattern, instance.id)
        ]
        gone = _match_by_name(graph, gone, others, result)
    result.unmatched.update((node.name, GONE) for node in gone)
    result.unmatched.update((node.name, graph.legend.absence or NOT_FOUND) for node in waiting)
    return result


def unplaced_findings(reasons: Mapping[str, str]) -> list[Finding]:
    """Return one finding for each reason why nodes have no place."""
    nodes_of = defaultdict(list)
    for node, reason in reasons.items():
        nodes_of[reason].append(node)
    advice = "Jobs are not placed by topology on a node without a place"
    return [
        Finding.about("unplaced", f"no place, because {reason}", nodes, advice)
        for reason, nodes in sorted(nodes_of.items())
    ]


def _stand_alone(graph: Graph) -> Join:
    names = list(map(graph.node_name, graph.instances))
    matched = dict(zip(names, graph.instances, strict=True))
    if len(matched) == len(names):
        return Join(matched)
    rivals = defaultdict(list)
    for name, instance in zip(names, graph.instances, strict=True):
        rivals[name].append(instance)
    result = Join()
    for name, instances in rivals.items():
        present = [
            instance for instance in instances if instance.id not in graph.missing
        ] or instances
        if len(present) == 1:
            result.matched[name] = present[0]
        else:
            result.unmatched[name] = AMBIGUOUS
    return result


def _match_by_id(
    graph: Graph, nodes: Sequence[Node], result: Join
) -> tuple[list[Node], list[Node]]:
    """Add the nodes whose instance id is in the graph to `result`.

    Return the nodes to try by name, and the nodes whose id is of the source's cloud but is not
    listed there.
    """
    requested = {name: id_ for id_, name in (graph.requested or {}).items()}
    requested |= {id_: id_ for id_ in graph.legend.overrides}  # `place` may use a node's name
    waiting, gone = [], []
    for node in nodes:
        id_ = requested.get(node.name, node.instance_id)
        if id_ in graph.by_id:
            result.matched[node.name] = graph.by_id[id_]
        elif id_ and graph.id_pattern and re.fullmatch(graph.id_pattern, id_):
            gone.append(node)
        else:
            waiting.append(node)
    return waiting, gone


def _match_by_name(
    graph: Graph, waiting: list[Node], instances: Sequence[Instance], result: Join
) -> list[Node]:
    # Instances in their grace period are tried last, so that a replacement with the same name gets
    # the node.
    for missing in (False, True):
        for index in (_exact_names, _loose_names, _addresses):
            if waiting:
                taken = {instance.id for instance in result.matched.values()}
                free = [
                    instance
                    for instance in instances
                    if instance.id not in taken and (instance.id in graph.missing) == missing
                ]
                waiting = _match_uniquely(graph, waiting, index(free), result)
    return waiting


def _match_uniquely(graph: Graph, nodes: list[Node], lookup: Lookup, result: Join) -> list[Node]:
    waiting = []
    claims = defaultdict(list)
    for node in nodes:
        found = lookup(node)
        if len(found) == 1:
            claims[found.pop()].append(node)
        elif found:
            result.unmatched[node.name] = AMBIGUOUS
        else:
            waiting.append(node)
    for id_, claimants in claims.items():
        if len(claimants) == 1:
            result.matched[claimants[0].name] = graph.by_id[id_]
        else:
            result.unmatched.update((node.name, AMBIGUOUS) for node in claimants)
    return waiting


def _index(pairs: Iterable[tuple[str, str]]) -> Callable[[Iterable[str]], set[str]]:
    ids_of = defaultdict(list)
    for key, id_ in pairs:
        ids_of[key].append(id_)
    return lambda keys: {id_ for key in keys for id_ in ids_of.get(key, ())}


def _names(instances: list[Instance]) -> Iterator[tuple[str, str]]:
    return (
        (name, instance.id) for instance in instances for name in (*instance.names, instance.id)
    )


def _exact_names(instances: list[Instance]) -> Lookup:
    find = _index(_names(instances))
    return lambda node: find([node.name]) or find(node.hostnames)


def _loose_names(instances: list[Instance]) -> Lookup:
    """Return a lookup by name that ignores case, and a domain that only one side has.

    Names in two different domains never match.
    """
    lowered = [(name.lower().rstrip("."), id_) for name, id_ in _names(instances)]
    whole = _index(lowered)
    short = _index((name.partition(".")[0], id_) for name, id_ in lowered)

    def lookup(node: Node) -> set[str]:
        names = [name.lower().rstrip(".") for name in (node.name, *node.hostnames)]
        return whole(names) or short(names) | whole(name.partition(".")[0] for name in names)

    return lookup


def _addresses(instances: list[Instance]) -> Lookup:
    find = _index(
        (address, instance.id) for instance in instances for address in instance.addresses
    )
    # A powered-down node's address is a leftover, and may be another instance's by now.
    return lambda node: find(node.addresses if node.running else ())
