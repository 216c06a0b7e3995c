"""The engine interface. An engine extends `State`, `Output` and `Plan` with what it needs."""

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from fabricmap.backends.context import Context
from fabricmap.errors import BadInput
from fabricmap.graph import Finding, Graph, Instance
from fabricmap.graph.join import Node
from fabricmap.inputs.params import Need, Params


class EngineParams(Params):
    how_to_share: ClassVar[str] = ""  # ends the refusal of two targets with one destination

    def shares_destination(self, other: "EngineParams") -> bool:
        """Whether the two write different parts of it. Each then has the other in its `peers`."""
        return False

    @property
    def has_waiting_nodes(self) -> bool:
        """Return whether nodes can wait for this target, so that the schedule must visit it."""
        return False

    def destination(self) -> str | None:
        """Names what is written, such as `file localhost:/etc/slurm/topology.conf`.

        Two targets may not share one. None: the engine only returns its text.
        """
        return None

    def needs_of_other_engines(self) -> Iterator[tuple[str, Need, str]]:
        """Yield what another engine needs because this target exists, after that engine's name.

        A cloud grants these to the other engine's function, if it deploys one.
        """
        yield from ()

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


# Kinds of change that only bring the others about.
RELOAD = "controller"  # first in a plan where all is written, and only not loaded
CARRIERS = ("file", "key", RELOAD, "HyperNode")
HAND_PLACED = "hand-placed"  # the kind of finding for nodes that only an adopted file places
PARTLY_PLACED = "partly-placed"  # and for nodes that lack a place in one of their topologies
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
    held_back: str = ""  # why a part was left out of a plan that may be applied
    unused: str = ""  # why the scheduler will not act on what is published, and what to do
    findings: tuple[Finding, ...] = ()
    files: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # text before and after
    effect: str = ""  # a sentence on how the scheduler comes to load the changes


class WaitingNode(NamedTuple):
    """A node that waits for its place. Times are Unix seconds."""

    since: float
    until: float
    is_known: bool  # the graph has its place already


def count_changes(changes: Iterable[Change]) -> Counter[str]:
    """By action. A node counts once, and a file or a reconfigure only if nothing else changes."""
    actions: dict[tuple[str, str], str] = {}
    for change in changes:
        key = change.kind, change.name
        actions[key] = (
            change.action if actions.get(key, change.action) == change.action else "change"
        )
    own = [action for (kind, _), action in actions.items() if kind not in CARRIERS]
    return Counter(own or list(actions.values())[:1])


class Workload(NamedTuple):
    """A job or a set of pods. Times are Unix seconds."""

    nodes: tuple[str, ...]
    submitted: float | None = None
    started: float | None = None
    ended: float | None = None
    name: str = ""
    pool: str = ""  # its partition or node selector
    eligible: frozenset[str] | None = None  # the nodes of that pool; None if they are not known
    # Nodes that the scheduler has elsewhere than the map says, with the reason.
    overridden: tuple[tuple[str, str], ...] = ()


class Capacity(NamedTuple):
    """The nodes that a job could use, and those of them that are wholly free now."""

    eligible: frozenset[str]
    free: frozenset[str]
    pool: str = ""  # in words: "partition gpu"


class Check(NamedTuple):
    """One link of the chain from the source to a placed job, for `fabricmap doctor`."""

    link: str  # "access", "loaded", "policy" or "canary"; the pipeline checks the others
    result: Literal["ok", "warn", "fail"]
    message: str
    remedy: str = ""

    @classmethod
    def unknown(cls, link: str, why: str, remedy: str = "") -> "Check":
        return cls(link, "warn", f"not checked: {why}", remedy)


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

    def release_waiting_nodes(self, graph: Graph | None, blocker: str) -> list[WaitingNode]:
        """Ends every step, even one that failed or published nothing, as `blocker` then says.

        For what must not wait for a map, such as releasing a new node. Returns the nodes that wait.
        """
        return []

    def post_status(self, status: str | None) -> None:
        """Leaves this JSON where workload owners can read it; None removes it.

        An engine with such a place takes a parameter that asks for it. Others do nothing.
        """

    def find_workload(self, query: str) -> Workload:
        """Where a job (by id) or pods (by `[NAMESPACE:]SELECTOR`) run."""
        raise BadInput("this engine knows no jobs or pods")

    def list_workloads(self, since: float, pool: str) -> Iterable[Workload]:
        """Those that ran after `since`, in a partition or under a pod selector if one is given."""
        raise BadInput("this engine knows no jobs or pods")

    def read_capacity(self, pool: str) -> Capacity:
        """Of a partition, or of the nodes under a label selector; by default of the usual ones."""
        raise BadInput("this engine knows no free nodes")

    def diagnose(self, output: O, state: S) -> Iterable[Check]:
        """Whether the scheduler has loaded the map and acts on it. Changes nothing."""
        return ()
