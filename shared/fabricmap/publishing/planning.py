"""Turns a target's records into a view, and a decision into a plan, for `plan` and `apply` alike.

Nothing here writes.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from fabricmap.config.specs import AnyEngine
from fabricmap.graph import Finding, Graph
from fabricmap.publishing.decide import Publish, Settings, TargetView, Withdraw
from fabricmap.publishing.guard import DAY, recall
from fabricmap.publishing.reconcile import Assessment, Owned, assess, assess_withdrawal, render_text
from fabricmap.records.ownership import TargetRecords, head_of_target
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Head
from fabricmap.records.store import checked_graph, override_key

Planner = Callable[[Owned], Assessment]  # observes the scheduler anew at each call


def view_target(
    runtime: Runtime, name: str, settings: Settings, own: TargetRecords, latest: Head
) -> TargetView:
    """Gather what `decide` needs. `latest` is the stored head of the target's source."""
    head = head_of_target(runtime, name, settings.target, latest, own.state)
    return TargetView(
        name,
        settings,
        own.state,
        own.override,
        head or Head(),
        has_only_foreign_graphs=head is None,
        warnings=own.warnings,
        former_name=own.former_name,
    )


def graph_to_publish(view: TargetView, current: Graph | None) -> Graph:
    """Return the source's `current` graph, or the pinned one if the target was rolled back.

    Instances that came after the pin are added without a place, so that each wins its host name
    from the instance that it replaced.
    """
    pin = view.override.pin
    if pin is None:
        assert current is not None, "`decide` publishes only when there is a graph"
        return current
    pinned = checked_graph(override_key(view.name), pin.graph, pin.version)
    if current is None:
        return pinned
    present = {
        instance.id: instance._replace(path=(), domain="", subdomain="")
        for instance in current.instances
        if instance.id not in current.missing
    }
    instances = present | dict(pinned.by_id)
    return replace(
        pinned,
        instances=tuple(instance for _, instance in sorted(instances.items())),
        held_back=frozenset(
            now.id
            for now in current.instances
            if (then := instances.get(now.id))
            and ((now.path and not then.path) or (now.domain and not then.domain))
        ),
        requested=current.requested,
        faults=current.faults,
        missing=frozenset(pinned.by_id.keys() - present.keys()),
    )


def planner(
    runtime: Runtime,
    view: TargetView,
    decision: Publish | Withdraw,
    engine: AnyEngine,
    graph: Graph | None,
) -> Planner:
    """Return the function that plans the decision against what the scheduler has."""
    target, now = view.target, runtime.clock()
    if isinstance(decision, Withdraw):
        return partial(assess_withdrawal, engine, forced=decision.force)
    assert graph is not None
    guard = None if decision.force else runtime.config.guard
    stored_as = view.former_name or view.name
    past = recall(runtime.records, stored_as, target.identity, view.state, view.override, now)
    warnings = standing_warnings(view, now)

    def plan(owned: Owned) -> Assessment:
        if target.destination is None:
            assessment = render_text(engine, graph)
        else:
            assessment = assess(engine, graph, owned, guard, past)
        return assessment.with_findings(warnings).ignoring(target.ignored)

    return plan


def standing_warnings(view: TargetView, now: float) -> tuple[Finding, ...]:
    """Return the warnings about what a rename left behind. They are shown for a day."""
    is_recent = now - view.state.warned_at < DAY
    return view.warnings or (tuple(view.state.warnings) if is_recent else ())
