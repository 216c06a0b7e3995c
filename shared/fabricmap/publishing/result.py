"""Holds a publication's result, and works out the target's next stored state. It is pure."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fabricmap.config import Config
from fabricmap.errors import FabricmapError
from fabricmap.graph import Graph
from fabricmap.plugin.engine import Change, WaitingNode, count_changes
from fabricmap.publishing.decide import Decision, Publish, Refuse, TargetView, Withdraw
from fabricmap.publishing.gaps import find_gaps
from fabricmap.publishing.planning import standing_warnings
from fabricmap.publishing.quarantine_rules import Verdict
from fabricmap.publishing.rechecks import Rechecks
from fabricmap.publishing.reconcile import Assessment
from fabricmap.records.schema import Comparison, Failure, Publication, TargetState, Version


class Verified(NamedTuple):
    """The scheduler was read back, and has exactly this publication."""

    publication: Publication
    fingerprint: str
    number: int | None  # under which it was stored; None if it equals the last one


@dataclass(frozen=True)
class PublishResult:
    view: TargetView
    decision: Decision
    graph: Graph | None = None
    assessment: Assessment | None = None  # of the scheduler as it was last read
    applied: tuple[Change, ...] = ()
    # The nodes that were taken and returned. In a plan, or with `observeOnly`, those that would be.
    quarantine: Verdict | None = None
    verified: Verified | None = None
    error: FabricmapError | None = None
    # The scheduler took some writes before the deadline, so another step should go on at once.
    is_unfinished: bool = False
    rechecks: Rechecks = field(default_factory=Rechecks)
    waiting: Sequence[WaitingNode] | None = ()  # the nodes still tainted; None if not known
    discovery_awaited_until: float = 0


def next_state(old: TargetState, result: PublishResult, config: Config, now: float) -> TargetState:
    """Return the record to store after a publication, whether it succeeded or not."""
    view = result.view
    warnings = standing_warnings(view, now)
    fields: dict[str, Any] = {
        "source": view.target.source,
        "engine": view.target.engine,
        "max_age": config.max_age,
        "handled_until": handled_until(view, now),
        "failure": result.error and Failure.of(result.error, now, old.failure),
        "override_seen": view.override.revision,
        "warnings": list(warnings),
        "warned_at": now if view.warnings else old.warned_at if warnings else 0,
        "rechecks": list(result.rechecks.queued),
        "recheck_until": result.rechecks.until,
        "recheck_source": result.rechecks.ask_source,
    }
    if not isinstance(result.decision, Refuse):
        fields["is_paused"] = view.override.paused_until > now
    if result.waiting is not None:
        fields["tainted"] = len(result.waiting)
        fields["tainted_until"] = min((node.until for node in result.waiting), default=0)
        fields["discovery_awaited_until"] = result.discovery_awaited_until
    if result.assessment:
        fields |= _assessed_fields(old, result, result.assessment, config, now)
    if result.verified:
        fields |= _verified_fields(view, result.verified)
    return old.model_copy(update=fields)


def handled_until(view: TargetView, now: float) -> float:
    """Return the time up to which a publication of this view has done all that was due."""
    observed, settings = view.head.observed_at, view.settings
    handled = min(observed, settings.valid_until) if observed >= settings.valid_from else 0
    return max(handled, min(view.state.handled_until, now))  # the clock may have been set back


def last_seen(view: TargetView, version: Version) -> float:
    """Return when the source is last known to have shown this graph."""
    return view.head.seen_at if version == view.head.current else version.at


def _assessed_fields(
    old: TargetState, result: PublishResult, assessment: Assessment, config: Config, now: float
) -> dict[str, Any]:
    target, override, plan = result.view.target, result.view.override, assessment.plan
    fields: dict[str, Any] = {
        "unplaced": assessment.unplaced,
        "findings": [finding for finding in assessment.findings if finding.kind != "unplaced"],
        "hold": assessment.hold,
        "unused": plan.unused,
        "unknown_since": {},
        "drift": count_changes(plan.changes).total(),
        "drifting": sorted({change.name for change in plan.changes if change.kind == "node"}),
        "comparison": None,
    }
    if result.verified:
        fields["placed"] = assessment.placed_count
    if target.destination and not (target.observe_only or plan.hold):
        fields |= {"owned": dict(plan.owned), "guard": assessment.guard_memory}
    elif result.verified and old.guard:
        # A plan without changes is recorded as a publication, even if it is held or only observed.
        # The guard's memory must keep up, since it has the held nodes that the publication lacks.
        fields["guard"] = assessment.guard_memory
    match result.decision:
        case Withdraw():
            fields["forced"] = override.force
            if not (assessment.hold or target.observe_only or result.error):
                fields["withdrawn"] = override.suspended
        case Publish(version) if result.graph:
            if target.observe_only:
                fields["comparison"] = Comparison(
                    at=now,
                    observed_at=last_seen(result.view, version),
                    assignment=target.assignment,
                    placed=assessment.placed_count,
                )
            # A force that awaits a discovery lasts until that discovery has been published.
            published_until = min(result.view.head.observed_at, result.view.settings.valid_until)
            if override.force_awaits <= published_until:
                fields["forced"] = override.force
            gaps = find_gaps(result.graph, assessment, target.ignored, config.guard)
            fields["unknown_since"] = gaps.since(old.unknown_since, now)
            fields["findings"] += gaps.findings
    return fields


def _verified_fields(view: TargetView, verified: Verified) -> dict[str, Any]:
    publication, version = verified.publication, verified.publication.version
    fields: dict[str, Any] = {
        "seq": version.seq if version else 0,
        "digest": version.digest if version else "",
        "observed_at": publication.observed_at,
        "verified_at": publication.at,
        "verified_for": view.target.assignment,
    }
    if verified.number is not None:
        fields |= {
            "publication": verified.number,
            "published": verified.fingerprint,
            "published_at": publication.at,
        }
    return fields
