"""`fabricmap unpublish`: takes away what is ours, and suspends the targets until `--release`."""

from argparse import ArgumentParser, Namespace

from fabricmap.cli import overriding, stored, terminal
from fabricmap.pipeline.overrides import resume, suspend


def add_arguments(parser: ArgumentParser) -> None:
    overriding.add_arguments(parser)


def run(args: Namespace) -> int:
    archive = stored.archive_of(args)
    names = list(overriding.prepare(args, archive, archive.targets(args.target)))
    force = archive.now if args.force else 0
    for name in names:
        if args.release:
            resume(archive.records, name, force)
        else:
            suspend(archive.records, name, archive.now, force)
            terminal.tell(f"{name} is suspended until `fabricmap unpublish --release`")
    return overriding.carry_out(args, archive, names)
