"""`fabricmap show`: the fabric as a tree, or as a page."""

import re
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from fabricmap.backends.clock import timestamp
from fabricmap.cli import options, stored, subject, terminal
from fabricmap.errors import BadInput
from fabricmap.graph import codec
from fabricmap.limits import MAX_TIERS
from fabricmap.reports.archive import Map
from fabricmap.reports.page import render_page
from fabricmap.reports.picture import Picture, stored_picture, tree_lines
from fabricmap.reports.scheduler_view import as_scheduled, naming_map, picture_of_map


def add_arguments(parser: ArgumentParser) -> None:
    subject.add_arguments(parser)
    stored.add_source_choice(parser)
    options.add_json(parser)
    parser.add_argument(
        "--html", nargs="?", const="-", metavar="FILE", help="write one self-contained page"
    )
    parser.add_argument(
        "--depth", type=int, default=MAX_TIERS + 1, help="draw only this many levels of the tree"
    )


def run(args: Namespace) -> int:
    if args.html and re.search(r"\[[0-9,-]+\]$|\[[0-9,-]+\],", args.html):
        raise BadInput(
            f"--html takes a file's name, but {args.html[:60]!r} is a host list; put the host "
            "list first, as in `show 'gpu[1-4]' --html page.html`"
        )
    if args.html == "-" and args.json:
        raise BadInput("--json and --html cannot both write to standard output; give --html FILE")
    of_source, found = _picture(args)
    picture = as_scheduled(of_source, found)
    if args.html == "-":
        terminal.say_verbatim(render_page(picture))
    elif args.html:
        terminal.save(args.html, render_page(picture))
    if args.json:
        terminal.say_json(codec.encode(of_source.graph))
    elif not args.html:
        observed = f", observed {timestamp(picture.observed_at)}" if picture.observed_at else ""
        terminal.say(f"{picture.title}: {picture.caption}{observed}", "dim")
        for line, colour in tree_lines(picture, args.depth):
            terminal.say(line, colour)
        terminal.tell_findings(picture.graph.findings)
    return 0


def _picture(args: Namespace) -> tuple[Picture, Map | None]:
    """Return the picture of the source's graph, and the map whose names it is to be drawn with."""
    subject.refuse_stray_flags(args)
    archive = stored.archive_of(args)
    if not (args.provider or args.target or args.nodes or args.job or args.pods):
        source, head = archive.source(args.source)
        picture = stored_picture(archive, source, head, archive.version(head, args.at))
        return picture, naming_map(archive, source)
    workload, found = subject.find(args, archive)
    if found.publication:
        picture = picture_of_map(archive, found)
    else:
        graph, cables = found.graph, found.graph.cables
        caption, fabrics = f"graph {codec.digest(graph)[:12]}", [cables] if cables else []
        picture = Picture(args.provider, graph, caption, fabrics=fabrics.copy)
    return replace(
        picture,
        highlighted=frozenset(workload.nodes),
        eligible=workload.eligible,
        doubtful=frozenset(node for node, _ in workload.overridden),
        waiting=workload.waiting,
    ), found
