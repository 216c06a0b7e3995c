"""Works out what a publication would do, for `plan` and `doctor`. Writes nothing."""

from dataclasses import replace

from fabricmap.discovery.preview import SourcePreview
from fabricmap.publishing.decide import Publish, Refuse, Settings, Skip, decide
from fabricmap.publishing.planning import graph_to_publish, planner, view_target
from fabricmap.publishing.quarantine import plan_quarantine
from fabricmap.publishing.result import PublishResult
from fabricmap.records.overrides import Force
from fabricmap.records.ownership import resolve_target
from fabricmap.records.runtime import Runtime


def preview_target(
    runtime: Runtime, name: str, source: SourcePreview, force: bool = False
) -> PublishResult:
    """Return the decision that `apply` would make, with its plan. Raises where `apply` would fail.

    A paused target's result also has the plan that waits for the end of the pause.
    """
    target, records, now = runtime.config.targets[name], runtime.records, runtime.clock()
    own = resolve_target(runtime, name, target, records.state(name))
    view = view_target(runtime, name, Settings(target), own, source.head)
    if force:
        given = Force(now, view.version.digest if view.version else "")
        view = replace(view, override=view.override.model_copy(update=given.fields))
    decision = decide(view, now)
    unpaused = replace(view, override=view.override.model_copy(update={"paused_until": 0}))
    planned = decide(unpaused, now) if isinstance(decision, Skip) else decision
    if isinstance(planned, Refuse):
        raise planned.error
    if isinstance(planned, Skip):
        return PublishResult(view, decision)
    graph = current = None
    if isinstance(planned, Publish):
        is_previewed = view.head is source.head
        current = source.graph if is_previewed else records.current_graph(target.source, view.head)
        graph = graph_to_publish(view, current)
    engine = runtime.config.open_engine(name, target)
    assessment = planner(runtime, view, planned, engine, graph)(view.state.owned)
    quarantine = plan_quarantine(runtime, unpaused, engine, lambda: current)
    verdict = quarantine.verdict if quarantine else None
    return PublishResult(view, decision, graph, assessment, quarantine=verdict)
