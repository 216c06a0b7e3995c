"""Reads a cluster's Nodes and matches them to the graph's instances."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from pydantic import Field

from fabricmap.backends.context import Context
from fabricmap.backends.kubernetes.api import NODES, Cluster, Object
from fabricmap.backends.kubernetes.nodes import labels_of, node_of
from fabricmap.backends.kubernetes.params import LabelKey, NodeMetadata
from fabricmap.backends.kubernetes.watching import ClusterWatch, Watches, label_view
from fabricmap.graph import Graph, Instance
from fabricmap.graph.join import Node, join
from fabricmap.inputs.params import Needs
from fabricmap.plugin.engine import State
from fabricmap.plugin.kubernetes.engine import ClusterEngineParams

Labels = Mapping[str, str]


class PlaceParams(ClusterEngineParams):
    accelerator_domain_source_label: LabelKey | None = Field(
        None,
        description="A node label that another tool writes, such as "
        "`nvidia.com/gpu.clique`. Where a node has it, it replaces the source's "
        "accelerator domain and sub-domain.",
    )

    def own_domain(self, labels: Labels) -> str:
        """Return the domain in a node's `acceleratorDomainSourceLabel`, or "" if it has none."""
        return labels.get(self.accelerator_domain_source_label or "", "")

    def watched_labels(self) -> list[str]:
        """Return the node labels that other tools write and that affect what is published."""
        return list(filter(None, [self.accelerator_domain_source_label]))

    def watches(self, metadata: NodeMetadata) -> Watches:
        yield from super().watches(metadata)
        if keys := self.watched_labels():
            yield ClusterWatch(self.cluster, partial(label_view, keys=keys), self.node_selector)

    def needs(self) -> Needs:
        yield from super().needs()
        yield from NODES.needs("list")


NO_TOPOLOGY = "the source knows no switch or accelerator domain for its instance"
NO_SUCH_NODE = (
    "the request names it, but the cluster has no such node that matches this "
    "target's `nodeSelector`"
)


class ClusterNode(NamedTuple):
    """The part of a Node object that an engine keeps in memory.

    Attributes:
        labels: The labels that the engine asked `read_nodes` for.
        extra: What the engine's `extra` function returned for the Node.
    """

    node: Node
    uid: str
    labels: Labels
    extra: Any = None


@dataclass(frozen=True, kw_only=True)
class NodeState(State):
    """The state of an engine that reads Nodes.

    Attributes:
        selected: The Nodes that match the target's `nodeSelector`, by name.
    """

    selected: Mapping[str, ClusterNode] = field(default_factory=dict)

    def labels(self, name: str) -> Labels:
        return self.selected[name].labels if name in self.selected else {}

    def is_running(self, name: str) -> bool:
        return name in self.selected and self.selected[name].node.running


def read_nodes(
    cluster: Cluster,
    context: Context,
    selector: str,
    wanted: Callable[[str], object],
    extra: Callable[[Object], Any] = lambda _: None,
) -> dict[str, ClusterNode]:
    """Read the Nodes that match `selector`, and return them by name.

    Only the labels that `wanted` accepts and the result of `extra` are kept, because a large
    cluster's whole Nodes would not fit in a function's memory.
    """
    nodes = {}
    for page in cluster.pages(NODES, selector=selector):
        for item in page:
            node = node_of(item, context.node_metadata)
            labels = {key: value for key, value in labels_of(item).items() if wanted(key)}
            nodes[node.name] = ClusterNode(node, item["metadata"]["uid"], labels, extra(item))
    return nodes


class Placement(NamedTuple):
    """The instance of each node that has a place, and the reason for each that has none."""

    placed: dict[str, Instance]
    unplaced: dict[str, str]


def place(graph: Graph, state: NodeState) -> Placement:
    """Match the cluster's nodes to the graph's instances.

    If a request names its nodes, any other node is neither placed nor unplaced.
    """
    joined = join(graph, state.nodes)
    placed, unplaced = {}, joined.unmatched
    for name, instance in joined.matched.items():
        if instance.path or instance.domain:
            placed[name] = instance
        else:
            unplaced[name] = graph.why_unplaced(instance, NO_TOPOLOGY)
    if graph.requested:
        names = set(graph.requested.values())
        placed = {name: instance for name, instance in placed.items() if name in names}
        unplaced = {name: unplaced.get(name, NO_SUCH_NODE) for name in names - placed.keys()}
    return Placement(placed, unplaced)
