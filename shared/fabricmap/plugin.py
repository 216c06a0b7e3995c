"""What a provider or an engine in another package may import. See docs/extending.md."""

from fabricmap.backends.context import Context
from fabricmap.backends.http import JsonApi
from fabricmap.backends.paging import pages
from fabricmap.engines.base import (
    Change,
    Engine,
    EngineParams,
    Grouping,
    Output,
    Plan,
    State,
    Workload,
)
from fabricmap.errors import BadInput, FabricmapError, Permanent, Transient
from fabricmap.graph import Finding, Graph, Instance
from fabricmap.graph.join import Node, join
from fabricmap.inputs.params import Need, Needs, Params
from fabricmap.inputs.text import Text, read_text
from fabricmap.providers.base import Credentials, Provider, ProviderParams, Scope

__all__ = [
    "BadInput",
    "Change",
    "Context",
    "Credentials",
    "Engine",
    "EngineParams",
    "FabricmapError",
    "Finding",
    "Graph",
    "Grouping",
    "Instance",
    "JsonApi",
    "Need",
    "Needs",
    "Node",
    "Output",
    "Params",
    "Permanent",
    "Plan",
    "Provider",
    "ProviderParams",
    "Scope",
    "State",
    "Text",
    "Transient",
    "Workload",
    "join",
    "pages",
    "read_text",
]
