"""Signs in to a Kubernetes cluster, and calls its API."""

from typing import TYPE_CHECKING

from fabricmap.backends.adapters import load_adapter
from fabricmap.backends.kubernetes.api import Cluster
from fabricmap.backends.kubernetes.params import ClusterParams

if TYPE_CHECKING:  # avoids an import cycle
    from fabricmap.backends.context import Context


def connect(params: ClusterParams, context: "Context") -> Cluster:
    """Sign in to a cluster. Every later call, with its retries, keeps to `context.deadline`."""
    adapter = load_adapter(f"{__name__}.client", "k8s")
    cluster: Cluster = adapter.KubernetesCluster(params, context.deadline)
    return cluster
