"""Runs the quarantine in a publication: gathers the evidence, marks nodes, and reads back.

It does not depend on publishing the map, so a held or failed map keeps no faulty node in service.
"""

import logging
from collections.abc import Callable
from typing import NamedTuple

from fabricmap import logs
from fabricmap.backends.clock import WORST_SKEW
from fabricmap.config.specs import AnyEngine
from fabricmap.errors import FabricmapError, Permanent
from fabricmap.graph import Finding, Graph
from fabricmap.graph.hostlist import abbreviate
from fabricmap.plugin.quarantine import Marks, Quarantine
from fabricmap.publishing.decide import TargetView
from fabricmap.publishing.quarantine_rules import (
    QUARANTINE,
    Evidence,
    Lift,
    Verdict,
    decide_quarantine,
)
from fabricmap.records.acceptances import last_accepted
from fabricmap.records.lease import Lease
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import QuarantineRecord, TargetState

log = logging.getLogger(__name__)


class QuarantinePlan(NamedTuple):
    quarantine: Quarantine
    marks: Marks
    verdict: Verdict


def uses_quarantine(view: TargetView) -> bool:
    """Return whether the target has a quarantine, or may still have marks from an earlier one."""
    record = view.state.quarantine
    has_remains = bool(record and (record.has_marks or record.findings))
    return view.target.settings.quarantine_params is not None or has_remains


def plan_quarantine(
    runtime: Runtime, view: TargetView, engine: AnyEngine, latest: Callable[[], Graph | None]
) -> QuarantinePlan | None:
    """Read the scheduler's marks and decide, or return None if all is to stay as it is.

    `latest` reads the source's latest graph, whose faults count even while the target is pinned.
    """
    if not uses_quarantine(view):
        return None
    old, basis = view.state.quarantine, _basis(runtime, view, latest)
    if basis is None or (old and _is_idle(old, basis)) or not (quarantine := engine.quarantine()):
        return None
    old = old or QuarantineRecord()
    marks = quarantine.read(old.stays)
    return QuarantinePlan(quarantine, marks, decide_quarantine(old, marks, basis, runtime.clock()))


def _basis(
    runtime: Runtime, view: TargetView, latest: Callable[[], Graph | None]
) -> Evidence | Lift | None:
    """Return the evidence to decide by, or the reason to return every node.

    Return None, which changes nothing, if the target is paused or refused, or its source is stale.
    """
    params, head, now = view.target.settings.quarantine_params, view.head, runtime.clock()
    if view.settings.refusal:
        return None
    if view.override.suspended:
        return Lift("the target was unpublished")
    if view.override.paused_until > now:
        return None
    # No schedule refreshes a request's target, so nothing would ever return its nodes.
    if params is None or view.name not in runtime.config.targets:
        return Lift("the target's configuration has no `quarantine`")
    is_fresh = -WORST_SKEW <= now - head.seen_at <= runtime.config.max_age
    graph = latest() if is_fresh else None
    if graph is None:
        return None
    has_stays = view.state.quarantine and view.state.quarantine.stays
    source = view.target.source
    accepted = last_accepted(runtime.config, runtime.records, source) if has_stays else {}
    return Evidence(params, graph, head.seen_at, accepted)


def _is_idle(old: QuarantineRecord, basis: Evidence | Lift) -> bool:
    """Return whether nothing could change, so that a healthy fabric costs the scheduler no call."""
    if old.has_marks or old.suspicions or old.findings:
        return False
    return isinstance(basis, Lift) or not any(
        fault.nodes and fault.kind in basis.params.kinds for fault in basis.graph.faults
    )


def observe_quarantine(plan: QuarantinePlan, lease: Lease[TargetState]) -> None:
    """Record what a target with `observeOnly` would do. Its nodes stay as they are."""
    old, new = lease.record.quarantine or QuarantineRecord(), plan.verdict.record
    findings = list(new.findings)
    for action, words in (("add", "go into"), ("remove", "return from")):
        if nodes := [change.name for change in plan.verdict.changes if change.action == action]:
            problem = f"without `observeOnly`, these nodes would {words} quarantine"
            advice = "Nothing was changed, so jobs are not affected"
            findings.append(Finding.about(QUARANTINE, problem, nodes, advice))
    _store(lease, old.model_copy(update={"suspicions": new.suspicions, "findings": findings}))


def apply_quarantine(plan: QuarantinePlan, lease: Lease[TargetState]) -> None:
    """Write the marks, and store the new record once the scheduler shows them."""
    quarantine, marks, verdict = plan
    old, wanted = lease.record.quarantine or QuarantineRecord(), verdict.record.stays.keys()
    if wanted != marks.taken:
        # After a crash, the next step must look at the scheduler even if the fault has closed.
        _store(lease, old.model_copy(update={"is_unconfirmed": True}))
    failure = None
    try:
        quarantine.write(verdict.causes)
    except FabricmapError as error:
        failure = error  # The marks may be in place even so, and then the record must say it.
    if wanted != marks.taken and (wrong := quarantine.read(wanted).taken ^ wanted):
        raise failure or Permanent(
            f"the quarantine of {abbreviate(wrong)} was written, but the scheduler does not show "
            "it. Check whether another tool changes the same reservation or taint"
        )
    _store(lease, verdict.record.model_copy(update={"is_unconfirmed": failure is not None}))
    for change in verdict.changes:
        what = "node quarantined" if change.action == "add" else "node returned"
        logs.note(log, what, node=change.name, reason=change.after or change.before)
    if failure:
        raise failure


def _store(lease: Lease[TargetState], record: QuarantineRecord) -> None:
    if record != lease.record.quarantine:
        lease.update(quarantine=record)
