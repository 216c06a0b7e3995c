"""Checks whether jobs are placed by the topology that Slurm has loaded, and says what to set."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import product

from fabricmap.engines.slurm.controller_state import ControllerState
from fabricmap.engines.slurm.params import SlurmParams
from fabricmap.engines.slurm.topology import CONF_NAME, TREE, Topologies, Topology
from fabricmap.plugin import Finding, Graph, Join
from fabricmap.plugin.hosts import abbreviate, compress

_RECONFIGURE = "and run `scontrol reconfigure`"


def usage(
    params: SlurmParams, wanted: Topologies, now: ControllerState
) -> tuple[str, list[Finding]]:
    """Return why the map is unused, or "", and a finding for each setting that makes jobs ignore
    it."""
    placed = _placed(wanted)
    if not placed:
        return "", []
    # Only a Slurm whose select/linear still reads a tree can start with both in slurm.conf.
    if now.selects_linearly and (now.yaml or params.plugins() != {CONF_NAME: TREE}):
        message = (
            "`SelectType=select/linear` ignores the topology when it places jobs; "
            "set `SelectType=select/cons_tres` in slurm.conf and restart slurmctld"
        )
        return message, [Finding("topology-ignored", message)]

    users = partitions_using(wanted, now)
    findings, causes, usable = [], [], False
    for name, nodes in placed.items():
        if not users[name]:
            findings.append(_no_partition(params, wanted[name], nodes, now))
            unserved = nodes.difference(
                *(
                    now.members[partition] & placed[other]
                    for other in placed
                    for partition in users[other]
                )
            )
            if not all(map(unserved.isdisjoint, now.members.values())):
                causes.append(findings[-1].message)
        elif wanted[name].plugin == TREE:
            topology_aware = [
                partition for partition in users[name] if not _least_loaded(partition, now)
            ]
            findings += _tree_settings(wanted[name], users[name], topology_aware, now)
            usable = usable or bool(topology_aware)
        else:
            usable = True
    findings = list(dict.fromkeys(findings))
    return ". ".join(causes if usable else (finding.message for finding in findings)), findings


def unscheduled_findings(graph: Graph, nodes: Join) -> list[Finding]:
    """Report the whole racks and leaves that Slurm lacks.

    A cloud's are not reported, since they may belong to another cluster.
    """
    if graph.id_pattern or not nodes.matched:
        return []
    units = defaultdict(list)
    for instance in graph.instances:
        if instance.id not in graph.missing and (instance.domain or instance.path):
            units[instance.domain or instance.path[0]].append(instance)
    for instance in nodes.matched.values():
        units.pop(instance.domain or "".join(instance.path[:1]), None)
    return [
        Finding.about(
            "unscheduled",
            f"{graph.readable.get(unit, unit)} is on the fabric but not in Slurm, with these hosts",
            map(graph.node_name, instances),
            "Jobs on other nodes are not affected. Add the hosts to slurm.conf, or to the "
            "target's `ignore` if Slurm is not meant to use them",
        )
        for unit, instances in sorted(units.items())
        if len(instances) > 1
    ]


def _placed(wanted: Topologies) -> dict[str, set[str]]:
    return {
        name: nodes
        for name, topology in wanted.items()
        if (nodes := {node for node in topology.places if topology.has_place(node)})
    }


def partitions_using(wanted: Topologies, now: ControllerState) -> Mapping[str, list[str]]:
    """Return, for each topology, the partitions that select it and have a node placed in it."""
    default = max(wanted.values(), key=lambda topology: topology.default).name  # or the first
    placed, users = _placed(wanted), defaultdict(list)
    for partition, keys in now.report.partitions.items():
        name = keys.get("Topology") or default
        if name in placed and not now.members[partition].isdisjoint(placed[name]):
            users[name].append(partition)
    return users


def _no_partition(
    params: SlurmParams, topology: Topology, nodes: Collection[str], now: ControllerState
) -> Finding:
    name = topology.name
    setting = f'Topology="{name}"' if " " in name else f"Topology={name}"
    # A partition cannot run jobs on nodes outside its topology, so name only one that fits.
    fitting = [
        partition
        for partition, members in now.members.items()
        if members and members <= topology.places.keys()
    ]
    fitting.sort(key=lambda partition: "Topology" in now.report.partitions[partition])
    spec = params.topologies.get(name)
    if spec is None:
        remedy = f"add {compress(nodes)} to `Nodes=` on a `PartitionName=` line"
    elif partition := spec.partition_to_ask() or next(iter(fitting), None):
        remedy = f"put `{setting}` on the line `PartitionName={partition}`"
    else:
        members = compress(topology.places)
        remedy = f"add `PartitionName={name.replace(' ', '-')} Nodes={members} {setting}`"
    message = (
        f"no partition uses topology {name}, so no job is placed by it; in slurm.conf, {remedy} "
        f"{_RECONFIGURE}"
    )
    return Finding("topology-unused", message)


def ignores_topology(partition: str, topology: Topology, now: ControllerState) -> bool:
    """Return whether a setting makes Slurm accept the partition's jobs as if it had no topology."""
    if topology.plugin != TREE:
        return now.selects_linearly
    is_optional = _has(now, "TopologyParam", "TopoOptional")
    return is_optional or _least_loaded(partition, now) or (now.selects_linearly and now.yaml)


def _least_loaded(partition: str, now: ControllerState) -> bool:
    everywhere = _has(now, "SelectTypeParameters", "CR_LLN")
    return everywhere or now.report.partitions[partition].get("LLN") == "YES"


def _tree_settings(
    tree: Topology, users: list[str], topology_aware: list[str], now: ControllerState
) -> Iterator[Finding]:
    """Yield a finding for each setting that makes jobs ignore a tree. None affects blocks."""
    if _has(now, "SelectTypeParameters", "CR_LLN"):
        yield _ignored(
            "with `CR_LLN` all jobs ignore the tree", "remove it from `SelectTypeParameters=`"
        )
    elif ignoring := [partition for partition in users if partition not in topology_aware]:
        lines = ", ".join(f"`PartitionName={partition}`" for partition in ignoring)
        yield _ignored(
            f"with `LLN=YES` the jobs of {', '.join(ignoring)} ignore the tree",
            f"set `LLN=NO` on {lines}",
        )
    if topology_aware and _has(now, "TopologyParam", "TopoOptional"):
        yield _ignored(
            "with `TopoOptional` only jobs that give `--switches` use the tree",
            "remove it from `TopologyParam=`",
        )
    if nodes := _overridden_by_weight(tree, topology_aware, now):
        yield _ignored(
            f"{abbreviate(nodes)} differ in weight from similar nodes on their leaf, and Slurm "
            "gives a job the nodes with the lowest weight, even if others are closer together",
            "give each leaf's nodes one `Weight=` on their `NodeName=` lines",
        )._replace(nodes=tuple(sorted(nodes)))


def _overridden_by_weight(tree: Topology, partitions: list[str], now: ControllerState) -> set[str]:
    """Return the nodes whose weight differs from that of like nodes on their leaf.

    Weights that only set kinds of node apart, such as CPU and GPU nodes, split no job.
    """
    weights = {node: settings.weight for node, settings in now.report.node_settings.items()}
    found: set[str] = set()
    if len(set(weights.values())) < 2:
        return found
    alike = defaultdict(set)
    for node in now.report.nodes:
        if tree.has_place(node.name):
            alike[tree.places[node.name][0], node.gpu_type].add(node.name)
    uneven = [nodes for nodes in alike.values() if len(set(map(weights.get, nodes))) > 1]
    for nodes, partition in product(uneven, partitions):
        rivals = sorted(nodes & now.members[partition])
        for commonest, _ in Counter(map(weights.get, rivals)).most_common(1):
            found.update(node for node in rivals if weights.get(node) != commonest)
    return found


def _has(now: ControllerState, key: str, word: str) -> bool:
    return word.lower() in now.report.settings.get(key, "").lower().split(",")


def _ignored(problem: str, remedy: str) -> Finding:
    return Finding("topology-ignored", f"{problem}; in slurm.conf, {remedy} {_RECONFIGURE}")
