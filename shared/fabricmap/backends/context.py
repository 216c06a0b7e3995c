"""What the pipeline lends to a provider or an engine for one step."""

from dataclasses import dataclass, field

from fabricmap.backends.clock import Deadline
from fabricmap.backends.kubernetes.params import NodeMetadata


@dataclass(frozen=True)
class Context:
    deadline: Deadline = field(default_factory=lambda: Deadline(600))
    node_metadata: NodeMetadata = field(default_factory=NodeMetadata)
    store_url: str = ""  # for adapters that pass files through the bucket
    name: str = ""  # of the source or target
