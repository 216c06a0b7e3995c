"""What a plan or a publication comes to, in the form that the command prints."""

from collections.abc import Sequence

from fabricmap.pipeline.publish import Outcome
from fabricmap.pipeline.reconcile import Assessment
from fabricmap.pipeline.records import Override, Record
from fabricmap.pipeline.runtime import Runtime
from fabricmap.pipeline.status import pause_ends
from fabricmap.pipeline.takeover import starting_point
from fabricmap.plugin.engine import Change


class Summary(Record):
    note: str = ""  # why nothing was done
    text: str | None = None  # of a target that writes nowhere
    destination: str = ""
    changes: list[Change] = []
    is_applied: bool = False
    placed: int = 0
    unplaced: dict[str, str] = {}
    hold: str = ""
    unused: str = ""
    effect: str = ""
    findings: list[str] = []
    names: dict[str, str] = {}  # what people call the switches
    pinned: int | None = None

    @classmethod
    def of(cls, assessment: Assessment, destination: str, changes: Sequence[Change]) -> "Summary":
        return cls.model_construct(
            destination=destination,
            changes=list(changes),
            placed=len(assessment.output.placed),
            unplaced=assessment.unplaced,
            hold=assessment.hold,
            unused=assessment.plan.unused,
            effect=assessment.plan.effect,
            findings=[finding.message for finding in assessment.findings],
            names=dict(assessment.names),
        )


def standing_override(runtime: Runtime, name: str) -> Override:
    if target := runtime.config.targets.get(name):
        return starting_point(runtime, name, target, runtime.records.state(name)).override
    return runtime.records.override(name)


def summarize(
    runtime: Runtime, name: str, destination: str | None, outcome: Outcome | None
) -> Summary:
    override = standing_override(runtime, name)
    pinned = override.pin.version.seq if override.pin else None
    if outcome is None:
        why = "its source has no graph yet"
        if override.suspended:
            why = "suspended until `fabricmap unpublish --release`"
        elif override.paused_until > runtime.clock():
            why = f"paused until {pause_ends(override)}"
        return Summary(note=why, pinned=pinned)
    assessment, left = outcome.assessment, outcome.assessment.plan.changes
    where = f"{destination}; not applied" if left else destination or ""
    text = None if destination else assessment.output.text
    summary = Summary.of(assessment, where, left or outcome.applied)
    return summary.model_copy(update={"is_applied": not left, "pinned": pinned, "text": text})
