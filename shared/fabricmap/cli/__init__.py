"""The `fabricmap` command. A verb's module is imported only when that verb runs."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from fabricmap import __version__
from fabricmap.cli.verbs import TASKS, VERBS
from fabricmap.errors import BadInput, FabricmapError

__all__ = ["main"]

_EXIT_CODES = """exit status:
  0  done
  1  failed, or a change was held back
  2  the input or the configuration is wrong
  3  something needs attention (from `doctor`, or with --check)"""


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words and words[0].partition("=")[0] in ("-c", "--config"):
        verbs = [word for word in words[1:3] if word in VERBS]
        verb = verbs[0] if verbs else "serve"  # `fabricmap -c FILE` alone serves, as Topograph does
        words = [verb, *(word for word in words if word not in verbs)]
    if words and words[0] not in ("serve", "agent"):
        _collect_seldom()
    else:  # these verbs run for long, so they collect garbage as the cloud functions do
        gc.set_threshold(100_000)
    # Standard output was closed. Open it read-only, so that writing fails as on any bad file.
    if sys.stdout is None:
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    try:
        args = build_parser(words[:1]).parse_args(words)
    except SystemExit as stop:
        args = argparse.Namespace(run=lambda _, code=int(stop.code or 0): code)

    from fabricmap.cli import terminal

    terminal.show_warnings()
    try:
        try:
            return int(args.run(args))
        finally:
            terminal.flush()
    except FabricmapError as error:
        terminal.tell(f"error: {error}")
        return 2 if isinstance(error, BadInput) else 1
    except BrokenPipeError:
        return 1
    except KeyboardInterrupt:
        return 130


def _collect_seldom() -> None:
    """Collect garbage rarely.

    A large graph is a million tuples with no cycle, so a collection only wastes time.
    """
    gc.set_threshold(2_000_000)
    atexit.register(gc.freeze)  # skip the collection at exit too


def build_parser(loaded: Sequence[str], *, lists_verbs: bool = False) -> argparse.ArgumentParser:
    """Make the parser. Only the verbs in `loaded` get their arguments, to keep the start fast.

    Our help groups the verbs itself. `lists_verbs` is for completion, which needs argparse's list.
    """
    listing = (
        "\n".join([f"{task}:", *(f"  {name:<12}{verb.summary}" for name, verb in verbs.items())])
        for task, verbs in TASKS.items()
    )
    about = "Discovers how a GPU cluster is wired, and publishes that map to its scheduler."
    parser = argparse.ArgumentParser(
        prog="fabricmap",
        description="\n\n".join([about, *listing]),
        epilog=f"`fabricmap VERB --help` lists a verb's flags, with an example.\n\n{_EXIT_CODES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", "-version", action="version", version=__version__)
    choices = parser.add_subparsers(metavar="VERB", required=True, help="one of the verbs above")
    for name, verb in VERBS.items():
        command = f"fabricmap {name} {verb.example}".strip()
        listed: dict[str, Any] = {"help": verb.summary} if lists_verbs else {}
        verb_parser = choices.add_parser(
            name,
            description=f"{verb.summary[0].upper()}{verb.summary[1:]}.",
            epilog=f"example:\n  {command}\n  {verb.example_does}\n\n{_EXIT_CODES}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            **listed,
        )
        if name in loaded:
            module = import_module(f"{__name__}.{name.replace('-', '_')}")
            module.add_arguments(verb_parser)
            verb_parser.set_defaults(run=module.run)
    return parser
