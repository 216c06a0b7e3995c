"""`fabricmap completion`: prints the script with which a shell completes verbs and flags."""

from argparse import ArgumentParser, Namespace

import shtab

from fabricmap.cli import build_parser, terminal
from fabricmap.cli.verbs import VERBS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh"), help="bash or zsh")


def run(args: Namespace) -> int:
    parser = build_parser(list(VERBS), lists_verbs=True)
    terminal.say_verbatim(shtab.complete(parser, args.shell))
    return 0
