"""For a provider that reads cables."""

from fabricmap.graph.fold import Cabling, Switch
from fabricmap.graph.reach import KnownFabric
from fabricmap.providers.cabled import CabledParams

__all__ = ["CabledParams", "Cabling", "KnownFabric", "Switch"]
