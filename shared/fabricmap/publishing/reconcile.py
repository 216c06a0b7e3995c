"""Observes, renders, plans, guards, applies and reads back, in the same way for every engine."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from fabricmap.config.model import Guard
from fabricmap.config.specs import AnyEngine
from fabricmap.errors import Permanent, Transient
from fabricmap.graph import Finding, Graph
from fabricmap.graph.join import Node, unplaced_findings
from fabricmap.plugin.engine import HAND_PLACED, PARTLY_PLACED, Change, Output, Plan, State
from fabricmap.publishing.guard import Past, Verdict, check_losses
from fabricmap.publishing.job_guard import check_jobs, check_withdrawal, effect_of_hold
from fabricmap.records.schema import GuardMemory

Owned = Mapping[str, Any]
_ROUNDS = 3
_ABOUT_ABSENCE = ("unscheduled", HAND_PLACED, PARTLY_PLACED)


@dataclass(frozen=True)
class Assessment:
    """How a scheduler differs from what it should have."""

    output: Output
    plan: Plan
    held: str = ""  # the guard's reason for keeping some removals out of the plan
    nodes: tuple[Node, ...] = ()  # the scheduler's nodes
    has_scheduler: bool = False  # the target has a scheduler that lists its nodes
    ignored: Collection[str] = ()  # nodes that no finding is to name
    names: Mapping[str, str] = field(default_factory=dict)  # what people call the switches
    kept: frozenset[str] = frozenset()  # nodes that keep their earlier place because of a hold
    guard_memory: GuardMemory | None = None  # to store once the plan is applied
    hold_effect: str = ""  # what the hold, and the change that it holds, mean for jobs

    @property
    def hold_reason(self) -> str:
        """Return why something is held, ending with what the operator should do."""
        return self.plan.hold or self.held or self.plan.held_back

    @property
    def hold(self) -> str:
        reason = self.hold_reason
        return f"{reason}. {self.hold_effect}" if reason and self.hold_effect else reason

    @property
    def unplaced(self) -> dict[str, str]:
        """Return why each node lacks a place, but for those ignored, or kept in place by a hold."""
        return {
            node: why
            for node, why in self.output.unplaced.items()
            if node not in self.ignored and node not in self.kept
        }

    @property
    def placed_count(self) -> int:
        return len(self.output.placed) + len(self.kept.difference(self.output.placed))

    @property
    def findings(self) -> tuple[Finding, ...]:
        found = (*unplaced_findings(self.unplaced), *self.output.findings, *self.plan.findings)
        return tuple(filter(None, map(self._without_ignored, dict.fromkeys(found))))

    def _without_ignored(self, finding: Finding) -> Finding | None:
        if not self.ignored or finding.kind not in _ABOUT_ABSENCE:
            return finding
        nodes = [node for node in finding.nodes if node not in self.ignored]
        return finding.only_about(nodes) if nodes else None

    def ignoring(self, nodes: Collection[str]) -> "Assessment":
        return replace(self, ignored=nodes)

    def with_findings(self, findings: tuple[Finding, ...]) -> "Assessment":
        return replace(self, plan=replace(self.plan, findings=(*findings, *self.plan.findings)))


def render_alone(engine: AnyEngine, graph: Graph) -> Assessment:
    """Render a graph without asking any scheduler."""
    return Assessment(engine.render(graph, engine.State()), Plan())


def render_text(engine: AnyEngine, graph: Graph) -> Assessment:
    """Render a graph for the scheduler's nodes, for a target that writes nowhere."""
    return Assessment(engine.render(graph, engine.observe({})), Plan())


def assess(
    engine: AnyEngine, graph: Graph, owned: Owned, guard: Guard | None, past: Past | None = None
) -> Assessment:
    """Observe, render, plan and guard. With no `guard`, the run is forced."""
    state = replace(_observe(engine, owned), forced=guard is None)
    past = past or Past()

    @cache
    def planned(held: frozenset[str]) -> tuple[Output, Plan]:
        output = engine.render(graph, holding := replace(state, held=held))
        return output, engine.plan(output, holding)

    output, whole_plan = planned(frozenset())
    verdict = check_losses(guard, past, graph, state, output, whole_plan)
    if guard and (verdict.nodes or not verdict.reason):
        judge = partial(check_jobs, guard, past, graph, state)
        verdict = verdict.joined_with(for_jobs := judge(planned(verdict.nodes)[1]))
        if for_jobs.nodes and judge(planned(verdict.nodes)[1]).reason:
            verdict = verdict._replace(nodes=frozenset())  # keeping their places is not enough
        elif for_jobs.nodes:
            past.keep(state, for_jobs.nodes)
    output, plan = planned(verdict.nodes)
    plan = _held(plan, verdict)
    kept = verdict.nodes
    if plan.hold:  # nothing is written, so every node keeps the place that it has
        kept = kept.union(plan.losing, *(grouping.before for grouping in plan.groupings.values()))
    return Assessment(
        output,
        plan,
        held=verdict.message if verdict.nodes else "",
        nodes=state.nodes or (),
        has_scheduler=state.nodes is not None,
        names=graph.readable,
        kept=kept,
        guard_memory=past.memory,
        hold_effect=effect_of_hold(whole_plan),
    )


def _held(plan: Plan, verdict: Verdict) -> Plan:
    """Hold the whole plan, if that is the verdict. The engine's own reason comes first."""
    return plan if verdict.nodes or plan.hold else replace(plan, hold=verdict.message)


def assess_withdrawal(engine: AnyEngine, owned: Owned, *, forced: bool = False) -> Assessment:
    state = replace(engine.observe_for_withdrawal(owned), owned=owned, forced=forced)
    plan = engine.withdraw(state)
    plan = plan if forced else _held(plan, check_withdrawal(plan))
    return Assessment(Output(text=""), plan, hold_effect=effect_of_hold(plan))


def converge(
    engine: AnyEngine,
    assess_again: Callable[[Owned], Assessment],
    owned: Owned,
    remember: Callable[[Owned], None],
) -> tuple[Assessment, tuple[Change, ...]]:
    """Apply until a fresh plan is empty, and return that assessment with the changes made."""
    applied: dict[Change, None] = {}
    for round_ in range(_ROUNDS + 1):
        assessment = assess_again(owned)
        plan = assessment.plan
        if plan.hold or not plan.changes:
            return assessment, tuple(applied)
        # A change that was just applied and is planned again did not stick. Any new change comes
        # from a node that joined meanwhile, and gets another round.
        if all(change in applied for change in plan.changes):
            first = plan.changes[0]
            raise Permanent(
                f"{first.kind} {first.name} was written, but reads back otherwise; "
                "does another tool write there too? Jobs may be placed by that tool's map until "
                "it is stopped"
            )
        if round_ < _ROUNDS:
            owned = plan.owned
            remember(owned)
            engine.apply(plan)
            applied |= dict.fromkeys(plan.changes)
    raise Transient(
        "the scheduler kept changing while the map was written, so some nodes may still lack "
        "their place. The next refresh tries again"
    )


def _observe(engine: AnyEngine, owned: Owned) -> State:
    state: State = engine.observe(owned)
    return replace(state, owned=owned)
