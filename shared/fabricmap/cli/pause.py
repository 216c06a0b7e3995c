"""`fabricmap pause`: leaves the targets' output as it is, while discovery goes on."""

from argparse import ArgumentParser, Namespace

from fabricmap.cli import overriding, stored
from fabricmap.errors import BadInput
from fabricmap.inputs.durations import parse_duration
from fabricmap.pipeline import overrides


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--for",
        dest="duration",
        metavar="TIME",
        help="go on by itself after this long, such as 4h (default: until --release)",
    )
    overriding.add_arguments(parser)


def run(args: Namespace) -> int:
    if args.release and args.duration:
        raise BadInput("--release ends a pause, so it cannot be given --for")
    try:
        seconds = None if args.duration is None else parse_duration(args.duration)
    except ValueError as error:
        raise BadInput(f"--for: {error}") from None
    archive = stored.archive_of(args)
    names = list(overriding.prepare(args, archive, archive.targets(args.target)))
    for name in names:
        if args.release:
            overrides.unpause(archive.records, name, archive.now if args.force else 0)
        else:
            overrides.pause(archive.records, name, archive.now, seconds)
    return overriding.carry_out(args, archive, names)
