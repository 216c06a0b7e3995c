"""`fabricmap show`: the fabric as a tree, or as a page."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from fabricmap.cli import options, stored, subject, terminal
from fabricmap.errors import BadInput
from fabricmap.graph import codec
from fabricmap.limits import MAX_TIERS
from fabricmap.reports.page import render_page
from fabricmap.reports.picture import Picture, stored_picture, tree_lines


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
    picture = _picture(args)
    if args.json:
        terminal.say_json(codec.encode(picture.graph))
    elif args.html == "-":
        terminal.say_verbatim(render_page(picture))
    elif args.html:
        try:
            Path(args.html).write_text(render_page(picture), encoding="utf-8")
        except OSError as error:
            raise BadInput(f"{args.html}: {error.strerror}") from None
    else:
        terminal.say(f"{picture.title}: {picture.caption}", "dim")
        for line, colour in tree_lines(picture, args.depth):
            terminal.say(line, colour)
        terminal.tell_findings(picture.graph.findings)
    return 0


def _picture(args: Namespace) -> Picture:
    subject.refuse_stray_flags(args)
    archive = stored.archive_of(args)
    if not (args.provider or args.target or args.nodes or args.job or args.pods):
        source, head = archive.source(args.source)
        return stored_picture(archive, source, head, archive.version(head, args.at))
    workload, found = subject.find(args, archive)
    if found.publication and found.publication.version:
        source, version = found.publication.source, found.publication.version
        picture = stored_picture(archive, source, archive.records.head(source), version)
    else:
        picture = Picture(args.provider, found.graph, f"graph {codec.digest(found.graph)[:12]}")
    names = {**picture.node_names, **{each.id: node for node, each in found.places.items()}}
    return replace(picture, node_names=names, highlighted=frozenset(workload.nodes))
