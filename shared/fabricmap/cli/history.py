"""`fabricmap history`: one timeline of a source's graphs, faults, quarantines and writes."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from typing import Any

from fabricmap.backends.clock import timestamp
from fabricmap.cli import options, stored
from fabricmap.cli.outcomes import count
from fabricmap.cli.terminal import progress, say, say_json
from fabricmap.graph.diff import diff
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
    lines = [(entry["at"], _graph_line(entry)) for entry in graphs]
    lines += [(at, f"{'':>5}  {timestamp(at)}  {kind:<12}  {words}") for at, kind, words in events]
    for _, line in sorted(lines, key=lambda line: line[0])[::-1][:limit]:
        say(line)
    if len(head.history) + len(events) > limit:
        say(f"{len(head.history) + len(events) - limit:,} more are kept; -n lists them", "dim")
    return 0


def _graphs(archive: Archive, source: str, head: Head, limit: int) -> list[dict[str, Any]]:
    """Describe the last graphs, oldest first, each with what it changed."""
    published = [entry for entry in archive.all_published if entry.source == source]
    entries: list[dict[str, Any]] = []
    names: dict[str, str] = {}
    before = None
    for version in head.history[-limit - 1 :]:
        targets = sorted({entry.target for entry in published if entry.seq == version.seq})
        entry = version.model_dump() | {"changes": None, "published_to": targets}
        entries.append(entry)
        try:
            graph = archive.records.graph_or_equal(source, version)
        except Corrupt as error:
            entry["error"] = str(error)
            continue
        names |= archive.node_names(source, version)
        if before:
            entry["changes"] = Counter(change.kind for change in diff(before, graph, names))
        before = graph
    return entries[-limit:]


def _graph_line(entry: dict[str, Any]) -> str:
    if entry["changes"] is None:
        words = entry.get("error", "the oldest that is kept")
    else:
        changes = (f"{number:,} {kind}" for kind, number in entry["changes"].items())
        words = ", ".join(changes) or "no place changed"
    where = f"; published to {', '.join(entry['published_to'])}" if entry["published_to"] else ""
    size, at = count(entry["instances"], "instance"), timestamp(entry["at"])
    return f"{entry['seq']:>5}  {at}  {entry['digest'][:12]}  {size}: {words}{where}"
