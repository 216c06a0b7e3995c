"""Observes, renders, plans, guards, applies and reads back, in the same way for every engine."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from fabricmap.config.model import Guard
from fabricmap.config.specs import AnyEngine
from fabricmap.errors import Permanent, Transient
from fabricmap.graph import Finding, Graph
from fabricmap.graph.join import Node, unplaced_findings
from fabricmap.plugin.engine import HAND_PLACED, PARTLY_PLACED, Change, Output, Plan, State
from fabricmap.publishing.guard import Past, check_losses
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

    @property
    def hold(self) -> str:
        return self.plan.hold or self.held or self.plan.held_back

    @property
    def unplaced(self) -> dict[str, str]:
        return {node: why for node, why in self.output.unplaced.items() if node not in self.ignored}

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
        problem = finding.message.rpartition(": ")[0]
        return Finding.about(finding.kind, problem, nodes) if nodes else None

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
    output = engine.render(graph, state)
    plan = engine.plan(output, state)
    past = past or Past()
    verdict = check_losses(guard, past, graph, state, output, plan)
    if verdict.nodes:
        state = replace(state, held=verdict.nodes)
        output = engine.render(graph, state)
        plan = engine.plan(output, state)
    elif verdict.reason:
        plan = replace(plan, hold=plan.hold or verdict.reason)
    kept = verdict.nodes
    if plan.hold:  # nothing is written, so every node keeps the place that it has
        kept = kept.union(plan.losing, *(grouping.before for grouping in plan.groupings.values()))
    return Assessment(
        output,
        plan,
        held=verdict.reason if verdict.nodes else "",
        nodes=state.nodes or (),
        has_scheduler=state.nodes is not None,
        names=graph.readable,
        kept=kept,
        guard_memory=past.memory,
    )


def assess_withdrawal(engine: AnyEngine, owned: Owned, *, forced: bool = False) -> Assessment:
    state = replace(engine.observe_for_withdrawal(owned), owned=owned, forced=forced)
    return Assessment(Output(text=""), engine.withdraw(state))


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
                "does another tool write there too?"
            )
        if round_ < _ROUNDS:
            owned = plan.owned
            remember(owned)
            engine.apply(plan)
            applied |= dict.fromkeys(plan.changes)
    raise Transient("the scheduler kept changing while it was published to")


def _observe(engine: AnyEngine, owned: Owned) -> State:
    state: State = engine.observe(owned)
    return replace(state, owned=owned)
