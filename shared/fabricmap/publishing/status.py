"""Works out each target's states and their causes, for the command, API, metrics and alarms."""

from dataclasses import asdict, dataclass, field
from math import inf
from typing import Any

from fabricmap.backends.clock import WORST_SKEW, timestamp
from fabricmap.config import Config, Source, Target
from fabricmap.config.names import TEXT_TARGET, is_requested_name
from fabricmap.discovery.grace import ARRIVAL_SECONDS
from fabricmap.errors import Permanent
from fabricmap.graph.hostlist import abbreviate
from fabricmap.graph.join import unplaced_findings
from fabricmap.graph.model import nodes_named
from fabricmap.inputs.durations import format_duration
from fabricmap.plugin.engine import NO_JOBS
from fabricmap.publishing.decide import pause_ends
from fabricmap.publishing.quarantine_rules import OVER_CAP, explain_stay
from fabricmap.records.origins import read_head
from fabricmap.records.overrides import FORCE_LASTS, Force
from fabricmap.records.ownership import read_target
from fabricmap.records.schema import Head, Override, QuarantineRecord, TargetState
from fabricmap.records.store import RecordStore

# Each of these states raises an alarm in every Terraform module. They and `drift` fail `status
# --check`.
ALARMING = ("stale", "held", "failing", "unused", "incomplete")
STATES = (*ALARMING, "drift", "pinned", "suspended", "paused")

_BRIEF_LINES = 20
_BRIEF_WIDTH = 1000


@dataclass(frozen=True)
class Status:
    target: str
    source: str = ""
    provider: str = ""
    engine: str = ""
    seq: int = 0
    digest: str = ""
    observed_at: str | None = None  # when the source last showed the graph that is published
    published_at: str | None = None
    verified_at: str | None = None
    age: float | None = None
    max_age: float | None = None
    stale: bool = True
    placed: int = 0
    unplaced: dict[str, str] = field(default_factory=dict)
    drift: int = 0
    drifting: list[str] = field(default_factory=list)  # the nodes that `drift` is about
    observe_only: bool = False  # `observed_at`, `age` and `placed` are then of the last comparison
    compared_at: str | None = None
    hold: str = ""
    pinned: int | None = None
    suspended: bool = False
    findings: list[str] = field(default_factory=list)
    error: str = ""  # of the last step, even if one retry may still mend it
    failing: bool = False
    stale_cause: str = ""
    unused: str = ""
    incomplete: str = ""
    paused: str = ""  # until when
    inputs: dict[str, str | None] = field(default_factory=dict)  # of a merge, oldest first
    cable_faults: int = 0
    quarantined: dict[str, str] = field(default_factory=dict)  # the reason, by node
    over_cap: int = 0  # faulty nodes that stay in service, because the quarantine is full
    awaiting_acceptance: int = 0  # nodes that stay in quarantine until `cables --accept`
    tainted: int = 0  # nodes that still have the startup taint
    taint_overdue: float = 0  # seconds since the first of those nodes should have been released
    force: str = ""  # a force that waits for its publication
    configured: bool = False  # the reader's configuration lists the target

    @property
    def causes(self) -> dict[str, str]:
        """Return each state that the target is in, with its cause and remedy. Empty if current."""
        where = f" for {abbreviate(self.drifting)}" if self.drifting else ""
        drift = (
            f"the scheduler's map differs from the source{where}; `fabricmap plan` lists the "
            "changes"
        )
        if self.suspended:
            drift = "`unpublish` has not been carried out, so the scheduler keeps fabricmap's map"
        causes = {
            "stale": self.stale and (self.stale_cause or "it is older than maxAge"),
            "held": self.hold,
            "failing": self.failing and (self.error or "the last step failed"),
            "unused": self.unused,
            "incomplete": self.incomplete,
            "drift": self.drift and drift,
            "pinned": self.pinned is not None
            and f"it keeps graph {self.pinned} until `fabricmap rollback --release`",
            "suspended": self.suspended
            and "the scheduler gets no map from fabricmap until `fabricmap unpublish --release`",
            "paused": self.paused and f"nothing is changed until {self.paused}",
        }
        return {state: cause for state in STATES if (cause := causes[state])}

    @property
    def alarms(self) -> dict[str, int]:
        causes = self.causes
        return {state: int(state in causes) for state in ALARMING}

    @property
    def needs_attention(self) -> bool:
        # `unpublish` is the normal end of a request's target, but a configured one should have a
        # map.
        is_without_map = self.suspended and self.configured
        return any(self.alarms.values()) or bool(self.drift) or is_without_map

    def document(self) -> dict[str, Any]:
        return asdict(self) | {"states": list(self.causes)}

    def brief(self) -> dict[str, Any]:
        """Return a status that is small for any cluster. Its reader must work out the age."""
        document = self.document()
        del document["age"], document["stale"]
        reasons = [finding.message for finding in unplaced_findings(self.unplaced)]
        return document | {
            "unplaced": len(self.unplaced),
            "quarantined": len(self.quarantined),
            "drifting": len(self.drifting),
            "findings": [line[:_BRIEF_WIDTH] for line in (reasons + self.findings)[:_BRIEF_LINES]],
        }


def describe(
    name: str,
    state: TargetState,
    head: Head,
    override: Override,
    now: float,
    target: Target | None = None,
    source: Source | None = None,
) -> Status:
    """Work out a target's status. `target` and `source` are today's configuration, if known."""
    observes = target.observe_only if target else state.comparison is not None
    if comparison := state.comparison if observes else None:
        # Such a target publishes nothing, so it is as fresh as its last comparison.
        compared = {"verified_for": comparison.assignment, "observed_at": comparison.observed_at}
        state = state.model_copy(update=compared | {"placed": comparison.placed})
    age = None
    if state.observed_at is not None and state.observed_at <= now + WORST_SKEW:
        age = max(0, round(now - state.observed_at, 3))
    active = not override.suspended
    edited = _edited(state, head, target, None if override.pin else source)
    stale_cause = _why_stale(state, head, override, age, edited, observes) if active else ""
    paused = _until_when_paused(state, override, now) if active else ""
    if paused and 0 <= now + WORST_SKEW - head.seen_at <= (state.max_age or inf) + WORST_SKEW:
        stale_cause = ""
    inputs = sorted(head.inputs.items(), key=lambda pair: pair[1])
    if stale_cause and inputs:
        oldest, at = inputs[0]
        stale_cause += f". Source {oldest} {'is the oldest' if at else 'has no graph yet'}"
    failures = [failure for failure in (state.failure, head.failure) if failure]
    # A suspended target does not follow its source.
    lasting = [
        failure for failure in failures if failure.lasting and (active or failure is state.failure)
    ]
    quarantine = state.quarantine or QuarantineRecord()
    findings = (*head.findings, *state.findings, *quarantine.findings)
    return Status(
        target=name,
        source=target.source if target else state.source,
        provider=head.provider,
        engine=target.engine if target else state.engine,
        seq=state.seq,
        digest=state.digest,
        observed_at=timestamp(state.observed_at),
        published_at=timestamp(state.published_at),
        verified_at=timestamp(state.verified_at),
        age=age,
        max_age=state.max_age,
        stale=bool(stale_cause),
        placed=state.placed,
        unplaced=state.unplaced,
        drift=0 if paused else state.drift,
        drifting=[] if paused else state.drifting,
        observe_only=observes,
        compared_at=timestamp(comparison.at) if comparison else None,
        hold="" if paused else state.hold,
        pinned=override.pin.version.seq if override.pin else None,
        suspended=bool(override.suspended),
        findings=[finding.message for finding in findings],
        error=(lasting or failures)[0].message if failures else "",
        failing=bool(lasting),
        stale_cause=stale_cause,
        unused=state.unused if active else "",
        incomplete=_why_incomplete(state, override, now, target, source)
        if active and not paused
        else "",
        paused=paused,
        inputs={source: timestamp(at or None) for source, at in inputs},
        cable_faults=len(head.faults),
        quarantined={node: explain_stay(node, stay) for node, stay in quarantine.stays.items()},
        over_cap=len(nodes_named(quarantine.findings, OVER_CAP)),
        awaiting_acceptance=sum(stay.awaits_acceptance for stay in quarantine.stays.values()),
        tainted=state.tainted,
        taint_overdue=max(0, round(now - state.tainted_until)) if state.tainted else 0,
        force=_waiting_force(state, head, override, now),
        configured=target is not None,
    )


def _waiting_force(state: TargetState, head: Head, override: Override, now: float) -> str:
    """Describe a force that no publication has used yet, unless its graph has been replaced."""
    force = Force.pending(override, state, now)
    if force is None:
        return ""
    if override.suspended:
        subject = "the removal"
    elif override.pin:
        subject = f"graph {override.pin.version.seq}"
    elif head.observed_at < force.awaits and not (head.failure and head.failure.at >= force.awaits):
        subject = "the graph of the next discovery"
    elif head.current and force.is_for(head.current):
        subject = f"graph {head.current.seq}"
    else:
        return ""
    return f"--force lets {subject} pass the guard until {timestamp(force.at + FORCE_LASTS)}"


def _until_when_paused(state: TargetState, override: Override, now: float) -> str:
    if override.paused_until > now:
        return pause_ends(override)
    has_just_ended = now - override.paused_until < (state.max_age or 0)
    return "the next refresh" if state.is_paused and has_just_ended else ""


def _edited(state: TargetState, head: Head, target: Target | None, source: Source | None) -> str:
    """Name the part of the configuration that has changed since the last publication."""
    if target and (
        (state.source, state.engine) != (target.source, target.engine)
        or state.verified_for not in ("", target.assignment)
    ):
        return "the target"
    return "its source" if source and head.identity not in ("", source.identity) else ""


def _why_stale(
    state: TargetState,
    head: Head,
    override: Override,
    age: float | None,
    edited: str,
    observes: bool,
) -> str:
    if state.observed_at is None:
        problem = f"nothing has been {'compared' if observes else 'published'} yet"
    elif edited:
        step = "comparison" if observes else "publication"
        problem = f"the configuration of {edited} has changed since the last {step}"
    elif age is None:
        return (
            f"the last observation is dated in the future ({timestamp(state.observed_at)}), so "
            "its age is unknown; correct the clock here or on the publisher, then run "
            "`fabricmap apply`"
        )
    elif state.max_age is not None and age > state.max_age:
        limit = format_duration(state.max_age)
        checked = "compared with" if observes else "confirmed against"
        problem = f"the scheduler's map has not been {checked} the source for over {limit}"
    else:
        return ""
    if state.failure or head.failure:
        return f"{problem}; fix the error, then run `fabricmap apply`"
    if state.drift and state.hold and not observes:
        return f"{problem}; remove the cause of the hold"
    if override.pin and not edited:
        return f"{problem}; follow the source again with `fabricmap rollback --release`"
    if head.saved_scan and state.observed_at == head.saved_scan.written_at and not edited:
        path, written_at = head.saved_scan
        return f"{problem}; save a new scan to {path}, which was written at {timestamp(written_at)}"
    if state.observed_at is None:
        return (
            f"{problem}; wait for the first refresh, or run `fabricmap plan` to see what "
            "`fabricmap apply` would change"
        )
    return f"{problem}; run `fabricmap apply`, and check that the schedule runs"


def _why_incomplete(
    state: TargetState, override: Override, now: float, target: Target | None, source: Source | None
) -> str:
    overdue = {n for n, since in state.unknown_since.items() if now - since >= ARRIVAL_SECONDS}
    without_jobs = [finding for finding in state.findings if finding.kind == NO_JOBS]
    causes = [finding.message for finding in without_jobs if not overdue.isdisjoint(finding.nodes)]
    overdue -= nodes_named(without_jobs, NO_JOBS).union(target.ignored if target else ())
    if overdue:
        causes.append(_why_unplaced(abbreviate(overdue), override, source))
    return ". ".join(causes)


def _why_unplaced(nodes: str, override: Override, source: Source | None) -> str:
    if override.pin:
        return (
            f"the pinned graph has no place for these running GPU nodes: {nodes}. Follow the "
            "source again with `fabricmap rollback --release`"
        )
    advice = source.advice_on_missing_nodes if source else "check why the source lacks them"
    return (
        f"the source has no place for these running GPU nodes: {nodes}. Jobs are not placed on "
        f"them by topology. To mend that, {advice}. For blocks, the source must also know their "
        f'accelerator domains. If they need no place, add to the target: ignore: "{nodes}"'
    )


def target_names(config: Config, records: RecordStore) -> list[str]:
    """List the configured targets, and those that requests wrote to.

    A target that was removed from the configuration is left out. But if no target is configured,
    every target in the store is listed.
    """
    others = set(records.names("targets")) - config.targets.keys()
    others = {name for name in others if not name.startswith(TEXT_TARGET)}
    return sorted(
        {*config.targets, *(filter(is_requested_name, others) if config.targets else others)}
    )


def status_of(config: Config, records: RecordStore, name: str, now: float) -> Status:
    """Read a target's status. An unreadable record is its error, and hides no other target."""
    try:
        (state, override, *_), target = read_target(config, records, name), config.targets.get(name)
        if target:
            state = state.model_copy(update={"max_age": config.max_age})
        source = target.source if target else state.source
        head = read_head(config, records, source) if source else Head()
        return describe(name, state, head, override, now, target, config.sources.get(source))
    except Permanent as error:
        cause = "its records cannot be read, so its age is unknown"
        return Status(name, error=str(error), failing=True, stale_cause=cause)
