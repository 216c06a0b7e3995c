"""The publish step: bring one target's scheduler to its graph, and record what happened."""

import json
import logging
import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fabricmap.config.allow import check_allowed
from fabricmap.config.request import TEXT_TARGET, Work, refuse_conflicts
from fabricmap.config.specs import AnyEngine, fingerprint
from fabricmap.engines.base import Change, Plan
from fabricmap.errors import FabricmapError, OutOfTime, Transient
from fabricmap.graph import Finding, Graph
from fabricmap.pipeline import logs, retention
from fabricmap.pipeline.guard import DAY, Past, recall
from fabricmap.pipeline.lease import Busy, Lease, leased
from fabricmap.pipeline.overrides import is_forced, pinned_graph
from fabricmap.pipeline.pending import finish, pending
from fabricmap.pipeline.provenance import (
    Foreign,
    destination_of,
    head_for,
    is_anothers_request,
    signature,
)
from fabricmap.pipeline.reconcile import Assessment, Owned, assess, assess_withdrawal, converge
from fabricmap.pipeline.records import (
    Corrupt,
    Failure,
    Head,
    Override,
    Publication,
    Returned,
    Spec,
    TargetState,
    TooNew,
    target_key,
)
from fabricmap.pipeline.runtime import Runtime
from fabricmap.pipeline.status import describe, find_gaps
from fabricmap.pipeline.takeover import take_over

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    assessment: Assessment  # the last look at the scheduler
    applied: tuple[Change, ...] = ()


class Unfinished(Transient):
    """The publisher wrote and ran out of time. It has enqueued itself to go on."""


def publish(runtime: Runtime, name: str, seconds: float | None = None) -> Outcome | None:
    """None when there is nothing to publish yet. Raises a failure after recording it."""
    deadline = runtime.deadline(seconds)
    if _spec(runtime, name) is None:
        return None
    markers = [marker for marker in pending(runtime.store) if marker.target == name]
    logs.mention(requests=sorted({marker.request for marker in markers}))
    with leased(runtime, target_key(name, "state"), TargetState) as lease:
        # Read only now: whoever held the lease before may have published something newer.
        last = _spec(runtime, name)
        if last is None:
            return None
        spec = _last_discovered(runtime, last)
        target = spec.target
        step = _Step(runtime, name, spec, lease, math.inf if spec is last else spec.asked)
        try:
            step.read_records()
            if name not in runtime.config.targets:
                check_allowed(runtime.config, Work({}, {name: target}))
                refuse_conflicts(runtime.config, Work({}, {name: target}))
            step.engine = target.engine_class(
                target.settings, runtime.config.context(name, deadline)
            )
            outcome = step.run(step.engine)
        except Busy:
            raise
        except Exception as caught:
            error = logs.expected(caught)
            if isinstance(error, OutOfTime) and deadline.wrote:
                lease.release()
                runtime.enqueue_publish(name, target.engine)
                raise Unfinished("ran out of time, and goes on in a further run") from None
            step.end(failure=Failure.of(error, runtime.clock(), lease.record.failure))
            if not isinstance(error, Transient):
                finish(runtime.store, markers, lease.record.covered)
            raise error from None
        step.end(failure=None)
    finish(runtime.store, markers, lease.record.covered)
    if markers or name.startswith(TEXT_TARGET):  # the command leaves no marker
        retention.prune_requests(runtime)
    return outcome


def graph_for(name: str, order: Override, current: Graph | None) -> Graph | None:
    """The pin's graph, or else the source's."""
    if order.pin:
        return pinned_graph(target_key(name, "order"), order.pin, current)
    return current


def _spec(runtime: Runtime, name: str) -> Spec | None:
    if target := runtime.config.targets.get(name):
        spec: Spec | None = Spec.model_construct(asked=0, target=target)
    else:
        spec = runtime.records.read(target_key(name, "spec"), Spec)
    is_here = spec and spec.target.run_on == runtime.site
    return spec if spec and is_here and not is_anothers_request(runtime, spec) else None


def _last_discovered(runtime: Runtime, last: Spec) -> Spec:
    """The latest request whose discovery has come, or else the last of all."""
    for spec in (last, *reversed(last.earlier)) if last.earlier else ():
        with suppress(Corrupt, TooNew):  # that request's own result tells it
            if runtime.records.head(spec.target.source).observed_at >= spec.asked:
                return spec
    return last


class _Step:
    def __init__(
        self, runtime: Runtime, name: str, spec: Spec, lease: Lease[TargetState], until: float
    ) -> None:
        """It answers no request that is due after `until`."""
        self.runtime, self.name, self.lease = runtime, name, lease
        self.target, self.asked, self.until = spec.target, spec.asked, until
        self.order, self.head = Override(), Head()
        self.engine: AnyEngine | None = None
        self.changes: dict[str, Any] = {}  # to the state, written with the release
        self.findings: tuple[Finding, ...] = ()

    def read_records(self) -> None:
        runtime, name, target = self.runtime, self.name, self.target
        _, self.order, self.findings, _ = take_over(runtime, name, target, self.lease)
        now, before = runtime.clock(), self.lease.record
        if self.findings:
            self.changes |= {"warnings": list(self.findings), "warned_at": now}
        elif before.warnings and now - before.warned_at < DAY:
            self.findings = tuple(before.warnings)
        elif before.warnings:
            self.changes |= {"warnings": [], "warned_at": 0}
        latest = runtime.records.head(target.source)
        head = head_for(runtime, name, target, latest, self.lease.record)
        if head is None and not (self.order.pin or self.order.suspended):
            raise Foreign(target.source, name, latest)
        self.head = head or Head()
        self.changes |= signature(runtime.config, target)

    def run(self, engine: AnyEngine) -> Outcome | None:
        if self.order.suspended:
            return self._withdraw(engine)
        head, state = self.head, self.lease.record
        if head.observed_at < self.asked and not self.order.pin:
            return None  # what an earlier request left of this source may be long out of date
        current = self.runtime.records.current_graph(self.target.source, head)
        graph = graph_for(self.name, self.order, current)
        if graph is None:
            return None
        if self.target.destination is None:
            outcome = self._return_text(engine, graph)
        else:
            for_a_later_request = self.order.awaits > self.until
            forced = is_forced(self.order, state, self.runtime.clock()) and not for_a_later_request
            guard = None if forced else self.runtime.config.guard
            records, now = self.runtime.records, self.runtime.clock()
            past = recall(records, self.name, self.target.identity, state, self.order, now)
            assess_again = partial(assess, engine, graph, guard=guard, past=past)
            outcome = self._converge(engine, assess_again, past)
        if min(head.observed_at, self.until) >= self.order.awaits:  # its discovery has come
            self.changes["forced"] = self.order.force
        outcome = replace(outcome, assessment=outcome.assessment.with_findings(self.findings))
        self._record(outcome)
        self._record_gaps(graph, outcome.assessment)
        return outcome

    def end(self, failure: Failure | None) -> None:
        config, state = self.runtime.config, self.lease.record
        observed = self.head.observed_at
        answered = min(observed, self.until) if observed >= self.asked else 0
        self.changes |= {
            "source": self.target.source,
            "engine": self.target.engine,
            "max_age": config.max_age,
            "covered": max(answered, min(state.covered, self.runtime.clock())),
            "failure": failure,
        }
        # Before the release, so that two publishers never post out of order.
        if self.engine and self.target.destination and not self.order.suspended:
            self._post_status(self.engine, state.model_copy(update=self.changes))
        self.lease.release(**self.changes)

    def _post_status(self, engine: AnyEngine, state: TargetState) -> None:
        if not self.target.observe_only:
            now = self.runtime.clock()
            status = describe(self.name, state, self.head, self.order, now, self.target)
            try:
                engine.post_status(json.dumps(status.brief(), indent=1))
            except FabricmapError as error:
                log.warning("the status of %s was not posted: %s", self.name, error)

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
        self.runtime.records.put(target_key(self.name, "output"), Returned(text=output.text))
        return Outcome(Assessment(output, Plan()))

    def _withdraw(self, engine: AnyEngine) -> Outcome | None:
        """Once only: what appears there later is somebody else's."""
        if self.lease.record.withdrawn == self.order.suspended or not self.target.destination:
            return None
        forced = is_forced(self.order, self.lease.record, self.runtime.clock())
        outcome = self._converge(engine, partial(assess_withdrawal, engine, forced=forced))
        self.changes["forced"] = self.order.force
        self._record(outcome)
        if not (outcome.assessment.hold or self.target.observe_only):
            engine.post_status(None)
            self.changes["withdrawn"] = self.order.suspended
        return outcome

    def _record_gaps(self, graph: Graph, assessment: Assessment) -> None:
        gaps = find_gaps(graph, assessment, self.target.ignored)
        since, now = self.lease.record.unknown_since, self.runtime.clock()
        self.changes["unknown_since"] = {n: min(since.get(n, now), now) for n in gaps.nodes}
        self.changes["findings"] += gaps.findings

    def _record(self, outcome: Outcome) -> None:
        assessment, state, now = outcome.assessment, self.lease.record, self.runtime.clock()
        output, pin = assessment.output, self.order.pin
        self.changes |= {
            "unplaced": dict(output.unplaced),
            "findings": [each for each in assessment.findings if each.kind != "unplaced"],
            "hold": assessment.hold,
            "unused": assessment.plan.unused,
            "unknown_since": {},
            "drift": len(assessment.plan.changes),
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
        if assessment.plan.changes:  # held by the engine, or only observed
            return
        version = None if self.order.suspended else pin.version if pin else self.head.current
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
            self.runtime.records.add_publication(self.name, number, publication)
            self.changes |= {"publication": number, "published": published, "published_at": now}
            retention.prune_publications(self.runtime, self.name)
