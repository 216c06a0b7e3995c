"""The `slurm` engine."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fabricmap.engines.base import Engine, Output, State, Workload
from fabricmap.engines.slurm.checks import check_publication, check_withdrawal
from fabricmap.engines.slurm.controller import Script
from fabricmap.engines.slurm.layout import Layout, Site
from fabricmap.engines.slurm.overrides import keep_named_units
from fabricmap.engines.slurm.params import SlurmParams
from fabricmap.engines.slurm.planning import SlurmPlan, plan_publication
from fabricmap.engines.slurm.reading import host_names
from fabricmap.engines.slurm.rules import RELAXED
from fabricmap.engines.slurm.situation import Situation
from fabricmap.engines.slurm.topology import Topologies
from fabricmap.engines.slurm.withdrawal import plan_withdrawal
from fabricmap.engines.slurm.writing import write_file
from fabricmap.graph import Graph
from fabricmap.graph.join import join


@dataclass(frozen=True, kw_only=True)
class SlurmState(State):
    situation: Situation | None = None


@dataclass(frozen=True, kw_only=True)
class SlurmOutput(Output):
    topologies: Topologies


class SlurmEngine(Engine[SlurmParams, SlurmState, SlurmOutput, SlurmPlan]):
    """Writes topology.conf or topology.yaml on a Slurm controller, and has Slurm load it."""

    Params = SlurmParams
    State = SlurmState
    workloads = "job"

    def observe(self, owned: Mapping[str, Any]) -> SlurmState:
        if not (self.params.path() or self.params.partitions_to_ask()):
            return SlurmState()
        report = self._script().observe()
        situation = Situation(
            report, bool(self.params.topologies), self.params if self.params.path() else None
        )
        return SlurmState(nodes=report.nodes, situation=situation)

    def render(self, graph: Graph, state: SlurmState) -> SlurmOutput:
        layout = Layout(graph, self.params, self._site(graph, state))
        topologies = layout.topologies
        if now := state.situation:
            topologies = keep_named_units(topologies, now.previous, now.overrides)
        return SlurmOutput(
            text=write_file(topologies, yaml=bool(self.params.topologies)),
            placed=layout.placed,
            unplaced=layout.unplaced,
            findings=tuple(layout.findings),
            topologies=topologies,
        )

    def plan(self, output: SlurmOutput, state: SlurmState) -> SlurmPlan:
        if not (self.params.path() and state.situation):
            return SlurmPlan()
        wanted, now = output.topologies, state.situation
        plan = plan_publication(self.params, wanted, now)
        return check_publication(plan, self.params, wanted, now, forced=state.forced)

    def withdraw(self, state: SlurmState) -> SlurmPlan:
        if not (self.params.path() and state.situation):
            return SlurmPlan()
        plan = plan_withdrawal(self.params, state.situation)
        return check_withdrawal(plan, self.params, state.situation, forced=state.forced)

    def apply(self, plan: SlurmPlan) -> None:
        if plan.changes:
            self.context.deadline.before_write()
            self._script().change(plan.action, plan.old, plan.new, plan.load)

    def post_status(self, status: str | None) -> None:
        if self.params.status_file:
            self._script().post_status(None if status is None else status.encode())

    def find_workload(self, query: str) -> Workload:
        return self._script().job(query.strip())

    def _script(self) -> Script:
        return Script(self.params, self.context)

    def _site(self, graph: Graph, state: SlurmState) -> Site:
        nodes, now = join(graph, state.nodes), state.situation
        if now is None:
            return Site(nodes)
        partitions = now.report.partitions
        return Site(
            nodes,
            previous=now.previous,
            held=state.held,
            absent={node.name for node in now.report.nodes if node.down or not node.running},
            powered_down=now.known != now.running,
            partitions={name: host_names(keys.get("Nodes")) for name, keys in partitions.items()},
            full_blocks=now.report.version < RELAXED,
            whole_row=bool(self.params.path()),
        )
