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


class Instance(NamedTuple):
    """One machine. Absent text is the empty string."""

    id: str
    region: str = ""
    path: tuple[str, ...] = ()  # switch ids, closest first
    domain: str = ""  # accelerator (NVLink) domain
    subdomain: str = ""
    names: tuple[str, ...] = ()  # what a scheduler may call it, best first
    addresses: tuple[str, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()  # sorted by key


class Finding(NamedTuple):
    """Something skipped or suspicious. `message` stands alone; `nodes` is for programs."""

    kind: str
    message: str
    nodes: tuple[str, ...] = ()

    @classmethod
    def about(cls, kind: str, problem: str, nodes: Iterable[str]) -> "Finding":
        """One finding for many nodes: "<problem>: n[1-3]"."""
        names = tuple(sorted(nodes))
        return cls(kind, f"{problem}: {abbreviate(names)}", names)


def nodes_named(findings: Iterable[Finding], kind: str) -> set[str]:
    return {node for finding in findings if finding.kind == kind for node in finding.nodes}


class CableFault(NamedTuple):
    kind: str
    subject: str  # with `kind`, what makes it the same fault in the next scan
    message: str
    nodes: tuple[str, ...] = ()  # the hosts that it affects
    since: float = 0


@dataclass(frozen=True)
class Legend:
    """What people read beside the ids. It stays outside the digest, so it makes no new graph."""

    names: Mapping[str, str] = field(default_factory=dict)  # of groups of switches, by id
    absence: str = ""  # why a node that is not listed has no place, in the source's own words
    overrides: Mapping[str, str] = field(default_factory=dict)  # instance id -> its `place` entry
    sources: Mapping[str, str] = field(default_factory=dict)  # instance id -> who, of a merge


@dataclass(frozen=True)
class Graph:
    """Make one with `Graph.of`, which sorts and checks."""

    instances: tuple[Instance, ...] = ()
    findings: tuple[Finding, ...] = ()
    switch_names: Mapping[str, str] = field(default_factory=dict)  # id -> display name
    id_pattern: str = ""  # matches the instance ids of the source's own cloud
    requested: Mapping[str, str] | None = None  # a request's `nodes`: instance id -> node
    missing: frozenset[str] = frozenset()  # instances kept only by the grace period
    # Every switch that a scan reached, with or without hosts, and its subnet: "" for a subnet
    # that gives no host a place. It is no part of the stored graph.
    switches: Mapping[str, str] = field(default_factory=dict, compare=False)
    cables: "CableMap | None" = field(default=None, compare=False, repr=False)  # stored apart
    legend: Legend = field(default=Legend(), compare=False)
    faults: tuple[CableFault, ...] = field(default=(), compare=False)  # the head's; not stored here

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
        ordered = tuple(sorted(instances, key=attrgetter("id")))
        if len(ordered) > MAX_NODES:
            raise BadInput(f"{len(ordered):,} instances are over the limit of {MAX_NODES:,}")
        for first, second in pairwise(ordered):
            if first.id == second.id:
                raise BadInput(f"instance {first.id!r} is listed twice")
        names, noted = dict(switch_names or {}), tuple(sorted(set(findings)))
        graph = cls(ordered, noted, names, id_pattern, switches=dict(switches or {}))
        _ = graph.parents  # refuses what is not a forest
        return graph

    @cached_property
    def by_id(self) -> Mapping[str, Instance]:
        return {instance.id: instance for instance in self.instances}

    @cached_property
    def parents(self) -> Mapping[str, str | None]:
        """Every switch and the one above it; None above a root."""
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
        """The name that people read, for each switch that has a better one than its id."""
        return {**self.switch_names, **self.legend.names}

    @property
    def has_topology(self) -> bool:
        return any(instance.path or instance.domain for instance in self.instances)

    @property
    def is_partial(self) -> bool:
        """Whether an instance may exist though it is not listed."""
        return any(finding.kind == PARTIAL for finding in self.findings)

    def node_name(self, instance: Instance) -> str:
        """What to call an instance when no scheduler says."""
        if self.requested and instance.id in self.requested:
            return self.requested[instance.id]
        return instance.names[0] if instance.names else instance.id


def graft(path: tuple[str, ...], parents: dict[str, str | None]) -> tuple[str, ...]:
    """Fits a remembered path into today's forest, and adds its new switches to `parents`.

    From the first switch that still exists, today's ancestors replace the remembered ones.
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
