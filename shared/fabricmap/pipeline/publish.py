"""The publish step: bring one target's scheduler to its graph, and record what happened."""

import json
import logging
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

from fabricmap.backends.clock import Deadline
from fabricmap.config import Target
from fabricmap.config.specs import AnyEngine, fingerprint
from fabricmap.errors import FabricmapError, OutOfTime, Transient, Unfinished
from fabricmap.graph import Finding, Graph
from fabricmap.pipeline import logs, retention
from fabricmap.pipeline.gaps import find_gaps
from fabricmap.pipeline.guard import DAY, Past, recall
from fabricmap.pipeline.lease import Busy, Lease, leased
from fabricmap.pipeline.looks import PATIENCE, Wait, send_looks, wait_for_arrivals
from fabricmap.pipeline.overrides import graph_for, is_forced
from fabricmap.pipeline.provenance import Foreign, destination_of, head_for, signature
from fabricmap.pipeline.reconcile import Assessment, Owned, assess, assess_withdrawal, converge
from fabricmap.pipeline.records import (
    Failure,
    Head,
    Override,
    Publication,
    Record,
    StoredOutput,
    TargetState,
    target_key,
)
from fabricmap.pipeline.retention import best_effort
from fabricmap.pipeline.runtime import Runtime
from fabricmap.pipeline.status import describe
from fabricmap.pipeline.takeover import take_over
from fabricmap.plugin.engine import Change, Plan, count_changes

log = logging.getLogger(__name__)

_TIME_TO_TEND = 8  # within what a deadline leaves for the release


class Term(NamedTuple):
    """The time for which a target has certain settings. A configured target's has no bounds."""

    start: float = 0
    end: float = math.inf

    def has_graph(self, head: Head) -> bool:
        """A graph from before the term may be long out of date."""
        return head.observed_at >= self.start

    def covered_by(self, head: Head) -> float:
        """The time up to which a publication of `head` with these settings does all that is due."""
        return min(head.observed_at, self.end) if self.has_graph(head) else 0

    def may_force(self, override: Override) -> bool:
        """A force that came with later settings is kept for them."""
        return override.awaits <= self.end

    def uses_up_force(self, override: Override, head: Head) -> bool:
        return self.may_force(override) and override.awaits <= head.observed_at


class TargetJob(Protocol):
    """A target to publish, and whoever waits for that."""

    name: str

    def settings(self) -> tuple[Target, Term] | None:
        """As they are now; None if the target is not published from here."""

    def check(self, target: Target) -> None:
        """Raises if these settings may not be published."""

    def ended(self, state: TargetState) -> None:
        """The step succeeded, or failed so that a retry would not help."""


@dataclass(frozen=True)
class Outcome:
    assessment: Assessment  # of the scheduler as it was read back
    applied: tuple[Change, ...] = ()


class Obeyed(Record):
    """What the last override changed. The step that obeys it need not be the one that is asked."""

    given: int = 0
    changes: tuple[Change, ...] = ()


def obeyed_key(target: str) -> str:
    return f"v1/targets/{target}/obeyed.json.gz"


def publish(runtime: Runtime, job: TargetJob, deadline: Deadline, hops: int = 0) -> Outcome | None:
    """None when there is nothing to publish yet. Raises a failure after recording it."""
    with leased(runtime, target_key(job.name, "state"), TargetState) as lease:
        # Read only now: whoever held the lease before may have published something newer.
        settings = job.settings()
        if settings is None:
            return None
        target, term = settings
        step = _Step(runtime, job.name, target, term, lease, deadline, hops)
        try:
            step.read_records()
            job.check(target)
            is_ordered = step.override.given != lease.record.obeyed
            outcome = step.run()
            if is_ordered and outcome and outcome.applied and runtime.has_queue:
                obeyed = Obeyed(given=step.override.given, changes=outcome.applied)
                with best_effort():
                    runtime.records.put(obeyed_key(job.name), obeyed)
        except Busy:
            raise
        except Exception as caught:
            error = logs.expected(caught)
            if isinstance(error, OutOfTime) and deadline.wrote:
                lease.release()
                runtime.enqueue_publish(job.name, target.engine)
                raise Unfinished("the publisher ran out of time, and will go on shortly") from None
            step.end(failure=Failure.of(error, runtime.clock(), lease.record.failure))
            if not isinstance(error, Transient):
                job.ended(lease.record)
            raise error from None
        step.end(failure=None)
    job.ended(lease.record)
    return outcome


class _Step:
    def __init__(
        self,
        runtime: Runtime,
        name: str,
        target: Target,
        term: Term,
        lease: Lease[TargetState],
        deadline: Deadline,
        hops: int,
    ) -> None:
        self.runtime, self.name, self.lease = runtime, name, lease
        self.target, self.term, self.deadline, self.hops = target, term, deadline, hops
        self.graph: Graph | None = None
        self.wait = Wait()
        self.override, self.head = Override(), Head()
        self.engine: AnyEngine | None = None
        self.changes: dict[str, Any] = {}  # to the state, written with the release
        self.warnings: tuple[Finding, ...] = ()

    def read_records(self) -> None:
        """The target's override, and its source's head."""
        runtime, name, target = self.runtime, self.name, self.target
        start = take_over(runtime, name, target, self.lease)
        self.override = start.override
        self.changes["obeyed"] = self.override.given
        self._keep_warnings(start.findings)
        latest = runtime.records.head(target.source)
        head = head_for(runtime, name, target, latest, self.lease.record)
        if head is None and not (self.override.pin or self.override.suspended):
            raise Foreign(target.source, name, latest)
        self.head = head or Head()
        self.changes |= signature(runtime.config, target)

    def run(self) -> Outcome | None:
        self.engine = engine = self.runtime.config.open_engine(
            self.name, self.target, self.deadline
        )
        self.changes["is_paused"] = self.override.paused_until > self.runtime.clock()
        if self.override.suspended:
            return self._withdraw(engine)
        if self.changes["is_paused"] or not (self.override.pin or self.term.has_graph(self.head)):
            return None
        current = self.runtime.records.current_graph(self.target.source, self.head)
        self.graph = graph = graph_for(self.name, self.override, current)
        if graph is None:
            return None
        if self.target.destination is None:
            outcome = self._return_text(engine, graph)
        else:
            outcome = self._write(engine, graph)
        if self.term.uses_up_force(self.override, self.head):
            self.changes["forced"] = self.override.force
        assessment = outcome.assessment.with_findings(self.warnings).ignoring(self.target.ignored)
        if assessment.has_scheduler and not (self.override.pin or assessment.plan.changes):
            self.wait = wait_for_arrivals(graph, self.head.arrived, assessment.nodes)
        outcome = replace(outcome, assessment=assessment)
        self._record(outcome)
        self._record_gaps(graph, outcome.assessment)
        return outcome

    def end(self, failure: Failure | None) -> None:
        state = self.lease.record
        try:
            self._tend(failure)
        except FabricmapError as error:
            log.error("%s", error)
            failure = failure or Failure.of(error, self.runtime.clock(), state.failure)
        # The clock may have been set back.
        covered_before = min(state.covered, self.runtime.clock())
        self.changes |= {
            "source": self.target.source,
            "engine": self.target.engine,
            "max_age": self.runtime.config.max_age,
            "covered": max(self.term.covered_by(self.head), covered_before),
            "failure": failure,
        }
        # Before the release, so that two publishers never post out of turn.
        if self.engine and self.target.destination and not self.override.suspended:
            self._post_status(self.engine, state.model_copy(update=self.changes))
        self.lease.release(**self.changes)

    def _tend(self, failure: Failure | None) -> None:
        """Does what cannot wait for a map, and asks to be called again while a node is awaited."""
        runtime, target, wait = self.runtime, self.target, self.wait
        if target.observe_only or self.name not in runtime.config.targets:
            return
        if target.settings.has_waiting_nodes:
            self.deadline.allow(_TIME_TO_TEND)  # the step may have used it all
            engine = self.engine or runtime.config.open_engine(self.name, target, self.deadline)
            for node in engine.release_waiting_nodes(self.graph, self._trouble(failure)):
                until = min(node.since + PATIENCE, node.until)
                wait |= Wait(until, self.graph is not None and not node.is_known, [node.until])
        if runtime.has_queue:
            self.changes |= send_looks(
                runtime, self.name, target, self.lease.record, wait, self.hops
            )

    def _trouble(self, failure: Failure | None) -> str:
        override, head = self.override, self.head
        troubles = (
            failure and f"publishing fails: {failure.message}",
            override.suspended and "the target is suspended",
            self.changes.get("is_paused") and "the target is paused",
            override.pin and "the target is pinned to an earlier graph",
            head.failure and f"discovery fails: {head.failure.message}",
            self.graph is None and "the source has no graph yet",
            self.changes.get("drift") and f"the target is held: {self.changes['hold']}",
        )
        return next((each for each in troubles if isinstance(each, str) and each), "")

    def _keep_warnings(self, new: tuple[Finding, ...]) -> None:
        """What a rename left behind is found once, and shown for a day."""
        now, state = self.runtime.clock(), self.lease.record
        if new:
            self.warnings = new
            self.changes |= {"warnings": list(new), "warned_at": now}
        elif state.warnings and now - state.warned_at < DAY:
            self.warnings = tuple(state.warnings)
        elif state.warnings:
            self.changes |= {"warnings": [], "warned_at": 0}

    def _write(self, engine: AnyEngine, graph: Graph) -> Outcome:
        runtime, state, now = self.runtime, self.lease.record, self.runtime.clock()
        forced = is_forced(self.override, state, now) and self.term.may_force(self.override)
        guard = None if forced else runtime.config.guard
        past = recall(runtime.records, self.name, self.target.identity, state, self.override, now)
        return self._converge(engine, partial(assess, engine, graph, guard=guard, past=past), past)

    def _converge(
        self, engine: AnyEngine, assess_again: "partial[Assessment]", past: Past | None = None
    ) -> Outcome:
        def remember(owned: Owned) -> None:
            if owned != self.lease.record.owned:
                self.lease.update(owned=dict(owned))

        if self.target.observe_only:
            return Outcome(assess_again(self.lease.record.owned))
        outcome = Outcome(*converge(engine, assess_again, self.lease.record.owned, remember))
        if not outcome.assessment.plan.hold:
            self.changes["owned"] = dict(outcome.assessment.plan.owned)
            self.changes["guard"] = past and past.memory
        return outcome

    def _return_text(self, engine: AnyEngine, graph: Graph) -> Outcome:
        output = engine.render(graph, engine.observe({}))
        self.runtime.records.put(target_key(self.name, "output"), StoredOutput(text=output.text))
        return Outcome(Assessment(output, Plan()))

    def _withdraw(self, engine: AnyEngine) -> Outcome | None:
        """Once only: what appears there later is somebody else's."""
        if self.lease.record.withdrawn == self.override.suspended or not self.target.destination:
            return None
        forced = is_forced(self.override, self.lease.record, self.runtime.clock())
        outcome = self._converge(engine, partial(assess_withdrawal, engine, forced=forced))
        self.changes["forced"] = self.override.force
        self._record(outcome)
        if not (outcome.assessment.hold or self.target.observe_only):
            engine.post_status(None)
            self.changes["withdrawn"] = self.override.suspended
        return outcome

    def _record(self, outcome: Outcome) -> None:
        assessment, output = outcome.assessment, outcome.assessment.output
        self.changes |= {
            "unplaced": assessment.unplaced,
            "findings": [each for each in assessment.findings if each.kind != "unplaced"],
            "hold": assessment.hold,
            "unused": assessment.plan.unused,
            "unknown_since": {},
            "drift": count_changes(assessment.plan.changes).total(),
        }
        logs.note(
            log,
            "published",
            engine=self.target.engine,
            changes=len(outcome.applied),
            placed=len(output.placed),
            unplaced=len(output.unplaced),
            hold=assessment.hold or None,
        )
        if not assessment.plan.changes:  # else it is held by the engine, or only observed
            self._record_publication(outcome)

    def _record_publication(self, outcome: Outcome) -> None:
        state, now = self.lease.record, self.runtime.clock()
        output, pin = outcome.assessment.output, self.override.pin
        version = None if self.override.suspended else pin.version if pin else self.head.current
        following = version is None or version == self.head.current
        publication = Publication(
            at=now,
            source=pin.source if pin else self.target.source,
            version=version,
            observed_at=version and (self.head.observed_at if following else version.at),
            pinned=pin is not None,
            destination=destination_of(self.runtime.config, self.target),
            changes=len(outcome.applied),
            nodes={node: instance.id for node, instance in output.placed.items()},
        )
        self.changes |= {
            "seq": version.seq if version else 0,
            "digest": version.digest if version else "",
            "observed_at": publication.observed_at,
            "verified_at": now,
            "verified_for": self.target.assignment,
            "placed": len(output.placed),
        }
        # By content too: after a crash between the write and this record, nothing is applied.
        published = fingerprint(version and version.digest, publication.nodes)
        if self.target.destination and (outcome.applied or published != state.published):
            # With a deleted state, numbering goes on from the publications that are left.
            last = max(each.publication for each in (state, *state.aside.values()))
            number = (last or retention.last_number(self.runtime, self.name)) + 1
            size = self.runtime.records.add_publication(self.name, number, publication)
            self.changes |= {"publication": number, "published": published, "published_at": now}
            retention.prune_publications(
                self.runtime, self.name, size=size + (version.size if version else 0)
            )

    def _record_gaps(self, graph: Graph, assessment: Assessment) -> None:
        gaps = find_gaps(graph, assessment, self.target.ignored, self.runtime.config.guard)
        since, now = self.lease.record.unknown_since, self.runtime.clock()
        self.changes["unknown_since"] = gaps.since(since, now)
        self.changes["findings"] += gaps.findings

    def _post_status(self, engine: AnyEngine, state: TargetState) -> None:
        if not self.target.observe_only:
            now = self.runtime.clock()
            status = describe(self.name, state, self.head, self.override, now, self.target)
            try:
                engine.post_status(json.dumps(status.brief(), indent=1))
            except FabricmapError as error:
                log.warning("the status of %s was not posted: %s", self.name, error)
