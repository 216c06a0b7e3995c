"""`fabricmap report`: how were past jobs placed?"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from math import inf
from typing import Any

from fabricmap.cli import options, stored, subject, terminal
from fabricmap.cli.outcomes import count
from fabricmap.engines.slurm.accounting import read_jobs
from fabricmap.errors import BadInput, FabricmapError
from fabricmap.inputs.durations import format_duration
from fabricmap.inputs.text import read_text
from fabricmap.records.schema import Question
from fabricmap.reports.archive import Archive, parse_moment
from fabricmap.reports.cables import Period
from fabricmap.reports.page import render_table
from fabricmap.reports.placement import DayMap, maps_of, placement

_HEADER = (
    "nodes",
    "jobs",
    "fewest leaves",
    "fewest domains",
    "node-hours",
    "spread wider",
    "wait",
    "run",
)
_MOST_NAMES = 10


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--since", metavar="TIME", help="such as 2026-03-01 or 30d (default: 7d; with --jobs, all)")
    subject.add_pool(parser, "only pods that match [NAMESPACE:]SELECTOR")
    add("--jobs", metavar="FILE", help="saved output of `sacct -P`, in place of asking Slurm")
    stored.add_arguments(parser)
    options.add_source(parser)
    options.add_json(parser)
    add("--html", metavar="FILE", help="also write the report as one page")


def run(args: Namespace) -> int:
    subject.refuse_stray_flags(args)
    archive = stored.archive_of(args)
    since = parse_moment(args.since or "7d", archive.now) if args.since or not args.jobs else 0
    if args.jobs:
        found = _of_saved_jobs(args, archive, max(since, 0))
    elif args.provider:
        raise BadInput("--provider gives only the map; add --jobs FILE, saved from `sacct -P`")
    else:
        target, pool = subject.choose_pool(args, archive, "report")
        question = Question(kind="report", subject=pool, number=max(since, 0))
        found = stored.ask(args, archive, target, question)
    rows = [_HEADER, *map(_row, [*found["by_size"], found | {"size": "all"}])]
    title, notes = _title(found), list(_notes(found))
    if args.html:
        terminal.save(args.html, render_table(title, rows, notes))
    if args.json:
        terminal.say_json(found)
        return 0
    terminal.say(title, "bold")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if found["jobs"] else ():
        terminal.say("  ".join(map(str.rjust, row, widths)))
    for note in notes:
        terminal.say(note)
    return 0


def _of_saved_jobs(args: Namespace, archive: Archive, since: float) -> dict[str, Any]:
    jobs = read_jobs(read_text(args.jobs), since, args.partition or "")
    if args.provider:
        found = subject.discover_map(args, archive)
        today = DayMap(found.places, [Period(0, inf, list(found.graph.faults))])
        return placement(jobs, lambda _: today, archive.now)
    target = subject.choose_target(args, archive, "--jobs", [])
    spec = None if args.remote else archive.config.targets.get(target)

    @cache
    def members(partition: str) -> frozenset[str] | None:
        with suppress(FabricmapError):  # the report says where all nodes had to count
            if spec and partition and spec.engine_class.workloads == "job":
                return archive.config.open_engine(target, spec).read_capacity(partition).eligible
        return None

    known = (job._replace(eligible=members(job.pool)) for job in jobs)
    return placement(known, maps_of(archive, target, since), archive.now)


def _title(found: dict[str, Any]) -> str:
    jobs = f"{count(found['jobs'], 'job')} of two or more nodes"
    if not found["on_known_leaves"]:
        return jobs
    share = _share(found["on_fewest_leaves"], found["on_known_leaves"])
    return f"{jobs}: {share} on the fewest leaves"


def _share(part: float, whole: float) -> str:
    return f"{part / whole:.0%}" if whole else "-"


def _row(band: dict[str, Any]) -> tuple[str, ...]:
    times = (band["median_wait"], band["median_run"])
    return (
        band["size"],
        f"{band['jobs']:,}",
        _share(band["on_fewest_leaves"], band["on_known_leaves"]),
        _share(band["on_fewest_domains"], band["in_domains"]),
        f"{band['node_hours']:,.0f}",
        f"{band['wide_node_hours']:,.0f}",
        *("-" if each is None else format_duration(each) for each in times),
    )


def _notes(found: dict[str, Any]) -> Iterator[str]:
    for job in found["worst"]:
        yield (
            f"job {job['job']}: {job['size']:,} nodes on {job['leaves']:,} leaves, where "
            f"{job['fewest_leaves']:,} would do"
        )
    for key, words in (
        ("jobs_on_faulty_cables", "ran on faulty cables"),
        ("jobs_on_unknown_map", "had nodes that no kept map places, and are in no share"),
    ):
        if names := found[key]:
            listed = ", ".join(names[:_MOST_NAMES]) + (", ..." if names[_MOST_NAMES:] else "")
            yield f"{count(len(names), 'job')} {words}: {listed}"
    if found["unknown_partitions"]:
        named = ", ".join(filter(None, found["unknown_partitions"])) or "these jobs"
        yield f"The nodes that were open to {named} are not known, so fewest means among all nodes."
    if found["jobs"]:
        yield "Times are medians. A wait cannot be traced to topology, and no job's speed is known."
