"""Gathers what page.js draws."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from fabricmap.backends.clock import timestamp
from fabricmap.graph import Instance
from fabricmap.graph.cables import CableMap, end
from fabricmap.graph.diff import describe_differences
from fabricmap.graph.hostlist import abbreviate, natural_key
from fabricmap.graph.job_line import nodes_by_host
from fabricmap.graph.join import unplaced_findings
from fabricmap.graph.model import CableFault
from fabricmap.graph.tiers import real_switches
from fabricmap.plugin.engine import HAND_PLACED
from fabricmap.publishing.status import Status
from fabricmap.reports.locality import Places, among, spans, verdicts
from fabricmap.reports.picture import Branch, Picture

_MOST_CABLES = 20_000  # Beyond this, listing each node's cables would make the page too large.


class Note(NamedTuple):
    """A line of one of the page's lists, with the nodes, switches or target that it leads to."""

    text: str
    nodes: Sequence[str] = ()
    switches: Sequence[str] = ()
    target: str = ""


def page_data(picture: Picture) -> dict[str, Any]:
    graph, statuses, fabrics = picture.graph, picture.statuses(), picture.fabrics()
    places = {picture.name(instance): instance for instance in graph.instances}
    node_of = nodes_by_host(places)
    by_host = {host: places[node] for host, node in node_of.items()}
    switches = {switch for fabric in fabrics for switch in fabric.switches}

    def by_node_names(note: Note) -> Note:
        nodes = {host if host in places else node_of.get(host, host) for host in note.nodes}
        return note._replace(nodes=sorted(nodes, key=natural_key))

    lists = {
        "faults": [_fault_note(fault, switches) for fault in graph.faults],
        "quarantined": [note for status in statuses for note in _quarantine_notes(status)],
        "drifting": [
            Note(f"{status.target}: {status.causes['drift']}", status.drifting, (), status.target)
            for status in statuses
            if status.drift
        ],
        "unplaced": [
            Note(f"{status.target}: {finding.message}", finding.nodes, target=status.target)
            for status in statuses
            for finding in unplaced_findings(status.unplaced)
        ],
        "findings": list(_finding_notes(picture, statuses)),
        "accepted": [_fault_note(fault, switches) for fault in picture.accepted()],
    }
    lists = {name: list(map(by_node_names, notes)) for name, notes in lists.items()}
    named = {node for notes in lists.values() for note in notes for node in note.nodes}
    absent = named.difference(places, switches, graph.parents)
    return {
        "title": picture.title,
        "caption": picture.caption,
        "madeAt": picture.made_at,
        "observedAt": picture.observed_at,
        "failure": picture.failure,
        "isLive": picture.is_live,
        "targets": [_target(status) for status in statuses],
        "roots": [_branch(picture, root) for root in picture.roots()],
        "absent": sorted(absent, key=natural_key),
        "aliases": sorted(picture.drawn_as.items()),
        "switches": [row for fabric in fabrics for row in _switch_rows(picture, fabric, by_host)],
        "cables": _cables_by_node(fabrics, node_of),
        "selected": sorted(picture.highlighted, key=natural_key),
        "verdicts": _verdicts(picture, places),
        "flagged": by_node_names(Note("", list(_needing_attention(picture, statuses)))).nodes,
        "changes": list(_change_notes(picture)),
        **lists,
    }


def _needing_attention(picture: Picture, statuses: Iterable[Status]) -> Iterator[str]:
    """Yield the nodes to outline in red. A place that the site gave by hand is no reason."""
    findings = list(picture.graph.findings)
    for status in statuses:
        findings += picture.findings_of(status.target)
        yield from status.drifting
        yield from picture.lacking_in(status.target)
    yield from (node for fault in picture.graph.faults for node in fault.nodes)
    for finding in findings:
        if finding.kind != HAND_PLACED:
            yield from finding.nodes


def _target(status: Status) -> dict[str, Any]:
    """Return a target's status, with the remarks that `fabricmap status` prints below it."""
    remarks = (
        f"{status.placed:,} placed, {len(status.unplaced):,} unplaced",
        status.tainted and f"{status.tainted:,} with the startup taint",
        *(f"merges {source} ({at or 'no graph yet'})" for source, at in status.inputs.items()),
        status.force,
        not status.failing and status.error,
        *status.causes.values(),
    )
    return status.brief() | {"remarks": list(filter(None, remarks))}


def _fault_note(fault: CableFault, switches: set[str]) -> Note:
    devices = (*fault.devices, *(device for task in fault.work for device in task.link[::2]))
    since = f" (since {timestamp(fault.since)})" if fault.since else ""
    text = f"{fault.kind}: {fault.message}{since}"
    return Note(text, fault.nodes, sorted(switches.intersection(devices)))


def _quarantine_notes(status: Status) -> Iterator[Note]:
    nodes_with = defaultdict(list)
    for node, reason in status.quarantined.items():
        nodes_with[reason].append(node)
    for reason, nodes in nodes_with.items():
        yield Note(f"{status.target}: {abbreviate(nodes)}: {reason}", nodes, target=status.target)


def _finding_notes(picture: Picture, statuses: Iterable[Status]) -> Iterator[Note]:
    """Yield the source's findings, and then each target's own."""
    yield from (Note(finding.message, finding.nodes) for finding in picture.graph.findings)
    told = {finding.message for finding in picture.graph.findings}
    for status in statuses:
        nodes = {finding.message: finding.nodes for finding in picture.findings_of(status.target)}
        for message in status.findings:
            if message not in told:
                text = f"{status.target}: {message}"
                yield Note(text, nodes.get(message, ()), target=status.target)


def _change_notes(picture: Picture) -> Iterator[Note]:
    """Yield the changes. That of a removed node leads to its closest switch that still exists."""
    graph = picture.graph
    removed = {change.node: change.before for change in picture.changes if not change.after}
    for line in describe_differences(picture.changes, {**picture.earlier_names, **graph.readable}):
        path = (removed.get(line.nodes[0]) or Instance("")).path
        drawn = (picture.drawn_as.get(switch, switch) for switch in path)
        closest = [switch for switch in drawn if switch in graph.parents][:1]
        yield Note(line.text, sorted(line.nodes, key=natural_key), closest)


def _branch(picture: Picture, branch: Branch) -> dict[str, Any]:
    return {
        "id": branch.id,
        "name": branch.name,
        "size": branch.size,
        "branches": [_branch(picture, child) for child in branch.branches],
        "nodes": [
            [name, node.id, node.domain, node.subdomain, picture.placed_by(node)]
            for name, node in branch.nodes
        ],
    }


def _switch_rows(picture: Picture, fabric: CableMap, by_host: Places) -> Iterator[list[Any]]:
    """Yield each real switch's name, id, group in the picture, tier, rail and number of cables.

    A leaf's rail is the adapter that most of its hosts are cabled with.
    """
    below: dict[str, tuple[str, ...]] = {}  # the path of some host under each switch
    adapters = defaultdict[str, Counter[str]](Counter)
    cables = Counter(device for cable in fabric.cables for device in (cable.a, cable.b))
    for cable in sorted(fabric.cables, key=lambda cable: fabric.switches[cable.b].tier):
        host = None if cable.a in fabric.switches else by_host.get(cable.a)
        if host:
            adapters[cable.b][cable.a_port] += 1
        if path := host.path if host else below.get(cable.a):
            below.setdefault(cable.b, path)
    for name in sorted(fabric.switches, key=natural_key):
        tier, group = fabric.switches[name]
        group, path = picture.drawn_as.get(group, group), real_switches(below.get(name, ()))
        if group not in picture.graph.parents:  # The graph may have kept an older id for it.
            group = path[min(tier, len(path) - 1)] if path else ""
        rails = (rail for rail, n in adapters[name].items() if 2 * n > adapters[name].total())
        yield [name, fabric.ids.get(name, name), group, tier, next(rails, ""), cables[name]]


def _cables_by_node(fabrics: Iterable[CableMap], node_of: dict[str, str]) -> list[Any]:
    """Return each node with the adapter, far end and rate of each of its cables."""
    cables = [c for fabric in fabrics for c in fabric.cables if c.a not in fabric.switches]
    rows = defaultdict(list)
    for cable in sorted(cables) if len(cables) <= _MOST_CABLES else ():
        far_end = f"{end(cable.b, cable.b_port)} {cable.rate}".strip()
        rows[node_of.get(cable.a, cable.a)].append((cable.a_port or "cable", far_end))
    return list(rows.items())


def _verdicts(picture: Picture, places: Places) -> list[tuple[str, str, bool]]:
    """Judge the marked nodes as `explain` does."""
    if not picture.highlighted:
        return []
    places = {node: p._replace(path=real_switches(p.path)) for node, p in places.items()}
    own = {node: places[node] for node in picture.highlighted if node in places}
    placed = sum(bool(place.path or place.domain) for place in own.values())
    is_certain = placed == len(picture.highlighted) and not picture.doubtful
    found = spans(own, {**among(places, picture.eligible), **own})
    return verdicts(found, picture.graph.readable, is_certain=is_certain, waiting=picture.waiting)
