"""Opens the store and asks schedulers, for the verbs that read stored records."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from fabricmap.backends.store import open_store
from fabricmap.cli import options, remote, terminal
from fabricmap.errors import BadInput
from fabricmap.foreground import runtime_for
from fabricmap.operations import answering
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Question
from fabricmap.records.store import RecordStore
from fabricmap.reports.archive import Archive
from fabricmap.requests.resolve import Work

GRAPH_HELP = "a graph's number, the start of its digest, a time, or 2h for two hours ago"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)
    remote.add_arguments(parser)


def add_source_choice(parser: ArgumentParser) -> None:
    parser.add_argument("--source", metavar="NAME", help="which source, if there are several")


def archive_of(args: Namespace) -> Archive:
    if args.remote:
        if args.config or args.store:
            raise BadInput("--remote has its own configuration and store; leave out -c and --store")
        return remote.RemoteArchive(args.remote)
    config = options.config_of(args)
    return Archive(config, RecordStore(open_store(config.store_url)), time.time())


@contextmanager
def running(runtime: Runtime, archive: Archive, name: str) -> Iterator[Runtime]:
    """Yield a runtime that can run a target.

    A request's target is added as if it were configured, and runs in the folder where its paths
    were typed.
    """
    if name in archive.config.targets:
        yield runtime
        return
    spec = archive.records.requested_target(name)
    if spec and spec.folder and not Path(spec.folder).is_dir():
        raise BadInput(
            f"target {name} was applied in {spec.folder}, a folder that this machine does not have"
        )
    with chdir(spec.folder if spec and spec.folder else "."):
        yield runtime_for(
            runtime.config, Work({}, {name: spec.target} if spec else {}), runtime.site
        )


def runtime_of(args: Namespace, archive: Archive) -> Runtime:
    config = archive.config
    # make the path absolute, since `running` may change the folder
    if "://" not in config.store_url:
        store = str(Path(config.store_url).expanduser().absolute())
        config = config.model_copy(update={"store": store})
    site = options.site_of(args, config) if "site" in args else None
    return runtime_for(config, Work({}, {}), site)


def ask(args: Namespace, archive: Archive, name: str, question: Question) -> dict[str, Any]:
    """Ask a target's scheduler: from here, or with --remote from where the target runs."""
    if args.remote:
        return remote.await_answer(
            args.remote, name, remote.put_question(args.remote, name, question)
        )
    with (
        running(runtime_of(args, archive), archive, name) as runtime,
        terminal.progress(f"asking {name}"),
    ):
        return answering.answer(runtime, name, question)
