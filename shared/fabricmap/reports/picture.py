"""A graph as nested switches with their nodes, for the page and as lines for a terminal."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from fabricmap.graph import Graph, Instance
from fabricmap.graph.diff import Difference, diff
from fabricmap.graph.hostlist import abbreviate, natural_key
from fabricmap.pipeline.records import Head, Version
from fabricmap.pipeline.status import timestamp
from fabricmap.reports.archive import Archive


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
    changes: Iterable[Difference] = ()  # since the graph before
    highlighted: frozenset[str] = frozenset()  # node names

    def name(self, instance: Instance) -> str:
        return self.node_names.get(instance.id) or self.graph.node_name(instance)

    def roots(self) -> list[Branch]:
        graph, top, loose = self.graph, Branch(""), Branch("no switch")
        branches = {id_: Branch(graph.readable.get(id_, id_), id_) for id_ in graph.parents}
        for id_, parent in sorted(
            graph.parents.items(), key=lambda pair: natural_key(branches[pair[0]].name)
        ):
            (branches[parent] if parent else top).branches.append(branches[id_])
        named = ((self.name(each), each) for each in graph.instances)
        for name, each in sorted(named, key=lambda pair: (pair[1].domain, natural_key(pair[0]))):
            above = [branches[switch] for switch in each.path] or [loose]
            above[0].nodes.append((name, each))
            for branch in above:
                branch.size += 1
        return top.branches + ([loose] if loose.nodes else [])


def stored_picture(archive: Archive, source: str, head: Head, version: Version) -> Picture:
    latest = archive.records.current_graph(source, head) if version == head.current else None
    earlier = archive.readable_before(source, head, version)
    observed = timestamp(head.observed_at if latest else version.at)
    graph = latest or archive.records.graph_or_equal(source, version)
    names = archive.node_names(source, earlier[0] if earlier else version, version)
    return Picture(
        title=source,
        graph=graph,
        caption=f"graph {version.seq} ({version.digest[:12]}), observed {observed}",
        node_names=names,
        changes=diff(earlier[1], graph, names) if earlier else (),
    )


def tree_lines(picture: Picture, depth: int) -> Iterator[tuple[str, str | None]]:
    """Each line, and its colour."""
    changed = {each.node: each.kind for each in picture.changes if each.after}
    flagged = {node for finding in picture.graph.findings for node in finding.nodes}

    def runs(branch: Branch) -> Iterator[tuple[str, str | None]]:
        alike = defaultdict(list)
        for name, each in branch.nodes:
            marks = (
                "selected" if name in picture.highlighted else "",
                changed.get(name, ""),
                "finding" if not flagged.isdisjoint((name, each.id, *each.names)) else "",
            )
            alike[each.domain, marks].append(name)
        for (domain, marks), names in alike.items():
            notes = ", ".join(filter(None, (domain and f"domain {domain}", *marks)))
            colour = "cyan" if marks[0] else "yellow" if any(marks) else None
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
