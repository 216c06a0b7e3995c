"""Pairs each of a controller's partitions with the topology that it has, and would have."""

from collections.abc import Iterable, Set
from dataclasses import replace

from fabricmap.engines.slurm.controller_state import ControllerState
from fabricmap.engines.slurm.job_effects import (
    Pool,
    job_effects,
    no_jobs_findings,
    uneven_tree_findings,
)
from fabricmap.engines.slurm.memory import as_text
from fabricmap.engines.slurm.planning import SlurmPlan
from fabricmap.engines.slurm.reading import read_file
from fabricmap.engines.slurm.topology import BLOCK, CONF_NAME, Topologies, Topology
from fabricmap.engines.slurm.usage import ignores_topology
from fabricmap.plugin import Finding, JobEffect, Output

_FLAT = Topology()
_UNSEEN = (
    "fabricmap cannot read all of the file that Slurm would use after `unpublish`, such as the "
    "files that it includes, so it cannot tell whether every node could still run jobs. Nothing is "
    "changed. Check that the file lists every node, then run `fabricmap unpublish --force`; a node "
    "that it lacks can then run no job"
)


def with_publication_effects(
    plan: SlurmPlan, wanted: Topologies, output: Output, now: ControllerState
) -> SlurmPlan:
    """Add what a publication does to jobs, and the nodes that can run none now.

    Powered-down nodes keep their places and are down by design, so only running ones count.
    """
    effects: tuple[JobEffect, ...] | None = None if now.file.problem else ()
    if plan.changes and not now.file.problem:
        nodes = {node.name for node in now.report.nodes if node.running and not node.down}
        effects = job_effects(_changing_pools(plan, wanted, nodes, now), output)
    pools = running_pools(wanted, now)
    findings = (*plan.findings, *nodes_without_jobs(pools, now), *uneven_tree_findings(pools))
    return replace(plan, jobs=effects, findings=findings)


def with_withdrawal_effects(plan: SlurmPlan, now: ControllerState, *, forced: bool) -> SlurmPlan:
    """Add what `unpublish` does to jobs, or hold it if the file that it leaves cannot be read."""
    if plan.action == "remove":
        conf = now.without_yaml
        left = {CONF_NAME: _FLAT} if conf is None or conf.unread else conf.written
    elif plan.action == "restore":
        left = now.original_topologies
    else:
        left = read_file(as_text(plan.new), yaml=now.yaml)
    if not (plan.changes and left):
        is_unchecked = plan.changes and plan.action != "install" and not now.unread
        return replace(plan, hold=plan.hold or _UNSEEN) if is_unchecked and not forced else plan
    nodes = {node.name for node in now.report.nodes if not node.down}
    return replace(plan, jobs=job_effects(_changing_pools(plan, left, nodes, now)))


def running_pools(wanted: Topologies, now: ControllerState) -> list[Pool]:
    """Return the partitions as Slurm has them loaded, with the nodes that should take jobs."""
    settings = now.report.node_settings
    nodes = {
        node.name
        for node in now.report.nodes
        if node.running and not node.down and "DRAIN" not in settings[node.name].state
    }
    return list(_pools(_loaded(now), wanted, nodes, now))


def nodes_without_jobs(pools: list[Pool], now: ControllerState) -> list[Finding]:
    return no_jobs_findings(pools, now.report.nodes)


def _changing_pools(
    plan: SlurmPlan, after: Topologies, nodes: Set[str], now: ControllerState
) -> Iterable[Pool]:
    """Compare with what Slurm has loaded, or without a reconfigure, with what it will load next."""
    is_pending = now.written and not (plan.load or now.unread)
    before = _with_default(now.written) if is_pending else _loaded(now)
    # A node's own `Topology=` beats the file, so the plan changes nothing for it.
    return _pools(before, after, nodes - now.report.overridden, now)


def _pools(
    before: Topologies, after: Topologies, nodes: Set[str], now: ControllerState
) -> Iterable[Pool]:
    after = before if now.unread or not after else _with_default(after)
    for partition, keys in now.report.partitions.items():
        name = keys.get("Topology", "")
        if name in before:  # Slurm is asked only about the topologies that the file has
            old, new = (
                _FLAT if ignores_topology(partition, topology, now) else topology
                for topology in (before[name], after.get(name, before[name]))
            )
            yield Pool(f"partition {partition}", now.members[partition] & nodes, old, new)


def _with_default(topologies: Topologies) -> Topologies:
    """Add, under "", the topology of the partitions that name none: the default, or the first."""
    return {**topologies, "": max(topologies.values(), key=lambda topology: topology.default)}


def _loaded(now: ControllerState) -> Topologies:
    """Return what Slurm has loaded. The block sizes that it does not show come from a file."""
    conf = now.without_yaml if not now.report.has_yaml else None
    written = [*now.written.values(), *(conf.written.values() if conf else ())]
    loaded = {"": _FLAT, **now.report.loaded}
    for name, shown in loaded.items():
        for topology in written if shown.plugin == BLOCK else ():
            has_same_sizes = not topology.sizes or topology.sizes[: len(shown.sizes)] == shown.sizes
            if topology.units == shown.units and has_same_sizes:
                shown = replace(shown, sizes=topology.sizes)
        loaded[name] = replace(shown, name=name or CONF_NAME)
    return {CONF_NAME: loaded[""], **loaded}
