"""The base class and data types for a provider that reads cables."""

from fabricmap.graph.cables import Cable, Wiring, parse_rate
from fabricmap.graph.fold import Cabling, Switch
from fabricmap.graph.reach import KnownFabric
from fabricmap.limits import MAX_CABLES
from fabricmap.plugin.cables.provider import CabledParams, CabledProvider, Pattern, device_ids

__all__ = [
    "MAX_CABLES",
    "Cable",
    "CabledParams",
    "CabledProvider",
    "Cabling",
    "KnownFabric",
    "Pattern",
    "Switch",
    "Wiring",
    "device_ids",
    "parse_rate",
]
