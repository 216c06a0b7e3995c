"""`fabricmap history`: one timeline of a source's graphs, faults, quarantines and writes."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fabricmap.backends.clock import timestamp
from fabricmap.cli import options, stored
from fabricmap.cli.outcomes import count
from fabricmap.cli.terminal import progress, say, say_json
from fabricmap.errors import FabricmapError
from fabricmap.graph.diff import diff
from fabricmap.graph.hostlist import abbreviate
from fabricmap.operations.rollback import RollbackChoice
from fabricmap.publishing.status import target_names
from fabricmap.records.schema import Head
from fabricmap.records.store import Corrupt
from fabricmap.reports.archive import Archive
from fabricmap.reports.timeline import events_of


def add_arguments(parser: ArgumentParser) -> None:
    stored.add_arguments(parser)
    stored.add_source_choice(parser)
    options.add_json(parser)
    parser.add_argument(
        "-n", "--limit", type=int, default=20, help="list at most this many entries (default: 20)"
    )
    parser.add_argument("--graphs", action="store_true", help="list only the graphs")


def run(args: Namespace) -> int:
    archive = stored.archive_of(args)
    source, head = archive.source(args.source)
    limit = max(args.limit, 1)
    with progress("reading the history"):
        graphs = _graphs(archive, source, head, limit)
        events = [] if args.graphs else events_of(archive, source)
    if args.json:
        newest = [event._asdict() | {"at": timestamp(event.at)} for event in events[::-1][:limit]]
        entries = [entry | {"at": timestamp(entry["at"])} for entry in reversed(graphs)]
        say_json({"source": source, "graphs": entries, "events": newest})
        return 0
    say(f"{source} ({head.provider}), last observed {timestamp(head.seen_at)}", "bold")
    rows = [(entry["at"], f"graph {entry['seq']}", _describe_graph(entry)) for entry in graphs]
    say(f"{'TIME':<20}  {'EVENT':<11}  WHAT HAPPENED", "dim")
    for at, kind, words in sorted([*rows, *events], key=lambda row: row[0])[::-1][:limit]:
        say(f"{timestamp(at)}  {kind:<11}  {words}")
    if len(head.history) + len(events) > limit:
        say(f"{len(head.history) + len(events) - limit:,} more are kept; -n lists them", "dim")
    for line in _describe_rollbacks(archive, source):
        say(line)
    return 0


def _describe_rollbacks(archive: Archive, source: str) -> Iterator[str]:
    """Say which graph `rollback` would go back to, for each target that has an earlier one."""
    for name in target_names(archive.config, archive.records):
        with suppress(FabricmapError):  # it has none, or its records cannot be read from here
            state = archive.records.state(name)
            if state.source != source or not state.seq or state.comparison:
                continue
            origin, earlier = RollbackChoice(archive, name, state.destination).graph(None)
            line = (
                f"`fabricmap rollback` would take target {name} from graph {state.seq} "
                f"back to graph {earlier.seq}"
            )
            if origin == source:
                flag = f" --source {source}" * (len(archive.config.sources) > 1)
                command = f"fabricmap diff {state.seq} {earlier.seq}{flag}"
                yield f"{line}; `{command}` shows what would change."
            else:
                yield f"{line} of source {origin}."


def _graphs(archive: Archive, source: str, head: Head, limit: int) -> list[dict[str, Any]]:
    """Describe the last graphs, oldest first, each with what it changed."""
    published = [entry for entry in archive.all_published if entry.source == source]
    entries: list[dict[str, Any]] = []
    names: dict[str, str] = {}
    before = None
    for version in head.history[-limit - 1 :]:
        targets = sorted({entry.target for entry in published if entry.seq == version.seq})
        entry: dict[str, Any] = version.model_dump() | {
            "changes": None,
            "nodes": {},
            "published_to": targets,
        }
        entries.append(entry)
        try:
            graph = archive.records.graph_or_equal(source, version)
        except Corrupt as error:
            entry["error"] = str(error)
            continue
        names |= archive.node_names(source, version)
        if before:
            nodes = defaultdict(list)
            for change in diff(before, graph, names):
                nodes[change.kind].append(change.node)
            entry["changes"] = {kind: len(alike) for kind, alike in nodes.items()}
            entry["nodes"] = {kind: abbreviate(alike, 60) for kind, alike in nodes.items()}
        before = graph
    return entries[-limit:]


def _describe_graph(entry: dict[str, Any]) -> str:
    if entry["changes"] is None:
        words = entry.get("error", "no earlier graph is stored")
    else:
        changes = (
            f"{count(number, 'node')} {kind} ({entry['nodes'][kind]})"
            for kind, number in entry["changes"].items()
        )
        words = ", ".join(changes) or "no node changed its place"
    where = (
        f"; later published to {', '.join(entry['published_to'])}" if entry["published_to"] else ""
    )
    return f"{words}; the source has {count(entry['instances'], 'node')}{where}"
