"""The publish step: bring one target's scheduler in line with its graph, and record the result."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from fabricmap import logs
from fabricmap.backends.clock import Deadline
from fabricmap.config.specs import AnyEngine, fingerprint
from fabricmap.errors import FabricmapError, OutOfTime
from fabricmap.graph import Graph, Instance
from fabricmap.graph.job_line import JobMap
from fabricmap.plugin.engine import count_changes
from fabricmap.publishing.decide import Publish, Refuse, Settings, Skip, TargetView, decide
from fabricmap.publishing.observations import record_observation
from fabricmap.publishing.planning import Planner, graph_to_publish, planner, view_target
from fabricmap.publishing.quarantine import (
    apply_quarantine,
    observe_quarantine,
    plan_quarantine,
    uses_quarantine,
)
from fabricmap.publishing.quarantine_rules import Verdict
from fabricmap.publishing.rechecks import Wait, plan_rechecks, wait_for_arrivals
from fabricmap.publishing.reconcile import Assessment, Owned, converge
from fabricmap.publishing.result import PublishResult, Verified, last_seen, next_state
from fabricmap.publishing.status import describe
from fabricmap.publishing.timeline import scheduler_facts, target_events
from fabricmap.publishing.waiting import plan_releases
from fabricmap.records import retention
from fabricmap.records.events import kept_events, log_events
from fabricmap.records.lease import Busy, Lease, leased
from fabricmap.records.ownership import (
    destination_of,
    last_publication_number,
    signature,
    take_over,
)
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import (
    NodesAt,
    OverrideChanges,
    Publication,
    StoredOutput,
    TargetState,
)
from fabricmap.records.store import override_changes_key, target_key

log = logging.getLogger(__name__)

_TIME_TO_RELEASE_NODES = 8  # seconds; fits between a step's deadline and the end of its lease


@dataclass
class LockedTarget:
    """A target whose lease this step holds."""

    runtime: Runtime
    lease: Lease[TargetState]
    view: TargetView
    deadline: Deadline

    @cached_property
    def engine(self) -> AnyEngine:
        return self.runtime.config.open_engine(self.view.name, self.view.target, self.deadline)

    @cached_property
    def latest_graph(self) -> Graph | None:
        return self.runtime.records.current_graph(self.view.target.source, self.view.head)


def publish(
    runtime: Runtime,
    name: str,
    read_settings: Callable[[], Settings | None],
    deadline: Deadline,
    *,
    may_continue: bool,
) -> PublishResult | None:
    """Take the target's lease, decide, act, and store the new state, a failure included.

    The result is None if the target is not published from here. With `may_continue`, a step that
    runs out of time after an acknowledged write is unfinished, and has not failed.
    """
    with leased(runtime, target_key(name, "state"), TargetState) as lease:
        deadline.check_lease = lease.check
        # Read only after taking the lease, since its last holder may have published a newer graph.
        if (settings := read_settings()) is None:
            return None
        target = LockedTarget(runtime, lease, _read_view(runtime, name, settings, lease), deadline)
        # The quarantine goes first, because it is quick, and a large map can take several steps.
        verdict, error = _keep_jobs_off_faults(target)
        result = _carry_out(target)
        result = replace(result, quarantine=verdict, error=result.error or error)
        if isinstance(result.error, OutOfTime) and deadline.has_progress and may_continue:
            return replace(result, error=None, is_unfinished=True)
        result = _attend_to_waiting_nodes(target, result)
        state = next_state(lease.record, result, runtime.config, runtime.clock())
        if not isinstance(result.decision, Refuse):
            state = state.model_copy(update=signature(runtime.config, settings.target))
            # Post while the lease is held, so that an older status never overwrites a newer one.
            _post_status(target, state, result)
            _tell_jobs(target, result)
        events = list(target_events(lease.record, state, result, runtime.clock()))
        noted = {"events": kept_events(runtime, state.events, events)}
        lease.release_with(state.model_copy(update=noted | scheduler_facts(state, result)))
        log_events(events)
    return result


def _read_view(
    runtime: Runtime, name: str, settings: Settings, lease: Lease[TargetState]
) -> TargetView:
    """Read the target's override and its source's head. An unreadable one becomes a refusal."""
    try:
        own = take_over(runtime, name, settings.target, lease)
        latest = runtime.records.head(settings.target.source)
        return view_target(runtime, name, settings, own, latest)
    except Busy:
        raise
    except Exception as caught:
        return TargetView(name, settings._replace(refusal=logs.expected(caught)), lease.record)


def _keep_jobs_off_faults(target: LockedTarget) -> tuple[Verdict | None, FabricmapError | None]:
    """Update the quarantine. A failure is returned, so that the map is still published."""
    view = target.view
    if not uses_quarantine(view):
        return None, None
    try:
        plan = plan_quarantine(target.runtime, view, target.engine, lambda: target.latest_graph)
        if plan is None:
            return None, None
        carry_out = observe_quarantine if view.target.observe_only else apply_quarantine
        carry_out(plan, target.lease)
        return plan.verdict, None
    except Busy:
        raise
    except Exception as caught:
        return None, logs.expected(caught)


def _carry_out(target: LockedTarget) -> PublishResult:
    """Act on the decision. After a failure, the result tells how far the step came."""
    runtime, view = target.runtime, target.view
    decision = decide(view, runtime.clock())
    result = PublishResult(view, decision)
    if isinstance(decision, Skip):
        return result
    if isinstance(decision, Refuse):
        return replace(result, error=decision.error)
    try:
        if isinstance(decision, Publish):
            result = replace(result, graph=graph_to_publish(view, target.latest_graph))
        plan = planner(runtime, view, decision, target.engine, result.graph)
        result = _converge(target, result, plan)
        return replace(result, verified=_record(target, result))
    except Busy:
        raise
    except Exception as caught:
        return replace(result, error=logs.expected(caught))


def _converge(target: LockedTarget, result: PublishResult, plan: Planner) -> PublishResult:
    lease, spec = target.lease, target.view.target

    def remember(owned: Owned) -> None:
        if owned != lease.record.owned:
            lease.update(owned=dict(owned))

    if spec.observe_only:
        assessment = plan(lease.record.owned)
        result = replace(result, assessment=assessment)
    else:
        assessment, applied = converge(target.engine, plan, lease.record.owned, remember)
        result = replace(result, assessment=assessment, applied=applied)
        if target.view.override.suspended and not assessment.hold:
            target.engine.post_status(None)
    if spec.destination is None:
        text = StoredOutput(text=assessment.output.text)
        target.runtime.records.put(target_key(target.view.name, "output"), text)
    return result


def _record(target: LockedTarget, result: PublishResult) -> Verified | None:
    """Log what was done, and add it to the history unless changes were left unmade."""
    runtime, view, assessment = target.runtime, target.view, result.assessment
    assert assessment is not None
    logs.note(
        log,
        "compared" if view.target.observe_only else "published",
        engine=view.target.engine,
        changes=len(result.applied),
        drift=count_changes(assessment.plan.changes).total() or None,
        placed=assessment.placed_count,
        unplaced=len(assessment.output.unplaced),
        hold=assessment.hold or None,
    )
    revision = view.override.revision
    if result.applied and revision != view.state.override_seen and not runtime.is_command:
        with retention.best_effort():
            changes = OverrideChanges(revision=revision, changes=result.applied)
            runtime.records.put(override_changes_key(view.name), changes)
    publication = _publication(target, result, assessment)
    target.lease.check()  # A record from after the lease was lost would pass for the latest one.
    if view.target.observe_only and isinstance(result.decision, Publish):
        record_observation(runtime, view.name, publication)
    if assessment.plan.changes:
        return None
    version = publication.version
    # Compare the content too. After a crash between a write and its record, the next step applies
    # nothing, but must still record the publication.
    content = fingerprint(version and version.digest, publication.nodes)
    # An earlier release's record lacks the scheduler's places. It is kept until something changes,
    # so that an upgrade adds no publication.
    if publication.places is not None and (result.applied or content != view.state.published):
        content = fingerprint(content, publication.places)
    if not view.target.destination or (not result.applied and content == view.state.published):
        return Verified(publication, content, None)
    # After the state was deleted, numbering goes on from the publications that are left.
    number = (last_publication_number(view.state) or retention.last_number(runtime, view.name)) + 1
    size = runtime.records.add_publication(view.name, number, publication)
    retention.prune_publications(runtime, view.name, size=size + (version.size if version else 0))
    return Verified(publication, content, number)


def _publication(
    target: LockedTarget, result: PublishResult, assessment: Assessment
) -> Publication:
    runtime, view, pin = target.runtime, result.view, result.view.override.pin
    # a target that only returns text stores no places
    graph = result.graph if view.target.destination else None
    places = target.engine.locate(graph, assessment.output) if graph else None
    version = result.decision.version if isinstance(result.decision, Publish) else None
    return Publication(
        at=runtime.clock(),
        source=pin.source if pin else view.target.source,
        version=version,
        observed_at=version and last_seen(view, version),
        pinned=pin is not None,
        destination=destination_of(runtime.config, view.target),
        changes=len(result.applied),
        nodes={node: instance.id for node, instance in assessment.output.placed.items()},
        places=None if places is None else _by_place(places),
    )


def _by_place(places: Mapping[str, Instance]) -> list[NodesAt]:
    nodes_at = defaultdict(list)
    for node, place in places.items():
        nodes_at[place.path, place.domain].append(node)
    return [NodesAt(*place, sorted(nodes)) for place, nodes in sorted(nodes_at.items())]


def _attend_to_waiting_nodes(target: LockedTarget, result: PublishResult) -> PublishResult:
    """Release the nodes that must not wait for a map, and plan re-checks for those that still do.

    This happens after a failure too, so that an outage never leaves a new node tainted.
    """
    runtime, view, graph, assessment = target.runtime, target.view, result.graph, result.assessment
    if view.target.observe_only or view.name not in runtime.config.targets:
        return result
    wait, is_following = Wait(), not view.override.pin
    if graph and assessment and assessment.has_scheduler and is_following:
        wait = wait if assessment.plan.changes else wait_for_arrivals(graph, view.head, assessment)
    if view.target.settings.has_waiting_nodes:
        target.deadline.allow(_TIME_TO_RELEASE_NODES)  # the publication may have used it all
        result = replace(result, waiting=None)
        try:
            nodes = target.engine.find_waiting_nodes(graph)
            releases = plan_releases(nodes, view, runtime.config, runtime.clock())
            wait |= releases.wait
            awaited_until = releases.discovery_awaited_until
            result = replace(result, waiting=nodes, discovery_awaited_until=awaited_until)
            target.engine.release_nodes(releases.due, graph, _blocker(result))
            released = set(releases.due)
            result = replace(result, waiting=[node for node in nodes if node.name not in released])
        except FabricmapError as error:
            log.error("%s", error)
            result = replace(result, error=result.error or error)
    return replace(result, rechecks=plan_rechecks(runtime, view.state, wait))


def _blocker(result: PublishResult) -> str:
    """Return why a waiting node gets no place, or "" if nothing is in the way."""
    override, head, assessment = result.view.override, result.view.head, result.assessment
    if result.error:
        return f"publishing fails: {result.error}"
    if override.suspended:
        return "the target is suspended"
    if isinstance(result.decision, Skip) and result.view.version:
        return "the target is paused"
    if override.pin:
        return "the target is pinned to an earlier graph"
    if head.failure:
        return f"discovery fails: {head.failure.message}"
    if assessment is None:
        return "the source has no graph yet"
    return f"the target is held: {assessment.hold}" if assessment.plan.changes else ""


def _tell_jobs(target: LockedTarget, result: PublishResult) -> None:
    view, graph, assessment = target.view, result.graph, result.assessment
    if not (graph and assessment and view.target.settings.tells_jobs) or view.target.observe_only:
        return
    places = target.engine.locate(graph, assessment.output) or assessment.output.placed
    is_stale = target.runtime.clock() > view.head.observed_at + target.runtime.config.max_age
    try:
        target.engine.tell_jobs(places, graph.faults, is_stale=is_stale)
    except Busy:
        raise
    except Exception as caught:
        log.warning("the jobs of %s were not told their span: %s", view.name, logs.expected(caught))


def _post_status(target: LockedTarget, state: TargetState, result: PublishResult) -> None:
    view, spec = target.view, target.view.target
    if spec.destination and not (spec.observe_only or view.override.suspended):
        status = describe(view.name, state, view.head, view.override, target.runtime.clock(), spec)
        document, graph = status.brief(), result.graph
        output = result.assessment.output if result.assessment else None
        if graph and output and output.pools is not None:
            places = target.engine.locate(graph, output) or output.placed
            job_map = JobMap.of(places, output.pools, graph.faults)
            valid_until = view.head.observed_at + target.runtime.config.max_age
            document["job_map"] = list(job_map.rows(valid_until))
        try:
            # The TaskProlog reads `job_map` line by line, and relies on this indentation.
            target.engine.post_status(json.dumps(document, indent=1))
        except FabricmapError as error:
            log.warning("the status of %s was not posted: %s", view.name, error)
