"""The `slurm` engine: topology.conf or topology.yaml. `layout` and what it imports are pure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from fabricmap.engines.slurm.accounting import read_jobs
from fabricmap.engines.slurm.controller import DownWithoutFile, Script
from fabricmap.engines.slurm.controller_state import ControllerState
from fabricmap.engines.slurm.depths import without_spacers
from fabricmap.engines.slurm.diagnosis import diagnose
from fabricmap.engines.slurm.job_effects import Pool, uneven_tree_findings
from fabricmap.engines.slurm.layout import Layout, Site
from fabricmap.engines.slurm.memory import Memory
from fabricmap.engines.slurm.node_topology import keep_named_units
from fabricmap.engines.slurm.params import SlurmParams
from fabricmap.engines.slurm.partitions import with_publication_effects, with_withdrawal_effects
from fabricmap.engines.slurm.places import places_in_slurm
from fabricmap.engines.slurm.planning import (
    SlurmPlan,
    check_publication,
    check_withdrawal,
    plan_publication,
    plan_recreation,
)
from fabricmap.engines.slurm.quarantine import SlurmQuarantine
from fabricmap.engines.slurm.reading import parse_file, read_file
from fabricmap.engines.slurm.rules import RELAXED, flaw
from fabricmap.engines.slurm.topology import Topologies, Topology, is_reserved
from fabricmap.engines.slurm.tree import nodes_below
from fabricmap.engines.slurm.usage import unscheduled_findings
from fabricmap.engines.slurm.withdrawal import plan_withdrawal
from fabricmap.engines.slurm.writing import write_file
from fabricmap.plugin import (
    BadInput,
    Capacity,
    Check,
    Engine,
    Graph,
    Instance,
    Output,
    Permanent,
    State,
    Transient,
    Workload,
    join,
    unknown,
)
from fabricmap.plugin.hosts import expand

# Besides the engine, these are all that the `slurm` provider may use to read Slurm's topology.
__all__ = [
    "RELAXED",
    "Script",
    "SlurmEngine",
    "SlurmParams",
    "Topologies",
    "Topology",
    "flaw",
    "is_reserved",
    "nodes_below",
    "parse_file",
    "without_spacers",
]


@dataclass(frozen=True, kw_only=True)
class SlurmState(State):
    controller: ControllerState | None = None
    down_without_file: str = ""  # the error, if slurmctld is down and its file must come back


@dataclass(frozen=True, kw_only=True)
class SlurmOutput(Output):
    topologies: Topologies


class SlurmEngine(Engine[SlurmParams, SlurmState, SlurmOutput, SlurmPlan]):
    """Writes topology.conf or topology.yaml on a Slurm controller, and has Slurm load it."""

    Params = SlurmParams
    State = SlurmState
    workloads = "job"

    def observe(self, owned: Mapping[str, Any]) -> SlurmState:
        path = self.params.path() or ""
        if not (path or self.params.partitions_to_ask()):
            return SlurmState()
        try:
            report = self._script().observe()
        except DownWithoutFile as error:
            memory = Memory.recall(owned, path)
            if not memory.content or memory.is_withdrawing:
                raise
            return SlurmState(down_without_file=str(error))
        yaml, time = bool(self.params.topologies), self.context.deadline.now()
        controller = ControllerState(report, yaml, self.params if path else None, path, owned, time)
        return SlurmState(nodes=report.nodes, controller=controller)

    def render(self, graph: Graph, state: SlurmState) -> SlurmOutput:
        if state.down_without_file:
            return SlurmOutput(text="", topologies={})
        site = self._site(graph, state)
        layout = Layout(graph, self.params, site)
        topologies = layout.topologies
        if now := state.controller:
            topologies = keep_named_units(topologies, now.previous, now.overrides)
            layout.findings += unscheduled_findings(graph, site.nodes)
        if not self.params.path():  # for an installed file, the plan tells this by partition
            layout.findings += uneven_tree_findings(
                Pool(f"topology {name}", tree.places.keys(), tree, tree)
                for name, tree in topologies.items()
                if tree.switches
            )
        return SlurmOutput(
            text=write_file(topologies, yaml=bool(self.params.topologies)),
            placed=layout.placed,
            unplaced=layout.unplaced,
            findings=tuple(layout.findings),
            topologies=now.file.with_others(topologies, self.params) if now else topologies,
            pools=now.members if now and self.params.status_file else None,
        )

    def locate(self, graph: Graph, output: SlurmOutput) -> Mapping[str, Instance]:
        return places_in_slurm(graph, output.placed, output.topologies, self.params)

    def plan(self, output: SlurmOutput, state: SlurmState) -> SlurmPlan:
        path, wanted, now = self.params.path(), output.topologies, state.controller
        if path and (state.down_without_file or (now and now.can_recreate_file)):
            memory, time = Memory.recall(state.owned, path), self.context.deadline.now()
            return plan_recreation(memory, time, state.down_without_file)
        if not (path and now):
            return SlurmPlan()
        plan = plan_publication(self.params, wanted, now, output.placed, forced=state.forced)
        plan = check_publication(plan, self.params, wanted, now, forced=state.forced)
        return with_publication_effects(plan, wanted, output, now)

    def withdraw(self, state: SlurmState) -> SlurmPlan:
        if state.down_without_file:  # slurmctld must start before anything can be judged
            return self.plan(SlurmOutput(text="", topologies={}), state)
        if not (self.params.path() and state.controller):
            return SlurmPlan()
        plan = plan_withdrawal(self.params, state.controller, forced=state.forced)
        plan = check_withdrawal(plan, self.params, state.controller, forced=state.forced)
        return with_withdrawal_effects(plan, state.controller, forced=state.forced)

    def apply(self, plan: SlurmPlan) -> None:
        if plan.changes:
            self.context.deadline.before_write()
            self._script().change(plan.action, plan.old, plan.new, plan.load)
        if plan.failure:
            raise Transient(plan.failure)

    def quarantine(self) -> SlurmQuarantine:
        return SlurmQuarantine(self._script())

    def post_status(self, status: str | None) -> None:
        if self.params.status_file:
            self._script().post_status(None if status is None else status.encode())

    def find_workload(self, query: str) -> Workload:
        job, now = self._script().job(query.strip()), self._controller()
        own = ((node, now.report.node_settings.get(node)) for node in job.nodes)
        overridden = tuple(
            (node, f"it has Topology={setting.topology}")
            for node, setting in own
            if setting and setting.topology
        )
        pools = [now.members.get(name) for name in job.pool.split(",")]
        eligible = frozenset(job.nodes).union(*filter(None, pools)) if all(pools) else None
        return job._replace(eligible=eligible, overridden=overridden)

    def list_workloads(self, since: float, pool: str) -> Iterable[Workload]:
        members = self._controller().members
        jobs, findings = read_jobs(self._script().history(since), since, pool, members.get)
        if findings:
            raise Permanent(findings[0].message)
        return jobs

    def read_capacity(self, pool: str) -> Capacity:
        now = self._controller()
        partitions = now.report.partitions
        usual = (name for name, keys in partitions.items() if keys.get("Default") == "YES")
        if not (name := pool or next(usual, "")):
            raise BadInput(f"Slurm has no default partition; name one of {', '.join(partitions)}")
        if name not in partitions:
            raise BadInput(unknown("partition", name, partitions))
        eligible, state = now.members[name], partitions[name].get("State", "UP")
        free = (node for node, settings in now.report.node_settings.items() if settings.is_free)
        if state != "UP":
            return Capacity(eligible, frozenset(), f"partition {name}, which is {state}")
        return Capacity(eligible, eligible.intersection(free), f"partition {name}")

    def diagnose(self, output: SlurmOutput, state: SlurmState) -> Iterable[Check]:
        if problem := state.down_without_file:
            return [Check("loaded", "fail", problem, "run `fabricmap apply`, then start slurmctld")]
        if not (self.params.path() and state.controller):
            return ()
        return diagnose(self.params, output.topologies, state.controller, self._script())

    def _controller(self) -> ControllerState:
        return ControllerState(self._script().observe(), bool(self.params.topologies))

    def _script(self) -> Script:
        return Script(self.params, self.context)

    def _site(self, graph: Graph, state: SlurmState) -> Site:
        nodes, now = join(graph, state.nodes), state.controller
        if now is None:
            return Site(nodes)
        return Site(
            nodes,
            previous=now.previous,
            loaded=now.report.loaded,
            held=state.held,
            absent={node.name for node in now.report.nodes if node.down or not node.running},
            powered_down=now.known != now.running,
            partitions=now.members,
            topology_of=dict(now.topology_of_partition),
            read_original=lambda: read_file(now.file.original or "", yaml=now.yaml),
            full_blocks=now.report.version < RELAXED,
            installed=bool(self.params.path()),
            chosen_sizes=now.chosen_sizes,
            sourced=_sourced(state),
            machines={node.name: node.instance_id for node in now.report.nodes},
        )


def _sourced(state: SlurmState) -> set[str]:
    """Return the nodes that the source has placed since a file was adopted.

    Only release 42e01e3 stored them, for a file that it had adopted and not yet changed.
    """
    return set(expand(state.owned.get("sourced", "")))
