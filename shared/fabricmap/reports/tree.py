"""The fabric as lines for a terminal."""

from collections import defaultdict
from collections.abc import Iterator

from fabricmap.graph.hostlist import abbreviate
from fabricmap.reports.picture import Branch, Picture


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
