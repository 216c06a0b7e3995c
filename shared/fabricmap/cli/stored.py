"""What the verbs that read the store share."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from fabricmap.backends.store import open_store
from fabricmap.cli import options
from fabricmap.config import Target
from fabricmap.errors import BadInput
from fabricmap.pipeline.records import RecordStore, target_key
from fabricmap.reports.archive import Archive
from fabricmap.requests.records import RequestedTarget

GRAPH_HELP = "a graph's number, the start of its digest, a time, or 2h for two hours ago"


def add_source_choice(parser: ArgumentParser) -> None:
    parser.add_argument("--source", metavar="NAME", help="which source, if there are several")


def archive_of(args: Namespace) -> Archive:
    config = options.config_of(args)
    return Archive(config, RecordStore(open_store(config.store_url)), time.time())


@contextmanager
def target_spec(archive: Archive, name: str) -> Iterator[Target | None]:
    """The target's parameters, if known, in the folder where its relative paths were typed."""
    if name in archive.config.targets:
        yield archive.config.targets[name]
        return
    spec = archive.records.read(target_key(name, "spec"), RequestedTarget)
    if spec and spec.folder and not Path(spec.folder).is_dir():
        raise BadInput(
            f"target {name} was applied in {spec.folder}, a folder that this machine does not have"
        )
    with chdir(spec.folder if spec and spec.folder else "."):
        yield spec.target if spec else None
