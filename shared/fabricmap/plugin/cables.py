"""For a provider that reads cables."""

from fabricmap.graph.cables import Cable, Wiring, parse_rate
from fabricmap.graph.fold import Cabling, Switch
from fabricmap.graph.reach import KnownFabric
from fabricmap.providers.cabled import CabledParams, CabledProvider, Pattern

__all__ = [
    "Cable",
    "CabledParams",
    "CabledProvider",
    "Cabling",
    "KnownFabric",
    "Pattern",
    "Switch",
    "Wiring",
    "parse_rate",
]
