"""Proposes the parameters of a `slurm` target for `fabricmap init`, from what Slurm has now."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from fabricmap.engines.slurm.controller import Script
from fabricmap.engines.slurm.controller_state import ControllerState
from fabricmap.engines.slurm.params import SlurmParams
from fabricmap.engines.slurm.rules import RELAXED
from fabricmap.engines.slurm.topology import BLOCK, TREE, Topology
from fabricmap.plugin import Context
from fabricmap.plugin.hosts import compress

# Slurm does not know NVLink domains, so a rack is told by its GPU type or by a feature.
_NVLINK_RACK = re.compile(r"gb[23]00|nvl(36|72|144)", re.IGNORECASE)


class Proposal(NamedTuple):
    facts: list[str]  # sentences about this cluster
    params: list[str]  # lines of YAML, with comments
    needs_domains: bool  # the target has blocks, so the source must find NVLink domains


def propose() -> Proposal:
    """Ask the slurmctld of this machine, and change nothing."""
    report = Script(SlurmParams.parse({}), Context()).observe()
    is_yaml = report.has_yaml and report.version >= RELAXED
    path = f"{report.folder}/topology.{'yaml' if is_yaml else 'conf'}"
    report = Script(SlurmParams.parse({"topologyConfigPath": path}), Context()).observe()
    now = ControllerState(report, is_yaml, path=path)
    racks = {
        node.name
        for node in report.nodes
        if _NVLINK_RACK.search(f"{node.gpu_type} {report.node_settings[node.name].features}")
    }
    in_blocks = {node for t in now.written.values() if t.blocks for node in t.places}
    has_only_blocks = not is_yaml and report.plugin == BLOCK
    adds_blocks = bool(racks) and not (in_blocks or has_only_blocks) and report.version >= RELAXED
    params = ["reconfigure: true  # have Slurm load each change"]
    if now.owner == "other":
        params.append(
            "adopt: true  # start from your file, and change only the lines that are wrong"
        )
    if adds_blocks and not is_yaml:
        params.append("# Only topology.yaml can hold blocks beside a tree. It hides topology.conf.")
        path = f"{report.folder}/topology.yaml"
    params.append(f"topologyConfigPath: {json.dumps(path)}")
    if is_yaml or adds_blocks:
        params += ["topologies:", *(f"  {line}" for line in _topologies(now, racks, adds_blocks))]
    elif has_only_blocks:
        params.append(f"plugin: {BLOCK}  # as in slurm.conf")
        params += [] if racks else ["# blocksFrom: leaf  # if your blocks are not NVLink domains"]
    else:
        params.append(f"plugin: {TREE}")
        params += ["# From Slurm 25.05 on, the NVLink racks can have blocks too."] * bool(racks)
    return Proposal(list(_facts(now)), params, adds_blocks or bool(in_blocks) or has_only_blocks)


def _facts(now: ControllerState) -> Iterator[str]:
    report = now.report
    yield f"Slurm {report.version[0]}.{report.version[1]:02} has {len(report.nodes):,} nodes."
    types = {node.name: node.gpu_type.replace("gpu:", "") for node in report.nodes}
    for partition, members in now.members.items():
        counts = Counter(types.get(node, "") for node in members)
        kinds = (f"{count:,} with {kind or 'no GPU'}" for kind, count in sorted(counts.items()))
        yield f"Partition {partition}: {', '.join(kinds) or 'no nodes'}."
    if now.file.problem:
        yield f"Correct this first: {now.file.problem}."
    elif now.written:
        yield f"{now.path} has a map already."
    else:
        yield f"{now.path} has no map yet."
    if now.unread:
        yield f"Slurm does not read it: {now.unread}."


def _topologies(now: ControllerState, racks: Collection[str], adds_blocks: bool) -> Iterator[str]:
    """Yield the file's own trees and blocks under their names, and the ones that it lacks."""
    present = now.written if now.yaml else {}
    for topology in present.values():
        if topology.units:
            yield _entry(topology.name, topology.plugin, _members(now, topology))
        else:
            yield f"# {topology.name} ({topology.plugin}) is not named here, so it stays as it is."
    if not any(topology.switches for topology in present.values()):
        is_default = not any(
            topology.other_plugin or topology.units for topology in present.values()
        )
        members = _selection(now, now.known) + ", clusterDefault: true" * is_default
        yield _entry("fabric", TREE, members)
    if adds_blocks:
        users = [name for name, nodes in now.members.items() if nodes and nodes.issubset(racks)]
        where = f"partition {', '.join(users)}" if users else "a partition of only these nodes"
        yield f"# After the first `apply`, put `Topology=nvlink` on {where} in slurm.conf."
        yield _entry("nvlink", BLOCK, _selection(now, racks))


def _members(now: ControllerState, topology: Topology) -> str:
    """Return the setting that selects the nodes of every partition that uses a topology."""
    default = max(now.written.values(), key=lambda candidate: candidate.default).name
    nodes = set(topology.places)
    for partition, keys in now.report.partitions.items():
        if (keys.get("Topology") or default) == topology.name:
            nodes |= now.members[partition]
    return _selection(now, nodes & now.known or now.known)


def _selection(now: ControllerState, nodes: Collection[str]) -> str:
    """Name a partition where one has exactly these nodes, so that new nodes are included."""
    for partition, members in now.members.items():
        if members == set(nodes):
            return f"partition: {json.dumps(partition)}"
    return f"nodes: [{json.dumps(compress(nodes))}]"


def _entry(name: str, plugin: str, members: str) -> str:
    return f"{json.dumps(name)}: {{plugin: {plugin}, {members}}}"
