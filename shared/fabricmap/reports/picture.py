"""Arranges a graph as nested switches with their nodes, for the page and for a terminal."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from math import inf

from fabricmap.graph import Finding, Graph, Instance
from fabricmap.graph.cables import CableMap
from fabricmap.graph.diff import Difference, diff
from fabricmap.graph.hostlist import abbreviate, natural_key
from fabricmap.graph.model import CableFault
from fabricmap.publishing.status import Status, target_names
from fabricmap.records.schema import Head, StoredCables, TargetState, Version
from fabricmap.records.store import Corrupt
from fabricmap.reports.archive import Archive, NotFound
from fabricmap.reports.cables import cabled_sources, cables_at


@dataclass
class Branch:
    name: str
    id: str = ""
    branches: list["Branch"] = field(default_factory=list)
    nodes: list[tuple[str, Instance]] = field(default_factory=list)
    size: int = 0  # nodes at any depth


@dataclass(frozen=True)
class Picture:
    title: str
    graph: Graph
    caption: str = ""
    node_names: Mapping[str, str] = field(default_factory=dict)  # by instance id
    changes: Sequence[Difference] = ()  # since the graph before
    # the switches' names in the graph before
    earlier_names: Mapping[str, str] = field(default_factory=dict)
    highlighted: frozenset[str] = frozenset()  # node names
    eligible: frozenset[str] | None = None  # the nodes that the highlighted job could have used
    # highlighted nodes that the scheduler has at another place
    doubtful: frozenset[str] = frozenset()
    waiting: int = 0  # the job's pods that have no node yet
    kept: frozenset[str] = frozenset()  # nodes whose place is the scheduler's alone
    # The name under which each of the source's switches is drawn, by its id or name.
    drawn_as: Mapping[str, str] = field(default_factory=dict)
    made_at: float = field(default_factory=time.time)
    observed_at: float | None = None
    failure: str = ""  # of the source
    is_live: bool = False  # the page asks its server for news
    # These are read only for the page.
    statuses: Callable[[], Sequence[Status]] = tuple
    fabrics: Callable[[], Sequence[CableMap]] = tuple
    accepted: Callable[[], Sequence[CableFault]] = tuple
    findings_of: Callable[[str], Sequence[Finding]] = lambda _: ()  # by target
    # By target, the running GPU nodes that the source should place and does not.
    lacking_in: Callable[[str], Sequence[str]] = lambda _: ()

    def name(self, instance: Instance) -> str:
        return self.node_names.get(instance.id) or self.graph.node_name(instance)

    def placed_by(self, instance: Instance) -> str:
        """Say where a node's place comes from, unless that is simply the source."""
        if self.name(instance) in self.kept:
            return "placed by the scheduler, not by the source"
        legend = self.graph.legend
        if override := legend.overrides.get(instance.id):
            return f"placed by hand: {override}"
        return f"from {legend.sources[instance.id]}" if instance.id in legend.sources else ""

    def roots(self) -> list[Branch]:
        graph, top, loose = self.graph, Branch(""), Branch("no switch")
        branches = {id_: Branch(graph.readable.get(id_, id_), id_) for id_ in graph.parents}
        for id_, parent in sorted(
            graph.parents.items(), key=lambda pair: natural_key(branches[pair[0]].name)
        ):
            (branches[parent] if parent else top).branches.append(branches[id_])
        named = ((self.name(instance), instance) for instance in graph.instances)
        for name, each in sorted(named, key=lambda pair: (pair[1].domain, natural_key(pair[0]))):
            above = [branches[switch] for switch in each.path] or [loose]
            above[0].nodes.append((name, each))
            for branch in above:
                branch.size += 1
        return top.branches + ([loose] if loose.nodes else [])


def stored_picture(archive: Archive, source: str, head: Head, version: Version) -> Picture:
    latest = archive.records.current_graph(source, head) if version == head.current else None
    graph = latest or archive.records.graph_or_equal(source, version)
    observed = head.seen_at if latest else version.at
    origin, before = source, archive.readable_before(source, head, version)
    if latest and before is None:  # as `diff` does
        origin, other = archive.before_the_last(source, head)
        with suppress(Corrupt):
            before = (
                None if origin == source else (other, archive.records.graph_or_equal(origin, other))
            )
    names = archive.node_names(origin, before[0]) if before else {}
    names |= archive.node_names(source, version)

    def statuses() -> list[Status]:
        targets = target_names(archive.config, archive.records)
        feeds = archive.config.with_inputs
        return archive.statuses(n for n in targets if source in feeds([archive.source_of(n)]))

    @cache
    def state_of(target: str) -> TargetState:
        try:
            return archive.records.state(target)
        except Corrupt:  # The target's status tells of that.
            return TargetState()

    def findings_of(target: str) -> list[Finding]:
        state = state_of(target)
        quarantine = state.quarantine.findings if state.quarantine else ()
        return [*head.findings, *state.findings, *quarantine]

    @cache
    def records() -> list[StoredCables]:
        found = []
        for name, versions in cabled_sources(archive, source).items():
            with suppress(Corrupt, NotFound):
                found.append(cables_at(archive, name, versions, inf if latest else observed))
        return found

    return Picture(
        title=source,
        graph=graph
        if latest
        else replace(graph, faults=tuple(f for r in records() for f in r.faults)),
        caption=f"graph {version.seq} ({version.digest[:12]})",
        node_names=names,
        changes=diff(before[1], graph, names) if before else (),
        earlier_names=before[1].readable if before else {},
        observed_at=observed,
        failure=head.failure.message if head.failure else "",
        statuses=statuses,
        fabrics=lambda: [record.fabric for record in records()],
        accepted=lambda: [fault for record in records() for fault in record.accepted],
        findings_of=findings_of,
        lacking_in=lambda target: list(state_of(target).unknown_since),
        made_at=archive.now,
    )


def tree_lines(picture: Picture, depth: int) -> Iterator[tuple[str, str | None]]:
    """Yield each line of the tree, with its colour."""
    changed = {change.node: change.kind for change in picture.changes if change.after}
    flagged = {node for finding in picture.graph.findings for node in finding.nodes}
    faulty = {node for fault in picture.graph.faults for node in fault.nodes}

    def runs(branch: Branch) -> Iterator[tuple[str, str | None]]:
        alike = defaultdict(list)
        for name, instance in branch.nodes:
            marks = (
                "selected" if name in picture.highlighted else "",
                changed.get(name, ""),
                "finding" if not flagged.isdisjoint((name, instance.id, *instance.names)) else "",
                "cable fault" if not faulty.isdisjoint((instance.id, *instance.names)) else "",
                picture.placed_by(instance),
            )
            alike[instance.domain, marks].append(name)
        for (domain, marks), names in alike.items():
            notes = ", ".join(filter(None, (domain and f"domain {domain}", *marks)))
            colour = "cyan" if marks[0] else "yellow" if any(marks[:-1]) else None
            yield abbreviate(names, 200) + (f"  [{notes}]" if notes else ""), colour

    def below(branch: Branch, indent: str, level: int) -> Iterator[tuple[str, str | None]]:
        if level >= depth:
            return
        entries: list[Branch | tuple[str, str | None]] = [*runs(branch), *branch.branches]
        for index, entry in enumerate(entries, 1):
            fork, stem = ("└─ ", "   ") if index == len(entries) else ("├─ ", "│  ")
            if isinstance(entry, Branch):
                yield f"{indent}{fork}{entry.name} ({entry.size:,})", None
                yield from below(entry, indent + stem, level + 1)
            else:
                yield indent + fork + entry[0], entry[1]

    for root in picture.roots():
        yield f"{root.name} ({root.size:,})", "bold"
        yield from below(root, "", 1)
