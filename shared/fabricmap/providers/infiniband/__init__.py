"""InfiniBand fabrics, from `ibnetdiscover`."""

from fabricmap.providers.infiniband.provider import InfinibandKubernetesProvider, InfinibandProvider

__all__ = ["InfinibandKubernetesProvider", "InfinibandProvider"]
