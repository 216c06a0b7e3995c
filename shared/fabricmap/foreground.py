"""The steps run in turn by the command, which waits where a queue would deliver again."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from fabricmap.backends.queue import Message
from fabricmap.backends.store import open_store
from fabricmap.config import Config
from fabricmap.errors import FabricmapError, Permanent, Unfinished
from fabricmap.pipeline.lease import Busy
from fabricmap.pipeline.provenance import Foreign
from fabricmap.pipeline.publish import Outcome
from fabricmap.pipeline.runtime import Runtime
from fabricmap.requests.resolve import Work
from fabricmap.requests.steps import discover_source, publish_target
from fabricmap.requests.submit import leave_request
from fabricmap.service import Pipeline

T = TypeVar("T")


class _NoQueue:
    def send(self, message: Message, delay: float) -> None:
        """The command itself runs the step that follows."""


def runtime_for(config: Config, work: Work, site: str | None) -> Runtime:
    """The user of the command may name anything, so the work counts as configured."""
    merged = {"sources": config.sources | work.sources, "targets": config.targets | work.targets}
    inline = dict.fromkeys(work.sources, work.inline) if work.inline else {}
    store = open_store(config.store_url)
    return Pipeline(
        config.model_copy(update=merged),
        store,
        _NoQueue(),
        site=site,
        inline=inline,
        has_queue=False,
    )


def discover_now(runtime: Runtime, source: str, force: bool = False) -> list[str]:
    """Returns why some of a merge's sources failed: it goes on with their last graphs."""
    due, failures = runtime.clock(), []
    for name in runtime.config.with_inputs([source]):
        try:
            _patiently(runtime, partial(discover_source, runtime, name, due, force=force))
            failure = runtime.records.head(name).failure
            if failure and failure.at >= due and not runtime.config.sources[name].inputs:
                raise Permanent(failure.message)  # another worker's discovery stood in for ours
        except FabricmapError as error:
            if name == source:
                raise
            failures.append(f"source {name}: {error}")
    return failures


def force_elsewhere(runtime: Runtime, source: str, targets: list[str]) -> None:
    """Has the site that scans a source accept its next scan, as a request with force does."""
    work = Work.configured(runtime.config, targets)
    leave_request(runtime, work, runtime.slot_after(runtime.clock()), force=True)


def publish_now(runtime: Runtime, target: str) -> Outcome | None:
    try:
        return _patiently(runtime, lambda: publish_target(runtime, target))
    except Foreign as foreign:  # the source was edited since its last discovery
        discover_now(runtime, foreign.source)
    return _patiently(runtime, lambda: publish_target(runtime, target))


def tend_now(runtime: Runtime, targets: list[str]) -> None:
    """After a failed discovery: a node must not wait for the source to lose its startup taint."""
    for name in targets:
        target = runtime.config.targets[name]
        if target.settings.has_waiting_nodes and target.run_on == runtime.site:
            with suppress(FabricmapError):  # it is recorded, and the source's failure is told
                _patiently(runtime, partial(publish_target, runtime, name))


def _patiently(runtime: Runtime, step: Callable[[], T]) -> T:
    give_up = time.monotonic() + runtime.config.lease + 1
    while True:
        try:
            return step()
        except Unfinished:
            continue
        except Busy:
            if time.monotonic() > give_up:
                raise
            time.sleep(1)
