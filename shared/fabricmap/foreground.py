"""The steps run in turn by the command, which waits where a queue would deliver again."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from fabricmap.backends.queue import Message
from fabricmap.backends.store import open_store
from fabricmap.config import Config
from fabricmap.errors import FabricmapError, Permanent
from fabricmap.graph import Graph
from fabricmap.graph.merge import Part
from fabricmap.pipeline.cabling import judge
from fabricmap.pipeline.discover import merged_graph, next_graph
from fabricmap.pipeline.guard import recall
from fabricmap.pipeline.lease import Busy
from fabricmap.pipeline.merging import stored_part
from fabricmap.pipeline.overrides import graph_for
from fabricmap.pipeline.provenance import Foreign, head_for
from fabricmap.pipeline.publish import Outcome, Unfinished
from fabricmap.pipeline.reconcile import Assessment, assess, assess_withdrawal
from fabricmap.pipeline.runtime import Runtime
from fabricmap.pipeline.takeover import starting_point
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


def preview_graph(runtime: Runtime, name: str, force: bool = False) -> Graph:
    """What a discovery would store. Another site's source is taken as it last stored it."""
    return _preview(runtime, name, force).graph


def _preview(runtime: Runtime, name: str, force: bool) -> Part:
    source, head = runtime.config.sources[name], runtime.records.head(name)
    if source.run_on != runtime.site:
        if head.current is None:
            raise Permanent(f"source {name} runs elsewhere, and has stored no graph yet")
        return stored_part(runtime, name, head)
    if source.inputs:
        parts = [_preview(runtime, each, force) for each in source.inputs]
        found = merged_graph(runtime, name, source, head, parts, runtime.deadline(None))
    else:
        fed = [each for each, target in runtime.config.targets.items() if target.source == name]
        deadline, credentials = runtime.deadline(None), runtime.inline.get(name)
        found = next_graph(runtime, name, source, head, deadline, fed, credentials, force)
    graph = found.settled.graph
    if graph.cables:
        faults = judge(runtime, name, source, head, graph, runtime.clock()).faults
        graph = replace(graph, faults=tuple(faults))
    return Part(name, graph, {*found.settled.missing_since, *found.settled.blank_since})


def preview_plan(runtime: Runtime, name: str, graph: Graph, force: bool) -> Assessment | None:
    """What a publication would do; None for a target that is unpublished already."""
    target, records = runtime.config.targets[name], runtime.records
    engine = runtime.config.open_engine(name, target)
    state, override, findings, former = starting_point(runtime, name, target, records.state(name))
    if override.suspended:
        done = state.withdrawn == override.suspended
        return None if done else assess_withdrawal(engine, state.owned, forced=force)
    guard = None if force else runtime.config.guard
    if runtime.config.sources[target.source].run_on != runtime.site:
        latest = records.head(target.source)
        head = head_for(runtime, name, target, latest, state)
        if head is None and not override.pin:
            raise Foreign(target.source, name, latest)
        if head and head is not latest:
            graph = records.current_graph(target.source, head) or graph
    past = recall(records, former or name, target.identity, state, override, runtime.clock())
    graph = graph_for(name, override, graph) or graph
    return (
        assess(engine, graph, state.owned, guard, past)
        .with_findings(findings)
        .ignoring(target.ignored)
    )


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
