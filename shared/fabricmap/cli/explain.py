"""`fabricmap explain`: did the job follow the map?"""

from argparse import ArgumentParser, Namespace
from typing import Any

from fabricmap.backends.clock import timestamp
from fabricmap.cli import options, stored, subject
from fabricmap.cli.outcomes import count
from fabricmap.cli.terminal import say, say_json
from fabricmap.errors import BadInput
from fabricmap.graph import codec
from fabricmap.graph.hostlist import abbreviate
from fabricmap.graph.job_line import nodes_by_host
from fabricmap.graph.model import CableFault
from fabricmap.inputs.durations import format_duration
from fabricmap.plugin.engine import Workload
from fabricmap.reports.archive import Archive, Map
from fabricmap.reports.cables import describe_fault, faulty_periods
from fabricmap.reports.locality import among, neighbours_adjacent, spans, verdicts


def add_arguments(parser: ArgumentParser) -> None:
    subject.add_arguments(parser)
    options.add_json(parser)
    parser.add_argument(
        "--order",
        action="store_true",
        help="print the nodes in fabric order, so that neighbours are adjacent",
    )


def run(args: Namespace) -> int:
    if not ((args.nodes or "").strip(", ") or args.job or args.pods):
        raise BadInput("name a host list, --job or --pods")
    subject.refuse_stray_flags(args)
    archive = stored.archive_of(args)
    workload, found = subject.find(args, archive)
    evidence = _evidence(args, archive, workload, found)
    if args.json:
        say_json(evidence)
    elif args.order:
        for node in evidence["nodes"]:
            say(node)
    else:
        _say(evidence)
    return 0


def _evidence(args: Namespace, archive: Archive, workload: Workload, found: Map) -> dict[str, Any]:
    nodes = neighbours_adjacent(set(workload.nodes), found.places)
    places = {node: found.places[node] for node in nodes if node in found.places}
    submitted, started, ended = workload.submitted, workload.started, workload.ended
    unplaced = [n for n in nodes if n not in places or not (places[n].path or places[n].domain)]
    why = subject.why_unplaced(archive, found.target) if found.target else {}
    doubts = {node: why.get(node, "the map has no place for it") for node in unplaced}
    cluster, legend = among(found.places, workload.eligible), found.graph.legend
    published = found.publication.nodes if found.publication else places
    kept = {
        node: why.get(node, "the scheduler keeps a place that the source did not give")
        for node in places
        if node not in published
    }
    found_spans = spans(nodes, {**cluster, **places})
    doubts |= dict(workload.overridden)
    return {
        "job": workload.name or args.job,
        "pods": args.pods,
        "pool": workload.pool if workload.eligible is not None else None,
        "nodes": nodes,
        "unplaced": unplaced,
        "unknown": doubts,
        "placed_by_scheduler": kept,
        "spans": [span._asdict() for span in found_spans],
        "waiting_pods": workload.waiting,
        "verdicts": verdicts(
            found_spans, found.names, is_certain=not doubts, waiting=workload.waiting
        ),
        "places": {
            node: {
                "instance": place.id,
                "path": place.path,
                "domain": place.domain,
                "source": legend.sources.get(place.id),
                "override": legend.overrides.get(place.id),
            }
            for node, place in places.items()
        },
        "cable_faults": list(map(describe_fault, _faults(archive, workload, found))),
        "graph": _graph(archive, found),
        "submitted": timestamp(submitted),
        "started": timestamp(started),
        "ended": timestamp(ended),
        "queue_wait": max(0, started - submitted) if started and submitted else None,
        "run_time": max(0, round(min(ended or archive.now, archive.now) - started))
        if started
        else None,
    }


def _faults(archive: Archive, workload: Workload, found: Map) -> list[CableFault]:
    """Return the faults on a workload's nodes and on their leaves' uplinks while it ran."""
    faults = list(found.graph.faults)
    if found.publication and found.moment:
        end = min(workload.ended or archive.now, archive.now) if workload.started else found.moment
        periods = faulty_periods(
            archive, found.publication.source, found.moment, max(end, found.moment)
        )
        faults = list({fault[:2]: fault for period in periods for fault in period.faults}.values())
    names, nodes = nodes_by_host(found.places), set(workload.nodes)
    return [
        fault
        for fault in faults
        if any(names.get(host, host) in nodes for host in (*fault.nodes, *fault.beneath))
    ]


def _graph(archive: Archive, found: Map) -> dict[str, Any]:
    publication, moment = found.publication, found.moment
    if not (publication and publication.version and moment):
        return {"digest": codec.digest(found.graph), "age": 0}
    # The store has two observation times for a graph: the one in its publication, and the latest.
    # Use the latest only if it came before the moment in question.
    state = archive.records.state(found.target)
    latest = state.observed_at if state.digest == publication.version.digest else None
    if not found.is_published:
        head = archive.records.head(publication.source)
        latest = head.seen_at if head.current == publication.version else None
    observed = latest if latest and latest <= moment else publication.observed_at or publication.at
    return {
        "target": found.target,
        "is_published": found.is_published,
        "source": publication.source,
        "seq": publication.version.seq,
        "digest": publication.version.digest,
        "pinned": publication.pinned,
        "at": timestamp(moment),
        "published_at": timestamp(publication.at) if found.is_published else None,
        "observed_at": timestamp(observed),
        "age": round(moment - observed),
    }


def _say(evidence: dict[str, Any]) -> None:
    nodes, graph = evidence["nodes"], evidence["graph"]
    what = (
        f"job {evidence['job']} on " if evidence["job"] else "pods on " if evidence["pods"] else ""
    )
    say(f"{what}{count(len(nodes), 'node')}: {abbreviate(nodes)}", "bold")
    for level, words, is_tight in evidence["verdicts"]:
        say(f"  {level:<20} {words}", "green" if is_tight else "yellow")
    if waiting := evidence["waiting_pods"]:
        say(f"  {'waiting':<20} {count(waiting, 'pod')} without a node", "yellow")
    if evidence["pool"]:
        say(f"  {'fewest among':<20} the nodes of {evidence['pool']}")
    elif evidence["job"]:
        say(f"  {'fewest among':<20} all nodes, since the job's partition is not known")
    for why, names in _alike(evidence["unknown"]):
        label = "without a place" if set(names) <= set(evidence["unplaced"]) else "place unknown"
        say(f"  {label:<20} {abbreviate(names)}: {why}", "yellow")
    for why, names in _alike(evidence["placed_by_scheduler"]):
        say(f"  {'not from the source':<20} {abbreviate(names)}: {why}")
    for label, key in (("placed by source", "source"), ("placed by hand", "override")):
        for by, names in _alike({node: place[key] for node, place in evidence["places"].items()}):
            say(f"  {label:<20} {by}: {abbreviate(names)}")
    for fault in evidence["cable_faults"]:
        say(f"  {fault['kind']:<20} {fault['message']}", "red")
    for label, key in (("queue wait", "queue_wait"), ("run time", "run_time")):
        if evidence[key] is not None:
            say(f"  {label:<20} {format_duration(evidence[key])}")
    say(_which_graph(graph))


def _which_graph(graph: dict[str, Any]) -> str:
    """Say which graph the verdicts rest on, and how old it was."""
    if "seq" not in graph:
        return "This is based on the topology that the source shows now."
    basis, target = f"This is based on graph {graph['seq']}", f"target {graph['target']}"
    age = format_duration(abs(graph["age"]))
    if graph["age"] < 0:
        return (
            f"{basis}, which fabricmap first saw {age} after the job started. It assumes that the "
            "cabling had not changed in between."
        )
    checked = f"The source had confirmed it at most {age} earlier."
    if graph["is_published"]:
        return f"{basis}, which {target} had at {graph['at']}. {checked}"
    return (
        f"{basis}, the topology at {graph['at']}. {checked} fabricmap had not written it to "
        f"{target}, so the scheduler may have used another."
    )


def _alike(facts: dict[str, str | None]) -> list[tuple[str, list[str]]]:
    """Group the nodes that share a fact, given the fact of each node."""
    return [
        (f, [n for n in facts if facts[n] == f]) for f in sorted(set(filter(None, facts.values())))
    ]
