"""What page.js draws."""

from collections.abc import Iterable, Iterator
from typing import Any

from fabricmap.graph import Instance
from fabricmap.graph.diff import describe_differences
from fabricmap.graph.hostlist import natural_key
from fabricmap.graph.job_line import nodes_by_host
from fabricmap.reports.locality import Places, among, spans, verdicts
from fabricmap.reports.picture import Branch, Picture


def page_data(picture: Picture) -> dict[str, Any]:
    """A note is its text, the nodes that it leads to, and the switches."""
    graph, statuses = picture.graph, picture.statuses()
    places = {picture.name(each): each for each in graph.instances}
    names = nodes_by_host(places)

    def note(text: str, hosts: Iterable[str], switches: Iterable[str] = ()) -> list[Any]:
        return [
            text,
            sorted((names.get(each, each) for each in hosts), key=natural_key),
            [*switches],
        ]

    earlier = {each.node: each.before for each in picture.changes if not each.after}
    changes = [
        note(line.text, line.nodes, _nearest(graph.parents, earlier.get(line.nodes[0])))
        for line in describe_differences(
            picture.changes, {**picture.earlier_names, **graph.readable}
        )
    ]
    return {
        "title": picture.title,
        "caption": picture.caption,
        "observedAt": picture.observed_at,
        "failure": picture.failure,
        "isLive": picture.is_live,
        "targets": [status.brief() | {"causes": status.causes} for status in statuses],
        "roots": [_branch(picture, root) for root in picture.roots()],
        "switches": sorted(set(_real_switches(picture, {h: places[n] for h, n in names.items()}))),
        "selected": sorted(picture.highlighted, key=natural_key),
        "verdicts": _verdicts(picture, places),
        "faults": [note(f"{each.kind}: {each.message}", each.nodes) for each in graph.faults],
        "findings": [note(each.message, each.nodes) for each in graph.findings],
        "changes": changes,
    }


def _branch(picture: Picture, branch: Branch) -> dict[str, Any]:
    return {
        "id": branch.id,
        "name": branch.name,
        "size": branch.size,
        "branches": [_branch(picture, each) for each in branch.branches],
        "nodes": [
            [name, each.id, each.domain, each.subdomain, picture.placed_by(each)]
            for name, each in branch.nodes
        ],
    }


def _nearest(switches: Iterable[str], removed: Instance | None) -> list[str]:
    """The first of a removed node's switches that still exists."""
    return [each for each in (removed.path if removed else ()) if each in switches][:1]


def _real_switches(picture: Picture, by_host: Places) -> Iterator[tuple[str, str]]:
    """Each switch's name and id, with its group in the graph, which may have kept an older id."""
    for fabric in picture.fabrics():
        below: dict[str, tuple[str, ...]] = {}  # the path of some host under each switch
        for cable in sorted(fabric.cables, key=lambda each: fabric.switches[each.b].tier):
            host = None if cable.a in fabric.switches else by_host.get(cable.a)
            if path := host.path if host else below.get(cable.a):
                below.setdefault(cable.b, path)
        for name, (tier, group) in fabric.switches.items():
            path = below.get(name, ())
            if group not in picture.graph.parents and path:
                group = path[min(tier, len(path) - 1)]
            yield from ((each, group) for each in (name, fabric.ids.get(name, name)))


def _verdicts(picture: Picture, places: Places) -> list[tuple[str, str, bool]]:
    """As `explain` gives them."""
    own = {node: places[node] for node in picture.highlighted if node in places}
    placed = sum(bool(each.path or each.domain) for each in own.values())
    is_certain = placed == len(picture.highlighted) and not picture.doubtful
    found = spans(own, {**among(places, picture.eligible), **own})
    return verdicts(found, picture.graph.readable, is_certain=is_certain)
