"""For a provider that reads a Kubernetes cluster, and an engine that writes to one."""

from fabricmap.backends.kubernetes import connect
from fabricmap.backends.kubernetes.api import (
    CONFIG_MAPS,
    EXEC_VERBS,
    NODES,
    POD_EXEC,
    PODS,
    Cluster,
    Forbidden,
    NotServed,
    Object,
    Resource,
    Write,
)
from fabricmap.backends.kubernetes.nodes import (
    HOSTNAME_LABEL,
    annotations_of,
    is_ready,
    labels_of,
    node_of,
    region_of,
)
from fabricmap.backends.kubernetes.params import (
    ClusterParams,
    LabelKey,
    Namespace,
    NodeSelector,
    ObjectName,
    PodSelector,
    has_labels,
    is_namespace,
    selector_text,
)
from fabricmap.engines.base import DOMAINS, SWITCHES
from fabricmap.engines.kubernetes.base import (
    MANAGED_BY,
    ClusterEngineParams,
    WritePlan,
    WritingEngine,
    change_of,
    is_ours,
    merge_patch,
)
from fabricmap.engines.kubernetes.nodes import NodeState, PlaceParams, place, read_nodes
from fabricmap.graph.diff import describe_place
from fabricmap.graph.names import fnv1a, is_label_value, is_object_name, label_value
from fabricmap.providers.accelerator.params import inherit_cluster

__all__ = [
    "CONFIG_MAPS",
    "DOMAINS",
    "EXEC_VERBS",
    "HOSTNAME_LABEL",
    "MANAGED_BY",
    "NODES",
    "PODS",
    "POD_EXEC",
    "SWITCHES",
    "Cluster",
    "ClusterEngineParams",
    "ClusterParams",
    "Forbidden",
    "LabelKey",
    "Namespace",
    "NodeSelector",
    "NodeState",
    "NotServed",
    "Object",
    "ObjectName",
    "PlaceParams",
    "PodSelector",
    "Resource",
    "Write",
    "WritePlan",
    "WritingEngine",
    "annotations_of",
    "change_of",
    "connect",
    "describe_place",
    "fnv1a",
    "has_labels",
    "inherit_cluster",
    "is_label_value",
    "is_namespace",
    "is_object_name",
    "is_ours",
    "is_ready",
    "label_value",
    "labels_of",
    "merge_patch",
    "node_of",
    "place",
    "read_nodes",
    "region_of",
    "selector_text",
]
