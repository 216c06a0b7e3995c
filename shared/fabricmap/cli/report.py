"""`fabricmap report`: how were past jobs placed?"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from math import inf
from pathlib import Path

from fabricmap.cli import options, stored, subject, terminal
from fabricmap.engines.slurm.accounting import Members, read_jobs
from fabricmap.engines.slurm.saved_partitions import read_saved_partitions
from fabricmap.errors import BadInput, FabricmapError
from fabricmap.graph import Finding
from fabricmap.inputs.text import read_text
from fabricmap.records.schema import FOR_EVER, Question
from fabricmap.reports import placement_words as words
from fabricmap.reports.archive import Archive, parse_moment
from fabricmap.reports.cables import Period
from fabricmap.reports.day_map import DayMap, first_publication, maps_of
from fabricmap.reports.page.report import render_report
from fabricmap.reports.placement import Document, placement


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--since",
        metavar="TIME",
        help="count the jobs since this time, such as 2026-03-01 or 30d (default: 7d; with "
        "--jobs, all)",
    )
    add(
        "--split",
        metavar="TIME",
        help="compare the jobs before and after this time (default: the first publication)",
    )
    subject.add_pool(parser, "only pods that match [NAMESPACE:]SELECTOR")
    add("--jobs", metavar="FILE", help="saved output of `sacct`, in place of asking Slurm")
    add("--partitions", metavar="FILE", help="for --jobs, saved `scontrol show partition`")
    stored.add_arguments(parser)
    options.add_source(parser)
    options.add_json(parser)
    add("--html", metavar="FILE", help="also write the report as one page")
    add("--cluster", metavar="NAME", help="what to call the cluster (default: the target's name)")


def run(args: Namespace) -> int:
    subject.refuse_stray_flags(args)
    report = _report(args, stored.archive_of(args))
    if args.html:
        terminal.save(args.html, render_report(report))
    if args.json:
        terminal.say_json(report)
        terminal.tell_messages(report["findings"])
    else:
        _say(report)
    return 0


def _report(args: Namespace, archive: Archive) -> Document:
    if not args.jobs and (args.provider or args.partitions):
        flag = "--provider" if args.provider else "--partitions"
        raise BadInput(f"{flag} is for saved jobs; add --jobs FILE, saved from `sacct -P`")
    since = _second(args.since or "7d", archive) if args.since or not args.jobs else 0
    split: float | None = _second(args.split, archive) if args.split else None
    if args.provider:
        found = subject.discover_map(args, archive)
        today = DayMap(found.places, [Period(0, inf, list(found.graph.faults))])
        report = _of_saved_jobs(args, lambda _: today, lambda _: None, since, archive.now, split)
        name = f"the cluster of {Path(args.input).name if args.input else args.provider}"
        return {"cluster": args.cluster or name} | report
    if args.jobs:
        target, pool = subject.choose_target(args, archive, "--jobs", []), ""
    else:
        target, pool = subject.choose_pool(args, archive, "report")
    if split is None:
        split = first_publication(archive, target)
    if args.jobs:
        maps, members = maps_of(archive, target, since), _live_members(args, archive, target)
        report = _of_saved_jobs(args, maps, members, since, archive.now, split)
    else:
        question = Question(kind="report", subject=pool, number=since, split=split)
        report = stored.ask(args, archive, target, question)
    return {"cluster": args.cluster or target, "findings": []} | report


def _second(text: str, archive: Archive) -> int:
    """Read a time to the second, as schedulers record it."""
    return int(min(max(parse_moment(text, archive.now), 0), FOR_EVER))


def _of_saved_jobs(
    args: Namespace,
    map_at: Callable[[float], DayMap],
    members: Members,
    since: float,
    now: float,
    split: float | None,
) -> Document:
    findings: list[Finding] = []
    if args.partitions:
        partitions, findings = read_saved_partitions(read_text(args.partitions))
        members = partitions.get
    jobs, unread = read_jobs(read_text(args.jobs), since, args.partition or "", members)
    messages = [finding.message for finding in findings + unread]
    return placement(jobs, map_at, now, split) | {"findings": messages}


def _live_members(args: Namespace, archive: Archive, target: str) -> Members:
    """Ask Slurm for each partition's nodes, if it can be reached from here."""
    spec = None if args.remote else archive.config.targets.get(target)

    @cache
    def members(partition: str) -> frozenset[str] | None:
        with suppress(FabricmapError):  # The report says where all nodes had to count.
            if spec and partition and spec.engine_class.workloads == "job":
                return archive.config.open_engine(target, spec).read_capacity(partition).eligible
        return None

    return members


def _say(report: Document) -> None:
    terminal.say(words.headline(report), "bold")
    if report["first_start"]:
        terminal.say(f"{report['cluster']}, {words.period(report)}")
    if report["judged"]:
        terminal.say(words.TERMS, "dim")
    for table in words.tables(report):
        terminal.say()
        terminal.say(table.heading, "bold")
        widths = [max(map(len, column)) for column in zip(*table.rows, strict=True)]
        for name, *cells in table.rows:
            terminal.say("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))
        if table.explanation:
            terminal.say(table.explanation, "dim")
    if report["worst"]:
        terminal.say()
        terminal.say("The worst-placed jobs", "bold")
    for job in report["worst"]:
        terminal.say(f"job {job['job']}: {job['size']:,} nodes on {words.how_spread(job)}")
    if notes := list(words.notes(report)):
        terminal.say()
    for note in notes:
        terminal.say(note)
