"""The base class and data types for a provider that reads cables."""

from fabricmap.graph.cables import (
    Baseline,
    Cable,
    Counts,
    Link,
    Reading,
    Wiring,
    end,
    parse_rate,
    short_name,
)
from fabricmap.graph.fold import Cabling, Switch
from fabricmap.graph.reach import KnownFabric
from fabricmap.limits import MAX_CABLES
from fabricmap.plugin.cables.counters import COUNTERS, Counted, CountingParams, with_counters
from fabricmap.plugin.cables.names import switch_name, usual_spellings
from fabricmap.plugin.cables.provider import CabledParams, CabledProvider, Pattern, device_ids

__all__ = [
    "COUNTERS",
    "MAX_CABLES",
    "Baseline",
    "Cable",
    "CabledParams",
    "CabledProvider",
    "Cabling",
    "Counted",
    "CountingParams",
    "Counts",
    "KnownFabric",
    "Link",
    "Pattern",
    "Reading",
    "Switch",
    "Wiring",
    "device_ids",
    "end",
    "parse_rate",
    "short_name",
    "switch_name",
    "usual_spellings",
    "with_counters",
]
