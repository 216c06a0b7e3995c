"""Summarizes a plan or a publication in the form that the command prints."""

from fabricmap.graph.model import nodes_named
from fabricmap.plugin.engine import HAND_PLACED, Change, Plan
from fabricmap.publishing.decide import Publish, Skip, Withdraw
from fabricmap.publishing.job_guard import describe_effects
from fabricmap.publishing.result import PublishResult
from fabricmap.records.schema import Record


class Summary(Record):
    note: str = ""  # why nothing is done now
    text: str | None = None  # the output of a target that writes nowhere
    destination: str = ""  # empty if the scheduler was not read
    changes: list[Change] = []
    is_applied: bool = False
    is_forced: bool = False
    is_removal: bool = False  # it comes from `unpublish`
    is_all_held: bool = False  # nothing was written, because of the hold
    observe_only: bool = False
    placed: int = 0
    hand_placed: int = 0  # further nodes, which keep their places in an adopted file
    unplaced: dict[str, str] = {}
    hold: str = ""
    unused: str = ""
    effect: str = ""
    jobs: list[str] = []  # what the changes do to the jobs that the scheduler accepts
    findings: list[str] = []
    names: dict[str, str] = {}  # what people call the switches
    pinned: int | None = None


def _describe_quarantine(change: Change) -> str:
    if change.action == "add":
        return f"{change.name} went into quarantine for {change.after}"
    return f"{change.name} returned from quarantine, because {change.before}"


def _effect_on_jobs(plan: Plan) -> list[str]:
    if plan.jobs is None or not plan.changes:
        return []
    return describe_effects(plan.jobs) or ["the same jobs are accepted as before"]


def summarize(result: PublishResult | None, *, is_plan: bool = False) -> Summary:
    if result is None:
        return Summary(note="published by its own site or function, not by this command")
    target, pin, decision = result.view.target, result.view.override.pin, result.decision
    summary = Summary(
        note=decision.reason if isinstance(decision, Skip) else "",
        pinned=pin.version.seq if pin else None,
        is_forced=isinstance(decision, Publish | Withdraw) and decision.force,
        is_removal=isinstance(decision, Withdraw),
        observe_only=target.observe_only,
    )
    if (assessment := result.assessment) is None:
        return summary
    plan, destination = assessment.plan, target.destination or ""
    changes, findings = list(plan.changes or result.applied), list(assessment.findings)
    by_hand = nodes_named(assessment.output.findings, HAND_PLACED)
    messages = []
    is_applied = not (is_plan or plan.changes)
    if verdict := result.quarantine:
        findings += verdict.record.findings
        if is_applied or is_plan or target.observe_only:
            changes += verdict.changes
            is_applied &= not (verdict.changes and target.observe_only)
        else:  # the map's changes are held, so the quarantine's cannot be listed among them
            messages = list(map(_describe_quarantine, verdict.changes))
    return summary.model_copy(
        update={
            "text": None if target.destination else assessment.output.text,
            "destination": f"{destination}; not applied"
            if plan.changes and not is_plan
            else destination,
            "changes": changes,
            "is_applied": is_applied,
            "placed": assessment.placed_count,
            "hand_placed": len(by_hand.difference(assessment.output.placed, assessment.kept)),
            "unplaced": {
                n: why for n, why in assessment.unplaced.items() if n not in assessment.kept
            },
            "hold": assessment.hold,
            "is_all_held": bool(plan.hold and not result.applied),
            "unused": plan.unused,
            "effect": "" if plan.hold or target.observe_only else plan.effect,
            "jobs": _effect_on_jobs(plan),
            "findings": [*messages, *(finding.message for finding in findings)],
            "names": dict(assessment.names),
        }
    )
