"""`fabricmap diff`: what changed between two graphs, in words."""

from argparse import ArgumentParser, Namespace
from collections import Counter

from fabricmap.backends.clock import timestamp
from fabricmap.cli import options, stored
from fabricmap.cli.terminal import say, say_json
from fabricmap.graph import Instance
from fabricmap.graph.diff import describe_differences, diff
from fabricmap.records.schema import Version

_MARKS = {"added": ("+", "green"), "removed": ("-", "red")}
_MOST_LINES = 200


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "before", nargs="?", help=f"{stored.GRAPH_HELP} (default: the last but one)"
    )
    parser.add_argument("after", nargs="?", help="the graph to compare it with (default: the last)")
    stored.add_arguments(parser)
    stored.add_source_choice(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    archive = stored.archive_of(args)
    source, head = archive.source(args.source)
    after = archive.version(head, args.after)
    if args.before is None:
        origin, before = archive.before_the_last(source, head)
    else:
        origin, before = source, archive.version(head, args.before)
    old, new = (
        archive.records.graph_or_equal(origin, before),
        archive.records.graph_or_equal(source, after),
    )
    names = archive.node_names(origin, before) | archive.node_names(source, after)
    differences = diff(old, new, names)
    if args.json:
        changes = [
            {"kind": kind, "node": node, "before": _place(was), "after": _place(now)}
            for kind, node, was, now in differences
        ]
        ends = {"before": _version(origin, before), "after": _version(source, after)}
        say_json({"source": source, **ends, "changes": changes})
        return 0
    first, last = (f"graph {version.seq} ({timestamp(version.at)})" for version in (before, after))
    say(f"{source}: from {first}{'' if origin == source else f' of {origin}'} to {last}", "bold")
    lines = describe_differences(differences, {**old.readable, **new.readable})
    for line in lines[:_MOST_LINES]:
        mark, colour = _MARKS.get(line.kind, ("~", "yellow"))
        say(f"  {mark} {line.text}", colour)
    if len(lines) > _MOST_LINES:
        say("  ... --json lists all")
    counts = Counter(difference.kind for difference in differences)
    say(", ".join(f"{n:,} {kind}" for kind, n in counts.items()) or "No node changed its place.")
    if lines:
        say(
            "Switches are named as in the source. The scheduler may have other names for them.",
            "dim",
        )
    return 0


def _version(source: str, version: Version) -> dict[str, object]:
    return version.model_dump() | {"source": source, "at": timestamp(version.at)}


def _place(instance: Instance | None) -> dict[str, object] | None:
    if instance is None:
        return None
    return {key: getattr(instance, key) for key in ("id", "path", "domain", "subdomain")}
