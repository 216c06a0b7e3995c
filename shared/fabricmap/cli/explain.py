"""`fabricmap explain`: did the job follow the map?"""

from argparse import ArgumentParser, Namespace
from typing import Any

from fabricmap.cli import options, stored, subject
from fabricmap.cli.outcomes import count
from fabricmap.cli.terminal import say, say_json
from fabricmap.engines.base import Workload
from fabricmap.errors import BadInput
from fabricmap.graph import codec
from fabricmap.graph.hostlist import abbreviate
from fabricmap.inputs.durations import format_duration
from fabricmap.pipeline.status import timestamp
from fabricmap.reports.archive import Archive
from fabricmap.reports.locality import neighbours_adjacent, spans

_MOST_UNITS = 6


def add_arguments(parser: ArgumentParser) -> None:
    subject.add_arguments(parser)
    options.add_json(parser)
    parser.add_argument(
        "--order", action="store_true", help="print the nodes with neighbours adjacent"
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


def _evidence(
    args: Namespace, archive: Archive, workload: Workload, found: subject.Map
) -> dict[str, Any]:
    nodes = neighbours_adjacent(set(workload.nodes), found.places)
    places = {node: found.places[node] for node in nodes if node in found.places}
    submitted, started, ended = workload.submitted, workload.started, workload.ended
    return {
        "job": args.job,
        "pods": args.pods,
        "nodes": nodes,
        "unplaced": [
            n for n in nodes if n not in places or not (places[n].path or places[n].domain)
        ],
        "spans": [span._asdict() for span in spans(nodes, found.places)],
        "places": {
            node: {"instance": each.id, "path": each.path, "domain": each.domain}
            for node, each in places.items()
        },
        "graph": _graph(archive, found),
        "submitted": timestamp(submitted),
        "started": timestamp(started),
        "ended": timestamp(ended),
        "queue_wait": max(0, started - submitted) if started and submitted else None,
        "run_time": max(0, round(min(ended or archive.now, archive.now) - started))
        if started
        else None,
    }


def _graph(archive: Archive, found: subject.Map) -> dict[str, Any]:
    publication, moment = found.publication, found.moment
    if not (publication and publication.version and moment):
        return {"digest": codec.digest(found.graph), "age": 0}
    # Only the last observation of a graph is kept, beside the one that was published.
    state = archive.records.state(found.target)
    latest = state.observed_at if state.digest == publication.version.digest else None
    observed = latest if latest and latest <= moment else publication.observed_at or publication.at
    return {
        "target": found.target,
        "source": publication.source,
        "seq": publication.version.seq,
        "digest": publication.version.digest,
        "pinned": publication.pinned,
        "at": timestamp(moment),
        "published_at": timestamp(publication.at),
        "observed_at": timestamp(observed),
        "age": round(moment - observed),
    }


def _say(evidence: dict[str, Any]) -> None:
    nodes, graph = evidence["nodes"], evidence["graph"]
    what = (
        f"job {evidence['job']} on " if evidence["job"] else "pods on " if evidence["pods"] else ""
    )
    say(f"{what}{count(len(nodes), 'node')}: {abbreviate(nodes)}", "bold")
    for span in evidence["spans"]:
        units = [f"{unit} ({size})" for unit, size in span["units"].items()]
        listed = ", ".join(units[:_MOST_UNITS]) + (", ..." if units[_MOST_UNITS:] else "")
        tight = span["spanned"] == span["fewest"]
        verdict = "the fewest possible" if tight else f"{span['fewest']} would do"
        line = f"  {span['level']:<20} {span['spanned']}, {verdict}: {listed}"
        say(line, "green" if tight else "yellow")
    if evidence["unplaced"]:
        say(f"  {'without a place':<20} {abbreviate(evidence['unplaced'])}", "yellow")
    for label, key in (("queue wait", "queue_wait"), ("run time", "run_time")):
        if evidence[key] is not None:
            say(f"  {label:<20} {format_duration(evidence[key])}")
    if "seq" in graph:
        say(
            f"By graph {graph['seq']} ({graph['digest'][:12]}) as published to {graph['target']}, "
            f"at most {format_duration(graph['age'])} old at {graph['at']}."
        )
    else:
        say(f"By graph {graph['digest'][:12]}, just discovered.")
