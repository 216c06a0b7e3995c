"""`fabricmap status`: is the map current?"""

from argparse import ArgumentParser, Namespace
from collections import defaultdict

from fabricmap.cli import options, remote, stored
from fabricmap.cli.outcomes import count
from fabricmap.cli.terminal import say, say_json
from fabricmap.errors import BadInput, unknown
from fabricmap.graph.hostlist import abbreviate
from fabricmap.graph.join import unplaced_findings
from fabricmap.inputs.durations import format_duration
from fabricmap.publishing.status import ALARMING, Status

_MOST_FINDINGS = 20


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)
    options.add_targets(parser)
    options.add_json(parser)
    remote.add_arguments(parser)
    parser.add_argument(
        "--check",
        action="store_true",
        help=f"exit 3 if a target is {', '.join(ALARMING)}, suspended, or has unpublished changes",
    )


def run(args: Namespace) -> int:
    statuses = _from_remote(args) if args.remote else _from_store(args)
    if args.json:
        say_json({"targets": [status.document() for status in statuses]})
    else:
        for status in statuses:
            _say(status)
    return 3 if args.check and any(status.needs_attention for status in statuses) else 0


def _from_store(args: Namespace) -> list[Status]:
    archive = stored.archive_of(args)
    return archive.statuses(archive.targets(args.target))


def _from_remote(args: Namespace) -> list[Status]:
    statuses = remote.statuses(args.remote)
    for name in args.target:
        if name not in statuses:
            raise BadInput(unknown("target", name, statuses))
    if not statuses:
        raise BadInput(f"{args.remote} knows no target")
    return [statuses[name] for name in args.target or statuses]


def _verdict(status: Status) -> tuple[str, str]:
    never = "not compared" if status.observe_only else "not published"
    spelt = {
        "stale": "stale" if status.observed_at else never,
        "pinned": f"pinned to graph {status.pinned}",
        "drift": f"{count(status.drift, 'change')} not applied",
    }
    words = ", ".join(spelt.get(state, state) for state in status.causes)
    colour = "red" if any(status.alarms.values()) else "yellow" if words else "green"
    return (words or "current") + " (only observing)" * status.observe_only, colour


def _quarantine_lines(reasons: dict[str, str]) -> list[str]:
    """Return one line for each reason, since one fault can take all nodes of a switch."""
    nodes_of = defaultdict(list)
    for node, reason in reasons.items():
        nodes_of[reason].append(node)
    lines = [f"{abbreviate(nodes)}: {reason}" for reason, nodes in nodes_of.items()]
    return lines[:_MOST_FINDINGS] + ["... --json lists all"] * (len(lines) > _MOST_FINDINGS)


def _say(status: Status) -> None:
    words, colour = _verdict(status)
    say(f"{status.target}: {words}", colour)
    limit = f", at most {format_duration(status.max_age)}" if status.max_age else ""
    age = "" if status.age is None else f" ({format_duration(status.age)} ago{limit})"
    faults = status.cable_faults
    # Under `observeOnly`, these would be the graph and time of the last agreement, however old.
    is_writing = not status.observe_only
    rows = [
        ("mode", status.observe_only and "observeOnly: fabricmap compares, and writes nothing"),
        ("source", status.source and f"{status.source} ({status.provider or 'no graph yet'})"),
        ("merges", ", ".join(f"{n} ({at or 'no graph yet'})" for n, at in status.inputs.items())),
        ("engine", status.engine),
        ("graph", is_writing and status.digest and f"{status.seq} ({status.digest[:12]})"),
        ("observed", status.observed_at and status.observed_at + age),
        ("compared", status.compared_at),
        ("published", is_writing and status.published_at),
        ("read back", is_writing and status.verified_at),
        ("nodes", f"{status.placed:,} placed, {len(status.unplaced):,} unplaced"),
        ("cables", faults and f"{count(faults, 'fault')}; `fabricmap cables` lists them"),
        *(("quarantine", line) for line in _quarantine_lines(status.quarantined)),
        *(("unplaced", finding.message) for finding in unplaced_findings(status.unplaced)),
        *(("finding", finding) for finding in status.findings[:_MOST_FINDINGS]),
        ("finding", len(status.findings) > _MOST_FINDINGS and "... --json lists all"),
        ("force", status.force),
        ("error", not status.failing and status.error),
        *status.causes.items(),
    ]
    for label, text in rows:
        if text:
            say(f"  {label:<10} {text}")
