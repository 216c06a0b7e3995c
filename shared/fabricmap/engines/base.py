"""The engine interface. An engine extends `State`, `Output` and `Plan` with what it needs."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from fabricmap.backends.context import Context
from fabricmap.errors import BadInput
from fabricmap.graph import Finding, Graph, Instance
from fabricmap.graph.join import Node
from fabricmap.inputs.params import Params


class EngineParams(Params):
    def destination(self) -> str | None:
        """Names what is written, such as `file localhost:/etc/slurm/topology.conf`.

        Two targets may not share one. None: the engine only returns its text.
        """
        return None

    def rival_destination(self) -> str | None:
        """Another destination that hides this one or is hidden by it, so no target may have it."""
        return None


def file_destination(path: str, host: str = "localhost") -> str:
    """The same however the folder is spelt. A link at the end is replaced, not followed."""
    folder = (os.path.realpath if host == "localhost" else os.path.normpath)(Path(path).parent)
    return f"file {host}:{Path(folder, Path(path).name)}"


@dataclass(frozen=True, kw_only=True)
class State:
    """What a scheduler has now. With every field at its default: there is no scheduler."""

    nodes: tuple[Node, ...] | None = None
    # Those below are set by the pipeline, after `observe`.
    owned: Mapping[str, Any] = field(default_factory=dict)  # the last plan's
    held: frozenset[str] = frozenset()  # nodes that must keep the place they have now
    forced: bool = False  # the operator gave `--force`


@dataclass(frozen=True, kw_only=True)
class Output:
    text: str  # what `render` prints, and the API returns where nothing is written
    placed: Mapping[str, Instance] = field(default_factory=dict)  # by node name
    unplaced: Mapping[str, str] = field(default_factory=dict)  # node -> "... because <reason>"
    findings: tuple[Finding, ...] = ()  # other than the graph's own and the unplaced nodes


class Change(NamedTuple):
    """One line of a plan. Changes that differ only by name are shown as one."""

    action: Literal["add", "change", "remove"]
    kind: str  # "node", "file", "ConfigMap", ...
    name: str
    before: str = ""  # short, in words: "leaf1 < spine1"
    after: str = ""


SWITCHES, DOMAINS = "switches", "accelerator domains"  # the topologies of a set of labels


class Grouping(NamedTuple):
    """Each running node's leaf or domain in one topology, for the guard to weigh."""

    before: Mapping[str, str]  # only the nodes that have one
    after: Mapping[str, str]  # every node that the topology is for; "" if it has none
    turns_flat: bool = False  # the scheduler would have no such topology left


@dataclass(frozen=True, kw_only=True)
class Plan:
    changes: tuple[Change, ...] = ()  # none: there is nothing to apply
    losing: frozenset[str] = frozenset()  # running nodes that lose their leaf or their domain
    groupings: Mapping[str, Grouping] = field(default_factory=dict)  # by topology; beats `losing`
    # What is ours once this plan has begun, as JSON. It is stored before `apply`, so it must
    # still name what the plan removes.
    owned: Mapping[str, Any] = field(default_factory=dict)
    hold: str = ""  # why the plan must not be applied, and what to do
    unused: str = ""  # why the scheduler will not act on what is published, and what to do
    findings: tuple[Finding, ...] = ()


class Workload(NamedTuple):
    """A job or a set of pods. Times are Unix seconds."""

    nodes: tuple[str, ...]
    submitted: float | None = None
    started: float | None = None
    ended: float | None = None


P = TypeVar("P", bound=EngineParams)
S = TypeVar("S", bound=State)
O = TypeVar("O", bound=Output)  # noqa: E741
L = TypeVar("L", bound=Plan)


class Engine(ABC, Generic[P, S, O, L]):
    """Its module must import with no SDK installed, and making one must reach nothing.

    Dry run, the guard and verifying (observing again to an empty plan) are the pipeline's.
    """

    Params: ClassVar[type[EngineParams]] = EngineParams
    State: ClassVar[type[State]] = State
    workloads: ClassVar[Literal["job", "pods"] | None] = None  # what `find_workload` takes

    def __init__(self, params: P, context: Context) -> None:
        self.params = params
        self.context = context

    @abstractmethod
    def observe(self, owned: Mapping[str, Any]) -> S:
        """Reads the scheduler's nodes and what it has loaded. `owned` is the last plan's."""

    @abstractmethod
    def render(self, graph: Graph, state: S) -> O:
        """Pure. Keeps the names and sizes in use, and the places of `state.held`."""

    @abstractmethod
    def plan(self, output: O, state: S) -> L:
        """Pure."""

    @abstractmethod
    def withdraw(self, state: S) -> L:
        """Pure: the plan that takes away exactly what is ours. Empty once it is applied."""

    @abstractmethod
    def apply(self, plan: L) -> None:
        """Calls `context.deadline.before_write()` before each write."""

    def observe_for_withdrawal(self, owned: Mapping[str, Any]) -> S:
        """The state for `withdraw`. An engine may read more here, such as who needs its output."""
        return self.observe(owned)

    def post_status(self, status: str | None) -> None:
        """Leaves this JSON where workload owners can read it; None removes it.

        An engine with such a place takes a parameter that asks for it. Others do nothing.
        """

    def find_workload(self, query: str) -> Workload:
        """Where a job (by id) or pods (by `[NAMESPACE:]SELECTOR`) run."""
        raise BadInput("this engine knows no jobs or pods")
