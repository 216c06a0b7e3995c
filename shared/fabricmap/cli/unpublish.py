"""`fabricmap unpublish`: takes away what is ours, and suspends the targets until `--release`."""

from argparse import ArgumentParser, Namespace

from fabricmap.cli import orders, stored, terminal
from fabricmap.pipeline.orders import resume, suspend


def add_arguments(parser: ArgumentParser) -> None:
    orders.add_arguments(parser)


def run(args: Namespace) -> int:
    archive = stored.archive_of(args)
    names = list(orders.prepare(args, archive, archive.targets(args.target)))
    force = archive.now if args.force else 0
    for name in names:
        if args.release:
            resume(archive.ledger, name, force)
        else:
            suspend(archive.ledger, name, archive.now, force)
            terminal.tell(f"{name} is suspended until `fabricmap unpublish --release`")
    return orders.carry_out(args, archive, names)
