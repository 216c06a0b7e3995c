"""`fabricmap history`: a source's graphs, newest first, with what each changed."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from typing import Any

from fabricmap.backends.clock import timestamp
from fabricmap.cli import options, stored
from fabricmap.cli.outcomes import count
from fabricmap.cli.terminal import progress, say, say_json
from fabricmap.graph.diff import diff
from fabricmap.records.store import Corrupt


def add_arguments(parser: ArgumentParser) -> None:
    stored.add_arguments(parser)
    stored.add_source_choice(parser)
    options.add_json(parser)
    parser.add_argument(
        "-n", "--limit", type=int, default=20, help="list at most this many graphs (default: 20)"
    )


def run(args: Namespace) -> int:
    archive = stored.archive_of(args)
    source, head = archive.source(args.source)
    shown = head.history[-max(args.limit, 1) :]
    published = [each for each in archive.all_published if each.source == source]
    entries: list[dict[str, Any]] = []
    names: dict[str, str] = {}
    before = None
    with progress("reading the history"):
        for version in head.history[-len(shown) - 1 :]:
            targets = sorted({each.target for each in published if each.seq == version.seq})
            entry = version.model_dump() | {"at": timestamp(version.at)}
            entry |= {"changes": None, "published_to": targets}
            entries.append(entry)
            try:
                graph = archive.records.graph_or_equal(source, version)
            except Corrupt as error:
                entry["error"] = str(error)
                continue
            names |= archive.node_names(source, version)
            if before:
                entry["changes"] = Counter(each.kind for each in diff(before, graph, names))
            before = graph
    entries = entries[::-1][: len(shown)]
    if args.json:
        say_json({"source": source, "graphs": entries})
        return 0
    say(f"{source} ({head.provider}), last observed {timestamp(head.observed_at)}", "bold")
    for entry in entries:
        words = ", ".join(f"{n:,} {kind}" for kind, n in (entry["changes"] or {}).items())
        words = (
            "the oldest that is kept" if entry["changes"] is None else words or "no place changed"
        )
        words = entry.get("error", words)
        where = (
            f"; published to {', '.join(entry['published_to'])}" if entry["published_to"] else ""
        )
        size = count(entry["instances"], "instance")
        say(f"{entry['seq']:>5}  {entry['at']}  {entry['digest'][:12]}  {size}: {words}{where}")
    return 0
