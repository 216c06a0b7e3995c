"""`fabricmap rollback`: pins targets to an earlier graph, until `--release`."""

from argparse import ArgumentParser, Namespace

from fabricmap.cli import overriding, stored, terminal
from fabricmap.errors import BadInput
from fabricmap.pipeline import overrides
from fabricmap.pipeline.records import Version
from fabricmap.reports.archive import Archive, NotFound
from fabricmap.reports.undo import Undo


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("graph", nargs="?", help=f"{stored.GRAPH_HELP} (default: the one before)")
    overriding.add_arguments(parser)


def run(args: Namespace) -> int:
    if args.release and args.graph:
        raise BadInput("--release ends a rollback, so it cannot be given a graph")
    archive = stored.archive_of(args)
    records = archive.records
    destinations = overriding.prepare(args, archive, archive.targets(args.target))
    # Every graph is found before any override is written.
    pins = {} if args.release else _pins(archive, destinations, args)
    names = list(pins or destinations)
    if args.graph and args.graph.isdigit() and len({source for source, _ in pins.values()}) > 1:
        raise BadInput("these targets have different sources: give a time, or use --target")
    force = archive.now if args.force else 0
    for name in names:
        if args.release:
            overrides.unpin(records, name, force)
        else:
            overrides.pin(records, name, *pins[name], force)
    return overriding.carry_out(args, archive, names)


def _pins(
    archive: Archive, destinations: dict[str, str], args: Namespace
) -> dict[str, tuple[str, Version]]:
    """Unless a target or a graph is named, one with nothing to undo holds up no other."""
    pins, passed_over = {}, []
    for name, destination in destinations.items():
        try:
            pins[name] = Undo(archive, name, destination).graph(args.graph)
        except NotFound as error:
            if args.graph or args.target:
                raise
            passed_over.append(error)
    if not pins:
        raise passed_over[0]
    for reason in passed_over:
        terminal.tell(f"{reason}, and stays as it is")
    return pins
