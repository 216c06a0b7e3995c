"""`fabricmap cables`: which cables are slow, gone or misplaced."""

import csv
import io
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from math import inf
from pathlib import Path

from fabricmap.backends.clock import timestamp
from fabricmap.cli import options, stored, subject, terminal
from fabricmap.cli.outcomes import count
from fabricmap.config import Source
from fabricmap.discovery.asking import read_directly, read_plan
from fabricmap.errors import BadInput, unknown
from fabricmap.graph.cable_faults import PLAN_KINDS, find_faults, in_order
from fabricmap.graph.cable_plan import with_plan
from fabricmap.graph.cables import Cable, CableMap
from fabricmap.graph.hostlist import compress, natural_key
from fabricmap.graph.model import CableFault
from fabricmap.reports.archive import Archive, NotFound, parse_moment
from fabricmap.reports.cables import cabled_sources, cables_at, describe_fault, scheduler_names

Judged = tuple[CableMap, list[CableFault]]


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    stored.add_arguments(parser)
    stored.add_source_choice(parser)
    add("--at", metavar="TIME", help="as they were then, such as 2026-03-01T14:00 or 2h")
    options.add_source(parser)
    add("--plan", metavar="FILE_OR_SOURCE", help="also compare with a cabling plan, or a source")
    add("--check", action="store_true", help="exit 3 if a node is affected, or the plan differs")
    form = parser.add_mutually_exclusive_group()
    options.add_json(form)
    form.add_argument("--csv", action="store_true", help="list the cables, as a valid plan")
    form.add_argument("--nodes", action="store_true", help="print the affected nodes' host list")


def run(args: Namespace) -> int:
    subject.refuse_stray_flags(args)
    archive = stored.archive_of(args)
    judged = _judged(args, archive)
    if args.plan:
        if len(judged) > 1:
            raise BadInput(f"choose the source to compare with --source: {', '.join(judged)}")
        plan = _plan(args, archive)
        judged = {n: (each, with_plan(each, own, plan)) for n, (each, own) in judged.items()}
    cables = [cable for fabric, _ in judged.values() for cable in fabric.cables]
    faults = in_order(fault for _, own in judged.values() for fault in own)
    nodes = {node for fault in faults for node in fault.nodes}
    if args.json:
        terminal.say_json({"cables": len(cables), "faults": list(map(describe_fault, faults))})
    elif args.csv:
        terminal.say_verbatim(_sheet(cables))
    elif args.nodes and nodes:
        names = {k: v for name in judged for k, v in scheduler_names(archive, name).items()}
        terminal.say(compress(names.get(node, node) for node in nodes))
    elif not args.nodes:
        for fault in faults:
            since = f" (since {timestamp(fault.since)})" if fault.since else ""
            terminal.say(f"{fault.kind:<13} {fault.message}{since}", "red" if fault.nodes else None)
        found = f"{count(len(faults), 'fault')} on {count(len(nodes), 'node')}," if faults else ""
        terminal.say(f"{found or 'No fault'} among {count(len(cables), 'cable')}")
    return 3 if args.check and (nodes or any(each.kind in PLAN_KINDS for each in faults)) else 0


def _judged(args: Namespace, archive: Archive) -> dict[str, Judged]:
    """By source: as stored, or where nothing is, as found now."""
    config = archive.config
    if args.provider:
        if args.at or args.source or args.remote:
            raise BadInput("--at, --source and --remote read a store, and --provider does not")
        name, source = subject.source_of_flags(args, config)
        return {name: _scanned(archive, name, source)}
    kept = cabled_sources(archive, args.source)
    names = config.with_inputs([args.source] if args.source else config.sources)
    fed = config.with_inputs(each.source for each in config.targets.values())
    # A source that only serves as a plan is not judged itself.
    chosen = [
        n for n in kept or names if n != args.plan and (args.source or n in (fed or kept or names))
    ]
    if kept:
        moment = parse_moment(args.at, archive.now) if args.at else inf
        records = {name: cables_at(archive, name, kept[name], moment) for name in chosen}
        judged = {name: (each.fabric, each.faults) for name, each in records.items()}
    else:
        live = {} if args.at or args.remote else {n: config.sources[n] for n in chosen}
        judged = {n: _scanned(archive, n, s) for n, s in live.items() if s.provider_class.cabled}
    if not judged:
        raise NotFound(
            f"{config.store_url} has no cables of {args.source or 'any source'}. "
            "Run `apply` with a source that reads cables, or give --provider and --input"
        )
    return judged


def _scanned(archive: Archive, name: str, source: Source) -> Judged:
    if not source.provider_class.cabled:
        raise BadInput(f"provider {source.provider} tells where nodes are, but lists no cables")
    with terminal.progress("discovering"):
        graph = read_directly(archive.config, name, source, cables=True)
    terminal.tell_findings(each for each in graph.findings if each.kind != "miscabled")
    fabric = graph.cables or CableMap((), {})
    return fabric, find_faults(fabric, graph)


def _plan(args: Namespace, archive: Archive) -> Sequence[Cable]:
    config, name = archive.config, args.plan
    source = config.sources.get(name)
    if source is None and name != "-" and not Path(name).expanduser().exists():
        raise BadInput(f"--plan: no such file, and {unknown('source', name, config.sources)}")
    if source and (args.remote or source.run_on):
        if versions := cabled_sources(archive, name).get(name):
            return cables_at(archive, name, versions, inf).cables
        raise NotFound(f"source {name} runs elsewhere, and has stored no cables")
    source = source or Source.parse({"provider": "cables", "params": {"input": name}})
    with terminal.progress("reading the plan"):
        return read_plan(config, name, source)


def _sheet(cables: Iterable[Cable]) -> str:
    """A spreadsheet would run a cell that begins with `=`, so it gets a `'` first."""
    sheet = io.StringIO()
    writer = csv.writer(sheet, lineterminator="\n")
    writer.writerow(("a", "a_port", "b", "b_port", "speed"))
    for cable in sorted(cables, key=lambda each: natural_key(f"{each.a} {each.a_port} {each.b}")):
        cells = (*cable[:4], cable.rate)
        writer.writerow("'" * cell.lstrip("'").startswith(tuple("=+-@")) + cell for cell in cells)
    return sheet.getvalue()
