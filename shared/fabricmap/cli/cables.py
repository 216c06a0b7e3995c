"""`fabricmap cables`: which cables are bad, gone or misplaced, and what to do about them."""

import csv
import io
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from math import inf
from pathlib import Path
from typing import NamedTuple

from fabricmap.backends.clock import timestamp
from fabricmap.cli import options, remote, stored, subject, terminal
from fabricmap.cli.outcomes import count
from fabricmap.config import Source
from fabricmap.discovery.asking import read_directly, read_plan
from fabricmap.errors import BadInput, unknown
from fabricmap.graph.cable_faults import PLAN_KINDS, find_faults, in_order
from fabricmap.graph.cable_life import is_accepted
from fabricmap.graph.cable_plan import with_plan
from fabricmap.graph.cables import Cable, CableMap, end
from fabricmap.graph.hostlist import abbreviate, compress, natural_key
from fabricmap.graph.model import CableFault
from fabricmap.inputs.durations import format_duration
from fabricmap.inputs.text import printable
from fabricmap.operations.accepting import Accepted, AcceptRequest, accept_devices
from fabricmap.records.acceptances import last_accepted
from fabricmap.reports.archive import Archive, NotFound, parse_moment
from fabricmap.reports.cables import cabled_sources, cables_at, describe_fault
from fabricmap.reports.faulty_nodes import nodes_to_avoid
from fabricmap.reports.work import WorkRow, work_rows

# Matches where a spreadsheet would start a formula. In many countries, `;` starts a new cell too.
_FORMULA = re.compile(r"""(?:^|(?<=;))(?=[\s'"]*[=+@-])""")
_HOW_ACCEPTANCE_ENDS = (
    "An acceptance ends when the fault is repaired, and the fault opens again if it gets worse. "
    "No command undoes an acceptance"
)


class Judged(NamedTuple):
    """A source's cables and their faults. `origin` tells which stored scan they are from."""

    fabric: CableMap
    faults: list[CableFault]
    accepted: Sequence[CableFault] = ()
    origin: str = ""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    stored.add_arguments(parser)
    stored.add_source_choice(parser)
    add(
        "--at",
        metavar="TIME",
        help="show the cables as they were at this time, such as 2026-03-01T14:00 or 2h",
    )
    options.add_source(parser)
    add("--plan", metavar="FILE_OR_SOURCE", help="also compare with a cabling plan, or a source")
    add("--check", action="store_true", help="exit 3 if a node is affected, or the plan differs")
    add("--work", action="store_true", help="list what a technician should do, one action a row")
    add(
        "--accept",
        metavar="NAME",
        help="accept this host or switch as it is now. Its faults are still listed, but fail no "
        f"--check and keep no node in quarantine. {_HOW_ACCEPTANCE_ENDS}",
    )
    form = parser.add_mutually_exclusive_group()
    options.add_json(form)
    form.add_argument(
        "--csv",
        action="store_true",
        help="print the cables as CSV, which --plan can read; with --work, print the actions",
    )
    form.add_argument("--nodes", action="store_true", help="print the affected nodes' host list")
    add(
        "--target",
        metavar="NAME",
        help="with --nodes, list only this target's nodes (default: Slurm's)",
    )


def run(args: Namespace) -> int:
    subject.refuse_stray_flags(args)
    if args.work and args.nodes:
        raise BadInput("--work lists actions and --nodes lists nodes; give one of them")
    archive = stored.archive_of(args)
    if args.accept is not None:
        return _accept(args, archive)
    judged = _judged(args, archive)
    if args.plan:
        if len(judged) > 1:
            raise BadInput(f"choose the source to compare with --source: {', '.join(judged)}")
        plan = _plan(args, archive)
        judged = {
            name: scan._replace(faults=with_plan(scan.fabric, scan.faults, plan))
            for name, scan in judged.items()
        }
    cables = [cable for scan in judged.values() for cable in scan.fabric.cables]
    faults = in_order(fault for scan in judged.values() for fault in scan.faults)
    accepted = in_order(fault for scan in judged.values() for fault in scan.accepted)
    nodes = {node for fault in faults for node in fault.nodes}
    if args.work:
        _say_work(args, work_rows(faults), accepted)
    elif args.json:
        terminal.say_json(
            {
                "cables": len(cables),
                "faults": list(map(describe_fault, faults)),
                "accepted": list(map(describe_fault, accepted)),
            }
        )
    elif args.csv:
        cables.sort(key=lambda cable: natural_key(f"{cable.a} {cable.a_port} {cable.b}"))
        rows = ((*cable.link, cable.rate) for cable in cables)
        terminal.say_verbatim(_sheet(("a", "a_port", "b", "b_port", "speed"), rows))
    elif args.nodes and nodes:
        if avoided := nodes_to_avoid(archive, nodes, judged, args.target):
            terminal.say(compress(avoided))
    elif not args.nodes:
        _say_faults(faults, accepted, len(nodes), len(cables))
    if not (args.json or args.csv or args.nodes):
        for origin in filter(None, (scan.origin for scan in judged.values())):
            terminal.say(origin, "dim")
    return 3 if args.check and (nodes or any(fault.kind in PLAN_KINDS for fault in faults)) else 0


def _say_faults(
    faults: Sequence[CableFault], accepted: Sequence[CableFault], nodes: int, cables: int
) -> None:
    for fault in faults:
        since = f" (since {timestamp(fault.since)})" if fault.since else ""
        unseen = "; it is off the fabric now, so no repair can be seen" * fault.is_unseen
        line = f"{fault.kind:<13} {fault.message}{since}{unseen}"
        terminal.say(line, "red" if fault.nodes else None)
    for fault in accepted:
        terminal.say(f"{'accepted':<13} {fault.kind}: {fault.message}", "yellow")
    noun = "open fault" if accepted else "fault"
    found = f"{count(len(faults), noun)} on {count(nodes, 'node')}," if faults else f"No {noun}"
    also = f", and {len(accepted):,} accepted. {_HOW_ACCEPTANCE_ENDS}." if accepted else ""
    terminal.say(f"{found} among {count(cables, 'cable')}{also}")


def _accept(args: Namespace, archive: Archive) -> int:
    for flag in ("at", "provider", "plan", "check", "work", "csv", "nodes"):
        if getattr(args, flag):
            raise BadInput(f"--accept changes the stored faults, and cannot be given with --{flag}")
    request = AcceptRequest.parse({"name": args.accept, "source": args.source})
    if args.remote:
        body = request.model_dump(exclude_none=True)
        accepted = Accepted.model_validate(
            remote.document(args.remote, "/v1/acceptances", {}, body)
        )
    else:
        accepted = accept_devices(archive, request)
    if args.json:
        terminal.say_json(accepted.model_dump())
        return 0
    for fault in accepted.closed:
        terminal.say(f"accepted: {fault}")
    for fault in accepted.still_open:
        terminal.say(f"still open, since it is about a switch: {fault}", "yellow")
    names = abbreviate({name for names in accepted.names.values() for name in names})
    terminal.say(
        f"Accepted {names}, with {count(len(accepted.closed), 'open fault')}. A quarantined node "
        "that has no other fault returns at the next refresh."
    )
    terminal.say(f"{_HOW_ACCEPTANCE_ENDS}.")
    return 0


def _say_work(args: Namespace, rows: Sequence[WorkRow], accepted: Sequence[CableFault]) -> None:
    if args.json:
        terminal.say_json({"work": [row._asdict() for row in rows]})
    elif args.csv:
        cells = ((*row[:6], compress(row.nodes), row.reason) for row in rows)
        terminal.say_verbatim(_sheet(WorkRow._fields, cells))
    else:
        for row in rows:
            ends = " - ".join(
                filter(None, (end(*row[1:3], is_host=row.a in row.nodes), end(*row[3:5])))
            )
            terminal.say(f"{row.kind:<13} {f'{ends}: ' if ends else ''}{row.action}")
        if not rows:
            terminal.say("No work: no fault is open")
        if accepted:
            terminal.say(
                f"Left out: {count(len(accepted), 'accepted fault')}; see `fabricmap cables`"
            )


def _judged(args: Namespace, archive: Archive) -> dict[str, Judged]:
    """Return each source's stored cables and faults, or scan the sources if none are stored."""
    config = archive.config
    if args.provider:
        if args.at or args.source or args.remote:
            raise BadInput("--at, --source and --remote read a store, and --provider does not")
        name, source = subject.source_of_flags(args, config)
        return {name: _scanned(archive, name, source)}
    kept = cabled_sources(archive, args.source)
    names = config.with_inputs([args.source] if args.source else config.sources)
    fed = config.with_inputs(target.source for target in config.targets.values())
    # A source that only serves as a plan is not judged itself.
    chosen = [
        n for n in kept or names if n != args.plan and (args.source or n in (fed or kept or names))
    ]
    if kept:
        moment = parse_moment(args.at, archive.now) if args.at else inf
        records = {name: cables_at(archive, name, kept[name], moment) for name in chosen}
        judged = {}
        for name, record in records.items():
            # An acceptance counts at once, although only the next refresh stores its effect.
            accepted_at = {} if args.at else last_accepted(config, archive.records, name)
            faults = [fault for fault in record.faults if not is_accepted(fault, accepted_at)]
            open_keys = {fault.key for fault in faults}
            accepted = {
                f.key: f for f in (*record.accepted, *record.faults) if f.key not in open_keys
            }
            origin = "" if args.at else _describe_last_scan(archive, name)
            judged[name] = Judged(record.fabric, faults, list(accepted.values()), origin)
    else:
        live = {} if args.at or args.remote else {n: config.sources[n] for n in chosen}
        judged = {n: _scanned(archive, n, s) for n, s in live.items() if s.provider_class.cabled}
    if not judged:
        raise NotFound(
            f"{config.store_url} has no cables of {args.source or 'any source'}. "
            "Run `apply` with a source that reads cables, or give --provider and --input"
        )
    return judged


def _describe_last_scan(archive: Archive, source: str) -> str:
    """Say how old a source's stored scan is, and how to get a newer one."""
    head = archive.records.head(source)
    age = format_duration(max(0, round(archive.now - head.seen_at)))
    apply = "`fabricmap apply`"
    remedy = f"wait for the next refresh, or run {apply}"
    if head.failure:
        remedy = f"mend this error and run {apply}: {head.failure.message}"
    elif head.saved_scan:
        remedy = f"save a new scan to {head.saved_scan.path}, and run {apply}"
    return (
        f"This is from the last scan of source {source}, {age} ago ({timestamp(head.seen_at)}). "
        f"For a newer one, {remedy}."
    )


def _scanned(archive: Archive, name: str, source: Source) -> Judged:
    if not source.provider_class.cabled:
        raise BadInput(f"provider {source.provider} tells where nodes are, but lists no cables")
    with terminal.progress("discovering"):
        graph = read_directly(archive.config, name, source, cables=True)
    terminal.tell_findings(finding for finding in graph.findings if finding.kind != "miscabled")
    fabric = graph.cables or CableMap((), {})
    return Judged(fabric, find_faults(fabric, graph))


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
        plan = read_plan(config, name, source)
    terminal.tell_findings(plan.findings)
    return plan.cables


def _sheet(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Write CSV in which a name stays text. What would run as a formula gets a `'` before it."""
    sheet = io.StringIO()
    plain = csv.writer(sheet, lineterminator="\n")
    quoting = csv.writer(sheet, lineterminator="\n", quoting=csv.QUOTE_ALL)
    plain.writerow(header)
    for row in rows:
        cells = [_FORMULA.sub("'", printable(cell)) for cell in row]
        (quoting if any(";" in cell for cell in cells) else plain).writerow(cells)
    return sheet.getvalue()
