"""Stands in for Slurm's partitions, which Kubernetes does not show, when jobs are modelled."""

from collections import defaultdict

from fabricmap.engines.slinky.params import SlinkyParams
from fabricmap.engines.slinky.state import SlinkyState
from fabricmap.engines.slurm.job_effects import Pool, no_jobs_findings
from fabricmap.engines.slurm.topology import BLOCK, TREE, Topologies, Topology
from fabricmap.plugin import Finding
from fabricmap.plugin.hosts import expand


def pools_of(
    params: SlinkyParams, state: SlinkyState, before: Topologies, after: Topologies
) -> list[Pool]:
    """Treat each topology's nodes as one partition. For blocks, split them by GPU type."""
    if params.config_update_mode and not params.use_dynamic_nodes:
        return []  # neither the file nor our annotations say where the nodes are
    up = {node.name: node for node in state.nodes or () if node.running and not node.down}
    pools = []
    for name, members in _members(params, state, before, after).items():
        old, new = (topologies.get(name, Topology(name)) for topologies in (before, after))
        label = f"topology {name}" if params.topologies else "the cluster"
        alike = defaultdict(set)
        for node in members & up.keys():
            alike[up[node].gpu_type if BLOCK in (old.plugin, new.plugin) else ""].add(node)
        pools += [
            Pool(f"{label} ({gpu_type})" if gpu_type else label, nodes, old, new)
            for gpu_type, nodes in sorted(alike.items())
        ]
    return pools


def nodes_without_jobs(pools: list[Pool], state: SlinkyState) -> list[Finding]:
    return no_jobs_findings(pools, state.nodes or ())


def _members(
    params: SlinkyParams, state: SlinkyState, before: Topologies, after: Topologies
) -> dict[str, set[str]]:
    members = {name: set(state.workers) for name in params.plugins()}
    placed = {node for topology in after.values() for node in topology.places}
    for name, spec in params.topologies.items():
        if spec.pod_selector.text:
            members[name] = {node for node, pod in state.workers.items() if name in pod.topologies}
        elif spec.nodes is not None:
            dropped = before.get(name, Topology()).places.keys() - placed
            members[name] = dropped.union(expand(",".join(spec.nodes)))
        elif partition := spec.partition_to_ask():
            members[name] = set((state.partitions or {}).get(partition, ()))
    # With only trees to choose from, a node that is in none can run no job in any partition.
    if {topology.plugin for topology in after.values()} == {
        TREE
    } and after.keys() <= members.keys():
        default = max(after.values(), key=lambda topology: topology.default).name
        members[default] |= set(state.workers).difference(*members.values())
    return members
