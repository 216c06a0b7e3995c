"""The public interface for providers and engines, built in or not. See docs/extending.md.

This module exports what every provider or engine needs. The submodules `cables`, `hosts`, `http`,
`kubernetes` and `listings` export what only some need, and are not loaded until they are imported,
which keeps start-up fast. Nothing in this package imports a provider or an engine.
"""

from typing import TYPE_CHECKING

from fabricmap.backends.adapters import load_adapter
from fabricmap.backends.clock import Deadline, timestamp
from fabricmap.backends.context import Context
from fabricmap.backends.paging import pages
from fabricmap.errors import BadInput, FabricmapError, OutOfTime, Permanent, Transient, unknown
from fabricmap.graph import Finding, Graph, Instance
from fabricmap.graph.job_line import JobMap
from fabricmap.graph.join import Join, Node, join
from fabricmap.graph.merge import merge
from fabricmap.graph.model import CableFault, graft
from fabricmap.graph.tiers import real_switches
from fabricmap.inputs.documents import line_of, parse_json, parse_yaml
from fabricmap.inputs.lines import Lines
from fabricmap.inputs.params import Duration, Need, Needs, Params, fault_at
from fabricmap.inputs.patterns import compile_pattern
from fabricmap.inputs.text import Text, read_text
from fabricmap.limits import (
    MAX_INPUT_BYTES,
    MAX_LISTED_NODES,
    MAX_NAME_LENGTH,
    MAX_NODES,
    MAX_TIERS,
)
from fabricmap.plugin.engine import (
    HAND_PLACED,
    NO_JOBS,
    PARTLY_PLACED,
    RELOAD,
    Capacity,
    Change,
    Check,
    Engine,
    EngineParams,
    Grouping,
    JobEffect,
    Output,
    Plan,
    State,
    WaitingNode,
    Workload,
    file_destination,
)
from fabricmap.plugin.provider import Credentials, Provider, ProviderParams, Scope
from fabricmap.plugin.quarantine import Cause, Marks, Quarantine, QuarantineParams

if TYPE_CHECKING:
    from fabricmap.plugin.http import JsonApi
else:

    def __getattr__(name: str) -> object:
        if name != "JsonApi":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from fabricmap.plugin.http import JsonApi  # urllib3 is slow to import, and few need it

        return JsonApi


__all__ = [
    "HAND_PLACED",
    "MAX_INPUT_BYTES",
    "MAX_LISTED_NODES",
    "MAX_NAME_LENGTH",
    "MAX_NODES",
    "MAX_TIERS",
    "NO_JOBS",
    "PARTLY_PLACED",
    "RELOAD",
    "BadInput",
    "CableFault",
    "Capacity",
    "Cause",
    "Change",
    "Check",
    "Context",
    "Credentials",
    "Deadline",
    "Duration",
    "Engine",
    "EngineParams",
    "FabricmapError",
    "Finding",
    "Graph",
    "Grouping",
    "Instance",
    "JobEffect",
    "JobMap",
    "Join",
    "JsonApi",
    "Lines",
    "Marks",
    "Need",
    "Needs",
    "Node",
    "OutOfTime",
    "Output",
    "Params",
    "Permanent",
    "Plan",
    "Provider",
    "ProviderParams",
    "Quarantine",
    "QuarantineParams",
    "Scope",
    "State",
    "Text",
    "Transient",
    "WaitingNode",
    "Workload",
    "compile_pattern",
    "fault_at",
    "file_destination",
    "graft",
    "join",
    "line_of",
    "load_adapter",
    "merge",
    "pages",
    "parse_json",
    "parse_yaml",
    "read_text",
    "real_switches",
    "timestamp",
    "unknown",
]
