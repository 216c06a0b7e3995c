"""`fabricmap unpublish`: takes away what is ours, and suspends the targets until `--release`."""

from argparse import ArgumentParser, Namespace

from fabricmap.cli import overriding


def add_arguments(parser: ArgumentParser) -> None:
    overriding.add_arguments(parser)


def run(args: Namespace) -> int:
    return overriding.carry_out(args, "unpublish", {})
