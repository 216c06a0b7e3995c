"""What a discovery would store and a publication would do. Writes nothing."""

from dataclasses import replace

from fabricmap.errors import Permanent
from fabricmap.graph import Graph
from fabricmap.graph.merge import Part
from fabricmap.pipeline.cabling import judge
from fabricmap.pipeline.discover import merged_graph, next_graph
from fabricmap.pipeline.guard import recall
from fabricmap.pipeline.merging import stored_part
from fabricmap.pipeline.overrides import graph_for
from fabricmap.pipeline.provenance import Foreign, head_for
from fabricmap.pipeline.reconcile import Assessment, assess, assess_withdrawal
from fabricmap.pipeline.runtime import Runtime
from fabricmap.pipeline.takeover import starting_point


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
