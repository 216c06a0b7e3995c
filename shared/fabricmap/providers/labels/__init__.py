"""Topology that a cluster's nodes already carry as labels."""

from fabricmap.providers.labels.presets import (
    CoreWeaveProvider,
    CrusoeProvider,
    DraProvider,
    KubernetesProvider,
)

__all__ = ["CoreWeaveProvider", "CrusoeProvider", "DraProvider", "KubernetesProvider"]
