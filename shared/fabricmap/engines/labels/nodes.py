"""Reads a cluster's nodes, and finds each one's instance."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from fabricmap.backends.cluster.api import NODES, Cluster
from fabricmap.backends.cluster.nodes import labels_of, node_of
from fabricmap.backends.context import Context
from fabricmap.engines.base import State
from fabricmap.engines.labels.keys import Labels
from fabricmap.graph import Graph, Instance
from fabricmap.graph.join import Node, join

NO_TOPOLOGY = "the source knows no switch or accelerator domain for its instance"
NO_SUCH_NODE = "the request names it, but no such node is selected"


class ClusterNode(NamedTuple):
    node: Node
    uid: str
    labels: Labels  # only those that the engine asked for


@dataclass(frozen=True, kw_only=True)
class NodeState(State):
    selected: Mapping[str, ClusterNode] = field(default_factory=dict)  # by name

    def labels(self, name: str) -> Labels:
        return self.selected[name].labels if name in self.selected else {}

    def is_running(self, name: str) -> bool:
        return name in self.selected and self.selected[name].node.running


def read_nodes(
    cluster: Cluster, context: Context, selector: str, wanted: Callable[[str], object]
) -> dict[str, ClusterNode]:
    """Keeps little of each node, since a large cluster's list outgrows a function's memory."""
    nodes = {}
    for page in cluster.pages(NODES, selector=selector):
        for item in page:
            node = node_of(item, context.node_metadata)
            labels = {key: value for key, value in labels_of(item).items() if wanted(key)}
            nodes[node.name] = ClusterNode(node, item["metadata"]["uid"], labels)
    return nodes


class Placement(NamedTuple):
    placed: dict[str, Instance]
    unplaced: dict[str, str]


def place(graph: Graph, state: NodeState) -> Placement:
    """A node that a request's `nodes` leaves out is neither placed nor unplaced."""
    joined = join(graph, state.nodes)
    placed, unplaced = {}, joined.unmatched
    for name, instance in joined.matched.items():
        if instance.path or instance.domain:
            placed[name] = instance
        else:
            unplaced[name] = NO_TOPOLOGY
    if graph.requested:
        names = set(graph.requested.values())
        placed = {name: instance for name, instance in placed.items() if name in names}
        unplaced = {name: unplaced.get(name, NO_SUCH_NODE) for name in names - placed.keys()}
    return Placement(placed, unplaced)
