"""How parameters declare which changes in a cluster matter to them. `serve` follows these."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from fabricmap.backends.kubernetes.api import NODES, Object, Resource
from fabricmap.backends.kubernetes.nodes import labels_of, node_of, region_of
from fabricmap.backends.kubernetes.params import ClusterParams, NodeMetadata, WantedLabels
from fabricmap.inputs.params import Params


@dataclass(frozen=True)
class ClusterWatch:
    """Objects to watch.

    When an object's `view` changes, the source is discovered again or the target is published
    again.
    """

    cluster: ClusterParams
    # Returns the part of an object that matters, or None to ignore the object.
    view: Callable[[Object], Hashable]
    labels: WantedLabels = field(default_factory=dict)  # the labels that an object must have
    resource: Resource = NODES
    namespace: str = ""
    selector: str = ""  # a server-side selector, for what `labels` cannot express
    rediscover: bool = False  # for a target: also discover its source again


Watches = Iterator[ClusterWatch]


class Watching(Params):
    """A mixin for parameters, or a section of them, that depend on objects in a cluster."""

    def watches(self, metadata: NodeMetadata) -> Watches:
        """Yield this model's own watches. Those of nested sections are collected separately."""
        yield from ()


def machine_view(node: Object, metadata: NodeMetadata) -> Hashable:
    """Return all that the join reads of a Node, so that a watch ignores other changes."""
    return node_of(node, metadata), region_of(node, metadata)


def label_view(item: Object, keys: Sequence[str]) -> Hashable:
    return tuple(map(labels_of(item).get, keys))
