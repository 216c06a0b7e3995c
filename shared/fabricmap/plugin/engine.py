"""The base class of every engine, and the values that its methods exchange.

An engine subclasses `State`, `Output` and `Plan` to add the fields that it needs.
"""

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from fabricmap.backends.context import Context
from fabricmap.errors import BadInput
from fabricmap.graph import Finding, Graph, Instance
from fabricmap.graph.hostlist import abbreviate
from fabricmap.graph.join import Node
from fabricmap.graph.model import CableFault
from fabricmap.inputs.params import Params
from fabricmap.plugin.quarantine import Quarantine, QuarantineParams


class EngineParams(Params):
    """The base of an engine's parameters.

    Attributes:
        how_to_share: Advice that ends the error when two targets have the same destination.
    """

    how_to_share: ClassVar[str] = ""

    def shares_destination(self, other: "EngineParams") -> bool:
        """Return whether this target and `other` write separate parts of one destination.

        If they do, both are allowed, and each finds the other in its `context.peers`.
        """
        return False

    @property
    def has_waiting_nodes(self) -> bool:
        """Return whether nodes can wait for this target, so that the schedule must visit it."""
        return False

    @property
    def tells_jobs(self) -> bool:
        """Return whether `Engine.tell_jobs` is to be called after each publication."""
        return False

    @property
    def quarantine_params(self) -> QuarantineParams | None:
        """Return the target's `quarantine` parameter, or None if it is to take no node."""
        return None

    def destination(self) -> str | None:
        """Name what the target writes, such as `file localhost:/etc/slurm/topology.conf`.

        Two targets may not have the same destination. Return None if the engine writes nothing and
        only returns its text.
        """
        return None

    def check_beside(self, others: Sequence["EngineParams"]) -> None:
        """Raise ValueError if this target cannot work with the configuration's other targets."""

    def rival_destination(self) -> str | None:
        """Name a destination that overrides this one or is overridden by it.

        No other target may write there, because the scheduler would read only one of the two.
        """
        return None


def file_destination(path: str, host: str = "localhost") -> str:
    """Name a file as a destination, giving the same name however its folder is spelt.

    A symbolic link in the last position is not followed, because a write replaces the link.
    """
    folder = (os.path.realpath if host == "localhost" else os.path.normpath)(Path(path).parent)
    return f"file {host}:{Path(folder, Path(path).name)}"


@dataclass(frozen=True, kw_only=True)
class State:
    """What a scheduler has now. A state with only defaults means that there is no scheduler.

    The engine's `observe` sets `nodes`. fabricmap sets the other fields afterwards.

    Attributes:
        nodes: The scheduler's nodes, or None if it has no list of them.
        owned: The `owned` of the last plan that was applied.
        held: The names of the nodes that must keep the place that they have now.
        forced: Whether the operator gave `--force`.
    """

    nodes: tuple[Node, ...] | None = None
    owned: Mapping[str, Any] = field(default_factory=dict)
    held: frozenset[str] = frozenset()
    forced: bool = False


@dataclass(frozen=True, kw_only=True)
class Output:
    """The topology that a scheduler should have, as `Engine.render` returns it.

    Attributes:
        text: What `fabricmap render` prints, and what the API returns if nothing is written.
        placed: The instance of each node that has a place, by node name.
        unplaced: Why each other node has no place, as a clause that can follow "because".
        findings: Further problems. The graph's findings and the unplaced nodes are reported
            already.
        pools: The nodes of each partition. If they are given, the posted status also has the map
            from which a job is told its span.
    """

    text: str
    placed: Mapping[str, Instance] = field(default_factory=dict)
    unplaced: Mapping[str, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    pools: Mapping[str, frozenset[str]] | None = None


class Change(NamedTuple):
    """One line of a plan. Changes that differ only in `name` are shown as one line.

    Attributes:
        kind: The kind of thing that changes, such as "node", "file" or "ConfigMap".
        before: The old value in a few words, such as "leaf1 < spine1".
        after: The new value, in the same form.
    """

    action: Literal["add", "change", "remove"]
    kind: str
    name: str
    before: str = ""
    after: str = ""


# The kind of change that reloads the scheduler. It comes first in a plan when everything has
# been written already, and only the reload remains.
RELOAD = "controller"
# Changes of these kinds only deliver other changes, as a file does for the nodes that it lists.
CARRIERS = ("file", "key", RELOAD, "HyperNode")
# The kind of finding for nodes whose place comes only from an adopted file.
HAND_PLACED = "hand-placed"
# The kind of finding for nodes that have no place in one of their topologies.
PARTLY_PLACED = "partly-placed"
# The kind of finding for running nodes that can run no job. It makes the target `incomplete`.
NO_JOBS = "no-jobs"
# The keys of `Plan.groupings` for an engine that publishes labels.
SWITCHES, DOMAINS = "switches", "accelerator domains"


class Grouping(NamedTuple):
    """Each running node's leaf switch or domain in one topology, before and after a plan.

    The guard compares the two to detect nodes that lose their place, and groups that collapse.

    Attributes:
        before: The group of each node that has one now.
        after: The group of every node that the topology applies to, or "" if it will have none.
        turns_flat: Whether the plan leaves the scheduler with no topology of this kind.
    """

    before: Mapping[str, str]
    after: Mapping[str, str]
    turns_flat: bool = False


class JobEffect(NamedTuple):
    """How a plan changes the jobs that a scheduler accepts in one pool of nodes.

    Attributes:
        pool: The pool in words, such as "partition h100".
        largest_before: How many nodes one job can have now.
        largest_after: How many it could have with the plan.
        stranded: The nodes that can run jobs now, and could run none.
        freed: The nodes that can run no job now, and could run jobs.
        refused_size: The smallest job below `largest_after` that would newly be refused, or 0.
        moved: The nodes for which the source has another place, or none. The guard allows a small
            loss only if these explain it.
        hazard: How a job could newly make the scheduler itself fail, or "".
    """

    pool: str
    largest_before: int
    largest_after: int
    stranded: frozenset[str] = frozenset()
    freed: frozenset[str] = frozenset()
    refused_size: int = 0
    moved: frozenset[str] = frozenset()
    hazard: str = ""

    @property
    def shrinkage(self) -> int:
        return max(0, self.largest_before - self.largest_after)

    @property
    def is_loss(self) -> bool:
        return bool(self.stranded or self.shrinkage or self.refused_size or self.hazard)

    def describe(self) -> str:
        """Return a line such as "partition h100: 32 nodes could run no job; ..."."""

        def nodes(count: int) -> str:
            return f"{count:,} node{'s' * (count != 1)}"

        parts = []
        if self.stranded:
            parts.append(f"{nodes(len(self.stranded))} could run no job")
        if self.freed:
            parts.append(f"{nodes(len(self.freed))} that can run no job now could run jobs")
        if self.largest_after != self.largest_before:
            parts.append(
                f"the largest job would {'fall' if self.shrinkage else 'rise'} from "
                f"{nodes(self.largest_before)} to {self.largest_after:,}"
            )
        if self.refused_size:
            parts.append(f"a job of {nodes(self.refused_size)} would be refused")
        if self.stranded:
            parts.append(f"the nodes that could run none are {abbreviate(self.stranded)}")
        if self.hazard:
            parts.append(self.hazard)
        return f"{self.pool}: {'; '.join(parts)}"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The changes that would bring a scheduler in line with an `Output`.

    Attributes:
        changes: What would change. A plan without changes is not applied.
        losing: The running nodes that would lose their leaf switch or their domain.
        groupings: A `Grouping` for each topology. If there are any, the guard uses them in place of
            `losing`.
        jobs: A `JobEffect` for each pool that would accept other jobs than now, or None if the
            engine cannot tell. The guard holds the losses among them.
        owned: JSON that names what fabricmap owns once this plan has begun. It is stored before
            `apply` runs, so it must still name what the plan removes.
        hold: Why the plan must not be applied, and what the operator should do.
        held_back: Why a part was left out of a plan that can otherwise be applied.
        unused: Why the scheduler will not act on what is published, and what the operator should
            do.
        findings: Problems that were found while planning.
        files: The text of each changed file before and after, by its path.
        effect: A sentence that says how the scheduler will load the changes.
        is_repair: Whether the plan only puts back what the scheduler needs in order to start.
            `apply` carries such a plan out even when the discovery fails.
    """

    changes: tuple[Change, ...] = ()
    losing: frozenset[str] = frozenset()
    groupings: Mapping[str, Grouping] = field(default_factory=dict)
    jobs: tuple[JobEffect, ...] | None = None
    owned: Mapping[str, Any] = field(default_factory=dict)
    hold: str = ""
    held_back: str = ""
    unused: str = ""
    findings: tuple[Finding, ...] = ()
    files: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    effect: str = ""
    is_repair: bool = False


class WaitingNode(NamedTuple):
    """A new node that is kept free of jobs until it has its place.

    Attributes:
        since: When the node began to wait, in Unix seconds.
        until: When the node is released even without a place, in Unix seconds.
        is_known: Whether the node's place, or that it has none, is known without a new discovery.
        is_ready: Whether the node has all that it will get, so that it can be released at once.
    """

    name: str
    since: float
    until: float
    is_known: bool
    is_ready: bool


def count_changes(changes: Iterable[Change]) -> Counter[str]:
    """Count changes by action, with each node or object counted once.

    A change of a kind in `CARRIERS`, such as a file, counts only if nothing else changes.
    """
    actions: dict[tuple[str, str], str] = {}
    for change in changes:
        key = change.kind, change.name
        actions[key] = (
            change.action if actions.get(key, change.action) == change.action else "change"
        )
    own = [action for (kind, _), action in actions.items() if kind not in CARRIERS]
    return Counter(own or list(actions.values())[:1])


class Workload(NamedTuple):
    """A job, or a set of pods that work together. Times are Unix seconds.

    Attributes:
        pool: The workload's partition or node selector.
        eligible: The nodes of that pool, or None if they are not known.
        overridden: Each node that the scheduler places differently from the graph, with the reason.
        series: The name that all runs of the same job share, or "" if it is not known.
        gpus: How many GPUs it had in all, or None if that is not known.
        run_time: How many seconds it ran, if its start and end do not tell that.
        outcome: "completed", or "cut short" if it failed, was cancelled or ran into its time
            limit. It is "" while it runs, and if that is not known.
        waiting: How many of its pods have no node yet. Its span is not known until that is 0.
    """

    nodes: tuple[str, ...]
    submitted: float | None = None
    started: float | None = None
    ended: float | None = None
    name: str = ""
    pool: str = ""
    eligible: frozenset[str] | None = None
    overridden: tuple[tuple[str, str], ...] = ()
    series: str = ""
    gpus: int | None = None
    run_time: float | None = None
    outcome: Literal["", "completed", "cut short"] = ""
    waiting: int = 0


class Capacity(NamedTuple):
    """The nodes that a job could use.

    Attributes:
        eligible: All nodes of the pool.
        free: The eligible nodes that are wholly free now.
        pool: The pool in words, such as "partition gpu".
    """

    eligible: frozenset[str]
    free: frozenset[str]
    pool: str = ""


class Check(NamedTuple):
    """The result of checking one step between the source and a placed job, for `fabricmap doctor`.

    Attributes:
        link: The step. An engine checks "access", "loaded", "policy", "jobs" and "canary", and
            fabricmap checks the others.
        remedy: What the operator should do if the result is not "ok".
    """

    link: str
    result: Literal["ok", "warn", "fail"]
    message: str
    remedy: str = ""

    @classmethod
    def unknown(cls, link: str, why: str, remedy: str = "") -> "Check":
        """Return a warning that the step could not be checked."""
        return cls(link, "warn", f"not checked: {why}", remedy)


P = TypeVar("P", bound=EngineParams)
S = TypeVar("S", bound=State)
O = TypeVar("O", bound=Output)  # noqa: E741
L = TypeVar("L", bound=Plan)


class Engine(ABC, Generic[P, S, O, L]):
    """The base class of an engine, which publishes the graph to one kind of scheduler.

    The engine's module must import with no SDK installed, and its constructor must contact nothing.
    fabricmap handles dry runs and the guard. After `apply` it observes again, and expects an empty
    plan.

    Attributes:
        Params: The model of the engine's parameters.
        State: The class that `observe` returns.
        workloads: Whether `find_workload` takes a job's id or a pod selector. None means neither.
    """

    Params: ClassVar[type[EngineParams]] = EngineParams
    State: ClassVar[type[State]] = State
    workloads: ClassVar[Literal["job", "pods"] | None] = None

    def __init__(self, params: P, context: Context) -> None:
        self.params = params
        self.context = context

    @abstractmethod
    def observe(self, owned: Mapping[str, Any]) -> S:
        """Read the scheduler's nodes and the topology that it has loaded.

        `owned` is the `Plan.owned` of the last plan that was applied.
        """

    @abstractmethod
    def render(self, graph: Graph, state: S) -> O:
        """Return the topology that the scheduler should have, with no side effects.

        Keep the names and sizes that are in use, and the places of the nodes in `state.held`.
        """

    @abstractmethod
    def plan(self, output: O, state: S) -> L:
        """Return the changes that lead from `state` to `output`, with no side effects."""

    @abstractmethod
    def withdraw(self, state: S) -> L:
        """Return the plan that removes exactly what fabricmap owns, with no side effects.

        Once that plan has been applied, this method must return an empty one.
        """

    @abstractmethod
    def apply(self, plan: L) -> None:
        """Carry out a plan. Call `context.deadline.before_write()` before each write."""

    def observe_for_withdrawal(self, owned: Mapping[str, Any]) -> S:
        """Read the state for `withdraw`. Override it to read more, such as who uses the output."""
        return self.observe(owned)

    def find_waiting_nodes(self, graph: Graph | None) -> list[WaitingNode]:
        """List the new nodes that take no jobs until they have their place.

        If `params.has_waiting_nodes` is true, this is called at the end of every publication, even
        one that failed or was skipped, so that no node waits for ever.
        """
        return []

    def release_nodes(self, names: Collection[str], graph: Graph | None, blocker: str) -> None:
        """Let some of the nodes that `find_waiting_nodes` has just listed take jobs.

        `blocker` says why nothing was published, and is otherwise empty.
        """

    def quarantine(self) -> Quarantine | None:
        """Return the means to keep new jobs off nodes, or None if this engine has none."""
        return None

    def locate(self, graph: Graph, output: O) -> Mapping[str, Instance] | None:
        """Return each node's place as the scheduler has it, under the scheduler's own names.

        Reports and the page show these places. Include the nodes that keep a place which the graph
        did not give them. The default, None, stands for `output.placed` under the source's names.
        """
        return None

    def tell_jobs(
        self, places: Mapping[str, Instance], faults: Sequence[CableFault], *, is_stale: bool
    ) -> None:
        """Tell the owners of running jobs their span, in the words of `JobMap.line`.

        If `params.tells_jobs` is true, this is called after each publication. Its failure is only
        logged.
        """

    def post_status(self, status: str | None) -> None:
        """Write the target's status, as JSON, where workload owners can read it. None removes it.

        An engine that has such a place offers a parameter that turns this on. The default does
        nothing.
        """

    def find_workload(self, query: str) -> Workload:
        """Find the nodes of a job, given its id, or of pods, given `[NAMESPACE:]SELECTOR`."""
        raise BadInput("this engine cannot look up jobs or pods")

    def list_workloads(self, since: float, pool: str) -> Iterable[Workload]:
        """List the workloads that ran after `since`.

        If `pool` is not empty, it limits them to one partition or pod selector.
        """
        raise BadInput("this engine cannot look up jobs or pods")

    def read_capacity(self, pool: str) -> Capacity:
        """Read which nodes of a partition or label selector are free.

        An empty `pool` stands for the nodes that jobs use by default.
        """
        raise BadInput("this engine cannot tell which nodes are free")

    def diagnose(self, output: O, state: S) -> Iterable[Check]:
        """Check that the scheduler has loaded the topology and acts on it, changing nothing."""
        return ()
