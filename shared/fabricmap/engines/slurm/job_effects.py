"""Asks the model of jobs what a plan changes in each partition, and which nodes can run none."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from typing import NamedTuple

from fabricmap.engines.slurm.jobs import JobModel, Leaf
from fabricmap.engines.slurm.topology import TREE, Place, Topology, without_joints
from fabricmap.plugin import NO_JOBS, PARTLY_PLACED, Check, Finding, JobEffect, Node, Output
from fabricmap.plugin.hosts import abbreviate

_NOT_LOADED = (
    "the topology that Slurm has loaded lacks them; run `fabricmap apply`, and reconfigure Slurm "
    "if `apply` does not do so"
)


class Pool(NamedTuple):
    """A partition, or what stands for one where the partitions are not known.

    Attributes:
        name: The pool in words, such as "partition h100".
        before: The topology that its jobs have now.
        after: The topology that they would have with the plan.
    """

    name: str
    nodes: Set[str]
    before: Topology
    after: Topology


class _Models:
    """Prepares each topology once, however many partitions use it."""

    def __init__(self) -> None:
        self._models: dict[int, JobModel] = {}

    def of(self, topology: Topology) -> JobModel:
        return self._models.setdefault(id(topology), JobModel(topology))


def job_effects(pools: Iterable[Pool], output: Output | None = None) -> tuple[JobEffect, ...]:
    """Return an effect for each pool that would accept other jobs. `unpublish` has no `output`."""
    models, effects = _Models(), []
    for pool in pools:
        before, after = (models.of(t).runnable(pool.nodes) for t in (pool.before, pool.after))
        was_uneven, uneven = (
            models.of(topology).uneven_leaves(pool.nodes) for topology in (pool.before, pool.after)
        )
        gaps = (size for size in range(1, after.largest) if size not in after.sizes)
        effect = JobEffect(
            pool.name,
            before.largest,
            after.largest,
            stranded=frozenset(after.stranded - before.stranded),
            freed=frozenset(before.stranded - after.stranded),
            refused_size=next((size for size in gaps if size in before.sizes), 0),
            hazard=_crash_risk(*uneven) if uneven and not was_uneven else "",
        )
        if effect.is_loss and output:
            effect = effect._replace(moved=_moved_by_source(pool, output))
        if effect.is_loss or effect.freed or after.largest > before.largest:
            effects.append(effect)
    return tuple(effects)


def _moved_by_source(pool: Pool, output: Output) -> frozenset[str]:
    """Return the pool's nodes for which the source has another place than the old one, or none."""
    before, after = pool.before, pool.after
    partly = (finding.nodes for finding in output.findings if finding.kind == PARTLY_PLACED)
    unplaced = set(output.unplaced).union(*partly)
    had_places = len(before.units) > 1 and before.plugin == after.plugin

    def place(topology: Topology, node: str) -> Place:
        return without_joints(topology.places.get(node, ()))

    return frozenset(
        node
        for node in pool.nodes
        if (node in unplaced and (before.has_place(node) or node not in after.places))
        or (had_places and node in before.places and after.has_place(node))
        if place(before, node) != place(after, node) or not before.units
    )


def no_jobs_findings(pools: Sequence[Pool], known: Iterable[Node]) -> list[Finding]:
    """Name the nodes that jobs cannot use now, with the remedy.

    A tree is meant to have every node of its partitions. Blocks are not: a node without one is
    named only if no other partition can use it, and no job can ask for it by its type of GPU.
    """
    models, usable = _Models(), set[str]()
    stranded = [models.of(pool.before).stranded(pool.nodes) for pool in pools]
    if not any(stranded):
        return []
    gpu_types = {node.name: node.gpu_type for node in known}
    for pool, nodes in zip(pools, stranded, strict=True):
        usable.update(pool.nodes - nodes)
    pools_of: dict[tuple[frozenset[str], str], list[str]] = defaultdict(list)
    for pool, nodes in zip(pools, stranded, strict=True):
        if nodes and pool.before.plugin != TREE:
            types_in_blocks = {gpu_types.get(node) for node in pool.nodes - nodes}
            nodes = {node for node in nodes - usable if gpu_types.get(node) in types_in_blocks}
        if nodes:
            lasting = nodes & models.of(pool.after).stranded(pool.nodes)
            for group, why in (lasting, _why(pool.after)), (nodes - lasting, _NOT_LOADED):
                pools_of[frozenset(group), why].append(pool.name)
    return [
        Finding(
            NO_JOBS,
            f"{abbreviate(nodes)} can run no job in {' or '.join(names)}, because {why}",
            tuple(sorted(nodes)),
        )
        for (nodes, why), names in pools_of.items()
        if nodes
    ]


def uneven_tree_findings(pools: Iterable[Pool]) -> list[Finding]:
    """Name the pools in which a job can crash slurmctld, because no spacers were added."""
    models, pools_of = _Models(), defaultdict(list)
    for pool in pools:
        if uneven := models.of(pool.after).uneven_leaves(pool.nodes):
            pools_of[uneven].append(pool.name)
    remedy = (
        "set `evenDepth: true` in the target's params, and fabricmap adds switches until all "
        "leaves are equally deep"
    )
    return [
        Finding("uneven-tree", f"in {' and '.join(names)}, {_crash_risk(*leaves)}; {remedy}")
        for leaves, names in pools_of.items()
    ]


def _crash_risk(high: Leaf, low: Leaf) -> str:
    return (
        f"the leaves {high.name} and {low.name} have {high.depth} and {low.depth} switches above "
        "them, and on such an uneven tree a job that asks for a range of nodes, such as "
        "`sbatch -N2-64`, can crash slurmctld"
    )


def _why(topology: Topology) -> str:
    if topology.plugin == TREE:
        return (
            f"topology {topology.name} lacks them; add them to its `nodes`, or if the file is your "
            "own, list them under a switch"
        )
    return (
        f"they are in no block of topology {topology.name}; check their accelerator domain and "
        "the topology's `nodes`, or drain them"
    )


def job_checks(pools: Sequence[Pool], findings: Collection[Finding]) -> Iterator[Check]:
    """Fail for nodes that can run no job, and otherwise say where a job's size is limited."""
    for finding in findings:
        problem, _, remedy = finding.message.partition("; ")
        yield Check("jobs", "fail", problem, remedy)
    for finding in uneven_tree_findings(pools):
        problem, _, remedy = finding.message.partition("; ")
        yield Check("jobs", "warn", problem, remedy)
    if not findings:
        models = _Models()
        limits = [
            f"{largest:,} of the {len(pool.nodes):,} nodes of {pool.name}"
            for pool in pools
            if (largest := models.of(pool.before).runnable(pool.nodes).largest) < len(pool.nodes)
        ]
        limit = f", and one job can have at most {', or '.join(limits[:5])}" if limits else ""
        yield Check("jobs", "ok", f"every running node can run jobs{limit}")
