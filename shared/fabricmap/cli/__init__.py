"""The `fabricmap` command. A verb's module is imported only when that verb runs."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from fabricmap import __version__
from fabricmap.errors import BadInput, FabricmapError

__all__ = ["main"]

VERBS = {
    "init": "print a configuration for this Slurm controller, which only observes",
    "render": "discover, and print what the engine would publish",
    "plan": "show how the live scheduler differs; change nothing",
    "apply": "discover and publish once",
    "serve": "run the HTTP API, the schedule and the watches",
    "status": "show whether each target is current, and why not",
    "history": "list a source's past graphs",
    "diff": "show what changed between two graphs",
    "rollback": "pin targets to an earlier graph",
    "unpublish": "remove what fabricmap published, and suspend the targets",
    "pause": "leave the targets as they are for a while; discovery goes on",
    "explain": "show how far apart a job's nodes are",
    "cables": "list the cables that are slow, gone or misplaced",
    "doctor": "check each link from the source to a placed job",
    "fit": "find the free nodes that are closest together",
    "report": "count how well past jobs were placed",
    "show": "draw the fabric as a tree or a page",
    "check": "validate a configuration",
    "agent": "keep this Kubernetes node's own annotations current",
    "token": "put a random API token in a Kubernetes Secret that has none",
    "kwok-nodes": "write fake Kubernetes Nodes from a model",
}
_EXIT_CODES = "Exit status: 0 done, 1 failed or held, 2 bad input, 3 needs attention (--check)."


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words and words[0].partition("=")[0] in ("-c", "--config"):
        verbs = [word for word in words[1:3] if word in VERBS]
        verb = verbs[0] if verbs else "serve"  # alone, as Topograph is started
        words = [verb, *(word for word in words if word not in verbs)]
    if words and words[0] not in ("serve", "agent"):
        _collect_seldom()
    else:  # it runs for long, so as in the functions
        gc.set_threshold(100_000)
    if sys.stdout is None:  # it was closed, so that writing fails as on any other bad file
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
    """A large graph is a million tuples and no cycle: collecting only walks them over again."""
    gc.set_threshold(2_000_000)
    atexit.register(gc.freeze)  # nor at the exit


def build_parser(loaded: Sequence[str]) -> argparse.ArgumentParser:
    """Only the verbs in `loaded` get their arguments."""
    parser = argparse.ArgumentParser(
        prog="fabricmap",
        description="Discovers how a GPU cluster is wired, and publishes that to its scheduler.",
        epilog=_EXIT_CODES,
    )
    parser.add_argument("--version", "-version", action="version", version=__version__)
    verbs = parser.add_subparsers(title="verbs", metavar="VERB", required=True)
    for verb, summary in VERBS.items():
        verb_parser = verbs.add_parser(verb, help=summary, description=summary, epilog=_EXIT_CODES)
        if verb in loaded:
            module = import_module(f"{__name__}.{verb.replace('-', '_')}")
            module.add_arguments(verb_parser)
            verb_parser.set_defaults(run=module.run)
    return parser
