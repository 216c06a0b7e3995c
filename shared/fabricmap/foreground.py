"""Runs the steps one after another for the command, which waits for a lease instead of queuing."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from fabricmap.backends.queue import Publish
from fabricmap.backends.store import open_store
from fabricmap.config import Config
from fabricmap.errors import FabricmapError
from fabricmap.publishing.decide import ForeignGraph
from fabricmap.publishing.result import PublishResult
from fabricmap.records.lease import Busy
from fabricmap.records.runtime import Runtime
from fabricmap.requests.resolve import Work
from fabricmap.requests.retention import prune_when_full
from fabricmap.requests.steps import discover_source, publish_target

T = TypeVar("T")


def runtime_for(config: Config, work: Work, site: str | None) -> Runtime:
    """Build the command's runtime.

    The command's user may name any file or host, so the requested sources and targets count as
    configured.
    """
    merged = {"sources": config.sources | work.sources, "targets": config.targets | work.targets}
    inline = dict.fromkeys(work.sources, work.inline) if work.inline else {}
    store = open_store(config.store_url)
    runtime = Runtime(
        config.model_copy(update=merged), store, site=site, is_command=True, inline=inline
    )
    prune_when_full(runtime)
    return runtime


def discover_now(runtime: Runtime, source: str, force: bool = False) -> list[str]:
    """Discover a source, or raise its failure.

    The failures of a merge's inputs are returned instead, since the merge uses their last graphs.
    """
    due, failures = runtime.clock(), []
    for name in runtime.config.with_inputs([source]):
        try:
            step = _when_free(runtime, partial(discover_source, runtime, name, due, force=force))
            if step and step.result.error:
                raise step.result.error
        except FabricmapError as error:
            if name == source:
                raise
            failures.append(f"source {name}: {error}")
    return failures


def publish_now(runtime: Runtime, name: str) -> PublishResult | None:
    """Publish a target, in as many steps as that takes, and raise its failure."""
    result = _publish_to_the_end(runtime, name)
    if result and isinstance(result.error, ForeignGraph):  # the source was edited
        discover_now(runtime, result.view.target.source)
        result = _publish_to_the_end(runtime, name)
    if result and result.error:
        raise result.error
    return result


def publish_what_cannot_wait(runtime: Runtime, targets: list[str]) -> None:
    """Publish the last good graph after a failed discovery, where waiting would do harm.

    That is where new nodes would keep their startup taint, or the scheduler could not start.
    """
    for name in targets:
        has_waiting_nodes = runtime.config.targets[name].settings.has_waiting_nodes
        with suppress(FabricmapError):  # the source's failure is the one that is reported
            if has_waiting_nodes or _needs_repair(runtime, name):
                _publish_to_the_end(runtime, name)


def _needs_repair(runtime: Runtime, name: str) -> bool:
    from fabricmap.discovery.preview import stored_source
    from fabricmap.publishing.preview import preview_target

    source = stored_source(runtime, runtime.config.targets[name].source)
    assessment = preview_target(runtime, name, source).assessment
    return assessment is not None and assessment.plan.is_repair


def _publish_to_the_end(runtime: Runtime, name: str) -> PublishResult | None:
    message = Publish(name=name, engine=runtime.config.targets[name].engine)
    while True:
        result = _when_free(runtime, partial(publish_target, runtime, message))
        if not (result and result.is_unfinished):
            return result
        message = message.model_copy(update={"hops": message.hops + 1})


def _when_free(runtime: Runtime, step: Callable[[], T]) -> T:
    """Run a step, and wait for as long as another worker may hold its lease."""
    give_up = time.monotonic() + runtime.config.lease + 1
    while True:
        try:
            return step()
        except Busy:
            if time.monotonic() > give_up:
                raise
            time.sleep(1)
