"""`fabricmap pause`: leaves the targets' output as it is, while discovery goes on."""

from argparse import ArgumentParser, Namespace

from fabricmap.cli import overriding


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--for",
        dest="duration",
        metavar="TIME",
        help="resume publishing after this long, such as 4h (default: until --release)",
    )
    overriding.add_arguments(parser)


def run(args: Namespace) -> int:
    return overriding.carry_out(args, "pause", {"for": args.duration})
