"""The deadline and the settings that a provider or an engine is given for one step."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fabricmap.backends.clock import Deadline
from fabricmap.backends.kubernetes.params import NodeMetadata


@dataclass(frozen=True)
class Context:
    deadline: Deadline = field(default_factory=lambda: Deadline(600))
    node_metadata: NodeMetadata = field(default_factory=NodeMetadata)
    store_url: str = ""  # for adapters that pass files through the bucket
    name: str = ""  # of the source or target
    # The parameters of the other targets that share a target's destination, by their names.
    peers: Mapping[str, Any] = field(default_factory=dict)
    keeps_cables: bool = False  # if false, a cabled provider need not read the ports
    # Reads the `Wiring.adapter_names` that a source's earlier discoveries gave.
    known_adapters: Callable[[], Mapping[str, str]] = dict
