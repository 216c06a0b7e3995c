"""The `slinky` engine: writes the `slurm` engine's layout to a ConfigMap and Node annotations."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fabricmap.engines.slinky.params import SlinkyParams
from fabricmap.engines.slinky.planning import not_loaded, plan_publication, plan_withdrawal
from fabricmap.engines.slinky.pools import nodes_without_jobs, pools_of
from fabricmap.engines.slinky.rendering import SlinkyOutput, render
from fabricmap.engines.slinky.state import SlinkyState, observe
from fabricmap.engines.slinky.workers import read_hosts, read_workers
from fabricmap.engines.slurm.job_effects import job_checks
from fabricmap.engines.slurm.places import places_in_slurm
from fabricmap.plugin import BadInput, Capacity, Check, Graph, Instance, Workload
from fabricmap.plugin.kubernetes import WritePlan, WritingEngine


class SlinkyEngine(WritingEngine[SlinkyParams, SlinkyState, SlinkyOutput]):
    """Keeps Slurm's topology file in a ConfigMap, and on request each Node's place on the Node."""

    Params = SlinkyParams
    State = SlinkyState

    def observe(self, owned: Mapping[str, Any]) -> SlinkyState:
        return observe(self.cluster, self.params, self.context, owned)

    def render(self, graph: Graph, state: SlinkyState) -> SlinkyOutput:
        return render(graph, self.params, state)

    def locate(self, graph: Graph, output: SlinkyOutput) -> Mapping[str, Instance]:
        return places_in_slurm(graph, output.placed, output.topologies, self.params)

    def plan(self, output: SlinkyOutput, state: SlinkyState) -> WritePlan:
        return plan_publication(self.params, output, state)

    def withdraw(self, state: SlinkyState) -> WritePlan:
        return plan_withdrawal(self.params, state)

    def find_workload(self, query: str) -> Workload:
        """Find a workload's pods, and give their Nodes the Slurm names that this engine uses."""
        workload = super().find_workload(query)
        hosts = read_hosts(self.cluster, self.params, self.context)
        workers, _ = read_workers(self.cluster, self.params, hosts)
        name_on = {worker.host: name for name, worker in workers.items()}
        return workload._replace(
            nodes=tuple(name_on.get(host, host) for host in workload.nodes), eligible=None
        )

    def list_workloads(self, since: float, pool: str) -> Iterable[Workload]:
        raise BadInput("Slurm's jobs are not pods; save `sacct -P` in a login pod, and give --jobs")

    def read_capacity(self, pool: str) -> Capacity:
        raise BadInput("Kubernetes does not know which of Slinky's nodes are free; ask `sinfo`")

    def diagnose(self, output: SlinkyOutput, state: SlinkyState) -> Iterator[Check]:
        yield from super().diagnose(output, state)
        if not self.params.check_loaded:
            yield Check.unknown("loaded", "what slurmctld has loaded", "set `checkLoaded: true`")
        elif problem := not_loaded(self.params, output, state):
            yield Check("loaded", "fail", *problem.split("; ", 1))
        else:
            yield Check("loaded", "ok", "slurmctld has the place of every ready node")
        pools = pools_of(self.params, state, output.previous, output.topologies)
        yield from job_checks(pools, nodes_without_jobs(pools, state))
        yield Check.unknown("policy", "Slurm's settings, which Kubernetes does not show")
