"""The canonical graph: a flat, sorted list of instances, each with its path to a root."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, zip_longest
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from fabricmap.errors import BadInput
from fabricmap.graph.hostlist import abbreviate
from fabricmap.limits import MAX_NODES, MAX_TIERS

if TYPE_CHECKING:
    from fabricmap.graph.cables import CableMap

PARTIAL = "partial"  # the kind of finding which says that the graph lists only some instances
# What it means for jobs when a discovery misses a host, or learns less about it than before.
KEEPS_PLACE = (
    "A host that had a place keeps it for the grace period, so jobs are placed as before until then"
)

HELD_BACK = "a rollback holds back its place until `fabricmap rollback --release`"


class Instance(NamedTuple):
    """One machine. A text field that is not known is the empty string.

    Attributes:
        path: The ids of the switches above the machine, closest first.
        domain: Its accelerator (NVLink) domain.
        names: The names that a scheduler may know it by, best first.
        labels: Pairs of a key and a value, sorted by key.
    """

    id: str
    region: str = ""
    path: tuple[str, ...] = ()
    domain: str = ""
    subdomain: str = ""
    names: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()


class Finding(NamedTuple):
    """A report of something that was skipped or looks wrong.

    `message` must make sense by itself, because `nodes` is meant only for programs.
    """

    kind: str
    message: str
    nodes: tuple[str, ...] = ()

    @classmethod
    def about(cls, kind: str, problem: str, nodes: Iterable[str], advice: str = "") -> "Finding":
        """Return one finding for many nodes, with a message such as "<problem>: n[1-3]. <advice>".

        The advice says what the problem means for jobs, and what to do about it.
        """
        names = tuple(sorted(nodes))
        message = f"{problem}: {abbreviate(names)}"
        return cls(kind, f"{message}. {advice}" if advice else message, names)

    @property
    def without_advice(self) -> str:
        """Return the message up to the end of its nodes, for an error that has its own advice."""
        problem, _ = self._problem_and_advice()
        return f"{problem}: {abbreviate(self.nodes)}" if problem else self.message

    def only_about(self, nodes: Iterable[str]) -> "Finding":
        """Return a finding that `about` made, with other nodes in place of its own."""
        problem, advice = self._problem_and_advice()
        return self.about(self.kind, problem, nodes, advice)

    def _problem_and_advice(self) -> tuple[str, str]:
        problem, _, advice = f"{self.message}. ".rpartition(f": {abbreviate(self.nodes)}. ")
        return problem, advice.removesuffix(". ")


def nodes_named(findings: Iterable[Finding], kind: str) -> set[str]:
    return {node for finding in findings if finding.kind == kind for node in finding.nodes}


class Task(NamedTuple):
    """One thing for a technician to do.

    Attributes:
        link: The device and the port at each end of the cable. What is not known is empty.
        move_to: For a cable that is in the wrong place, the device and port for its second end.
    """

    action: str
    link: tuple[str, str, str, str]
    move_to: tuple[str, str] = ("", "")


class CableFault(NamedTuple):
    """Something that is wrong with a cable, a switch or an NVLink domain.

    Attributes:
        subject: With `kind`, what makes it the same fault in the next scan.
        nodes: The hosts that it affects.
        devices: The names by which it can be accepted. The first is the one that it is about.
        beneath: The hosts on the leaf of a bad uplink, even if it costs too little to affect them.
        is_unseen: Whether it is open only because its device is off the fabric, and cannot be
            checked.
    """

    kind: str
    subject: str
    message: str
    nodes: tuple[str, ...] = ()
    since: float = 0
    devices: tuple[str, ...] = ()
    work: tuple[Task, ...] = ()
    beneath: tuple[str, ...] = ()
    is_unseen: bool = False

    @property
    def key(self) -> str:
        return f"{self.kind} {self.subject}"

    @property
    def ends(self) -> set[tuple[str, str, str, str]]:
        """Return the links of its cables, each as both of its ends see it."""
        links = [task.link for task in self.work]
        return {*links, *((b, b_port, a, a_port) for a, a_port, b, b_port in links)}

    @property
    def is_lost_switch(self) -> bool:
        """Return whether it is about a switch that an earlier scan saw."""
        return self.kind == "switch-gone" and self.subject in self.devices


@dataclass(frozen=True)
class Legend:
    """What is shown to people beside the ids. A change here does not change the graph's digest.

    Attributes:
        names: The readable name of each group of switches, by id.
        absence: Why a node that the source does not list has no place, in the source's own terms.
        overrides: The `place` entry that placed each instance, by instance id.
        sources: In a merge, the sources that each instance came from, by instance id.
    """

    names: Mapping[str, str] = field(default_factory=dict)
    absence: str = ""
    overrides: Mapping[str, str] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Graph:
    """The instances of one source, with their places. Make one with `Graph.of`.

    Attributes:
        switch_names: The display name of each switch that has one, by id.
        id_pattern: A regular expression that matches the instance ids of the source's own cloud.
        requested: The node name of each instance id, if a request named its nodes.
        missing: The ids of the instances that are kept only by the grace period.
        held_back: The ids of the instances to which the source now gives a path or a domain that
            this graph lacks, because a rollback has pinned it. This is not stored with the graph.
        switches: The subnet of every switch that a scan reached, with or without hosts. It is ""
            for a subnet that gives no host a place. This is not stored with the graph.
        cables: The cables that the graph was folded from. They are stored separately.
        faults: The open cable faults. They are stored in the source's head.
    """

    instances: tuple[Instance, ...] = ()
    findings: tuple[Finding, ...] = ()
    switch_names: Mapping[str, str] = field(default_factory=dict)
    id_pattern: str = ""
    requested: Mapping[str, str] | None = None
    missing: frozenset[str] = frozenset()
    held_back: frozenset[str] = field(default=frozenset(), compare=False)
    switches: Mapping[str, str] = field(default_factory=dict, compare=False)
    cables: "CableMap | None" = field(default=None, compare=False, repr=False)
    legend: Legend = field(default=Legend(), compare=False)
    faults: tuple[CableFault, ...] = field(default=(), compare=False)

    @classmethod
    def of(
        cls,
        instances: Iterable[Instance],
        findings: Iterable[Finding] = (),
        *,
        switch_names: Mapping[str, str] | None = None,
        id_pattern: str = "",
        switches: Mapping[str, str] | None = None,
    ) -> "Graph":
        """Sort the instances into a graph.

        Raise BadInput if an id is repeated, a switch has two parents, or a limit is passed.
        """
        ordered = tuple(sorted(instances, key=attrgetter("id")))
        if len(ordered) > MAX_NODES:
            raise BadInput(f"{len(ordered):,} instances are over the limit of {MAX_NODES:,}")
        for first, second in pairwise(ordered):
            if first.id == second.id:
                raise BadInput(f"instance {first.id!r} is listed twice")
        names, noted = dict(switch_names or {}), tuple(sorted(set(findings)))
        graph = cls(ordered, noted, names, id_pattern, switches=dict(switches or {}))
        _ = graph.parents  # This raises BadInput unless the switches form a forest.
        return graph

    @cached_property
    def by_id(self) -> Mapping[str, Instance]:
        return {instance.id: instance for instance in self.instances}

    @cached_property
    def parents(self) -> Mapping[str, str | None]:
        """Return the parent of every switch, which is None for a root."""
        parents: dict[str, str | None] = {}
        for path in dict.fromkeys(map(attrgetter("path"), self.instances)):
            if len(path) > MAX_TIERS:
                raise BadInput(f"{len(path)} tiers are over the limit of {MAX_TIERS}")
            for switch, parent in zip_longest(path, path[1:]):
                if (other := parents.setdefault(switch, parent)) != parent:
                    raise BadInput(
                        f"switch {switch!r} has two places: under {other or 'nothing'!r} "
                        f"and under {parent or 'nothing'!r}"
                    )
        return parents

    @cached_property
    def readable(self) -> Mapping[str, str]:
        """Return the readable name of each switch that has a better one than its id."""
        return {**self.switch_names, **self.legend.names}

    @property
    def has_topology(self) -> bool:
        return any(instance.path or instance.domain for instance in self.instances)

    @property
    def is_partial(self) -> bool:
        """Return whether there may be instances that the graph does not list."""
        return any(finding.kind == PARTIAL for finding in self.findings)

    def why_unplaced(self, instance: Instance, usual_reason: str) -> str:
        """Return why an instance has no place, so that a rollback is not blamed on the source."""
        return HELD_BACK if instance.id in self.held_back else usual_reason

    def node_name(self, instance: Instance) -> str:
        """Return the name to use for an instance when no scheduler gives one."""
        if self.requested and instance.id in self.requested:
            return self.requested[instance.id]
        return instance.names[0] if instance.names else instance.id


def graft(path: tuple[str, ...], parents: dict[str, str | None]) -> tuple[str, ...]:
    """Fit a remembered path into the current forest, and add its new switches to `parents`.

    From the first switch that still exists, the current ancestors replace the remembered ones.
    """
    for switch, parent in zip_longest(path, path[1:]):
        if switch in parents:
            break
        parents[switch] = parent
    grafted: list[str] = []
    above = path[0] if path else None
    while above is not None:
        grafted.append(above)
        above = parents[above]
    return tuple(grafted)
