"""`fabricmap rollback`: pins targets to an earlier graph, until `--release`."""

from argparse import ArgumentParser, Namespace

from fabricmap.cli import overriding, stored


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("graph", nargs="?", help=f"{stored.GRAPH_HELP} (default: the one before)")
    overriding.add_arguments(parser)


def run(args: Namespace) -> int:
    return overriding.carry_out(args, "rollback", {"graph": args.graph})
