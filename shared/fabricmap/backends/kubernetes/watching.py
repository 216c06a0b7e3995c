"""How parameters declare which changes in a cluster matter to them. `serve` follows these."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from fabricmap.backends.kubernetes.api import NODES, Object, Resource
from fabricmap.backends.kubernetes.nodes import labels_of, node_of, region_of
from fabricmap.backends.kubernetes.params import ClusterParams, NodeMetadata, WantedLabels
from fabricmap.inputs.params import Params


@dataclass(frozen=True)
class ClusterWatch:
    """When an object's `view` changes, a source is discovered again or a target published again."""

    cluster: ClusterParams
    view: Callable[[Object], Hashable]  # what matters of an object; None if it does not count
    labels: WantedLabels = field(default_factory=dict)  # that an object must have
    resource: Resource = NODES
    namespace: str = ""
    selector: str = ""  # for the server, where `labels` cannot say it
    rediscover: bool = False  # for a target: the change may be news to its source too


Watches = Iterator[ClusterWatch]


class Watching(Params):
    """A further base for the parameters of a provider or engine, or for a section of them."""

    def watches(self, metadata: NodeMetadata) -> Watches:
        """Its own. Those of nested sections are found without it."""
        yield from ()


def machine_view(node: Object, metadata: NodeMetadata) -> Hashable:
    """All that the join reads of a Node."""
    return node_of(node, metadata), region_of(node, metadata)


def label_view(item: Object, keys: Sequence[str]) -> Hashable:
    return tuple(map(labels_of(item).get, keys))
