"""Signing in to a Kubernetes cluster, and calling it."""

from typing import TYPE_CHECKING

from fabricmap.backends.adapters import load_adapter
from fabricmap.backends.kubernetes.api import Cluster
from fabricmap.backends.kubernetes.params import ClusterParams

if TYPE_CHECKING:  # the context itself imports this package
    from fabricmap.backends.context import Context


def connect(params: ClusterParams, context: "Context") -> Cluster:
    """Signs in. Every later call, with its retries, fits `context.deadline`."""
    adapter = load_adapter(f"{__name__}.client", "k8s")
    cluster: Cluster = adapter.KubernetesCluster(params, context.deadline)
    return cluster
