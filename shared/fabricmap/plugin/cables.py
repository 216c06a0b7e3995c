"""For a provider that reads cables."""

from fabricmap.graph.cables import Cable, Wiring
from fabricmap.graph.fold import Cabling, Switch
from fabricmap.graph.reach import KnownFabric
from fabricmap.providers.cabled import CabledParams, CabledProvider

__all__ = ["Cable", "CabledParams", "CabledProvider", "Cabling", "KnownFabric", "Switch", "Wiring"]
