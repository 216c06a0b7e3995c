"""Checks for `doctor` that Slurm has loaded the file, uses it, and places a job by it."""

import re
from collections import defaultdict
from collections.abc import Iterator

from fabricmap.engines.slurm.compare import differences
from fabricmap.engines.slurm.controller import Script
from fabricmap.engines.slurm.controller_state import ControllerState
from fabricmap.engines.slurm.job_effects import job_checks
from fabricmap.engines.slurm.params import SlurmParams
from fabricmap.engines.slurm.partitions import nodes_without_jobs, running_pools
from fabricmap.engines.slurm.planning import not_loaded, only_named
from fabricmap.engines.slurm.topology import TREE, Topologies, Topology
from fabricmap.engines.slurm.usage import partitions_using, usage
from fabricmap.plugin import Check
from fabricmap.plugin.hosts import abbreviate, compress, expand

_PLACED = re.compile(r"on nodes (\S+)")
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.:=+-]{1,128}")  # what every transport can carry


def diagnose(
    params: SlurmParams, wanted: Topologies, now: ControllerState, script: Script
) -> Iterator[Check]:
    if user := now.report.may_not_write:
        remedy = f"let {user} write in that folder, or correct topologyConfigPath"
        yield Check("access", "fail", f"{user} cannot replace {params.path()}", remedy)
    named = only_named(wanted, params)
    checks = [_loaded(params, now), *_policy(params, named, now)]
    yield from checks
    pools = running_pools(wanted, now)
    yield from job_checks(pools, nodes_without_jobs(pools, now))
    is_published = not differences(now.written, wanted, now.running, order=False)
    if not is_published or any(check.result == "fail" for check in checks):
        yield Check.unknown("canary", "an earlier link does not hold")
        return
    for name, partitions in partitions_using(named, now).items():
        yield _canary(wanted[name], partitions, now, script)


def _loaded(params: SlurmParams, now: ControllerState) -> Check:
    if now.unread:
        remedy = now.how_to_be_read(params.plugin or TREE)
        return Check("loaded", "fail", f"Slurm does not read {params.path()}: {now.unread}", remedy)
    if now.file.problem:
        return Check("loaded", "fail", now.file.problem, "correct it before slurmctld next starts")
    if not now.written:
        return Check.unknown("loaded", f"{params.path()} holds no topology yet")
    if stale := not_loaded(now.written, now, params.plugins()):
        nodes = abbreviate(setting.name for setting in stale)
        remedy = "run `fabricmap apply`" if params.reconfigure else "run `scontrol reconfigure`"
        return Check("loaded", "fail", f"Slurm has another map than the file's for {nodes}", remedy)
    if nodes := abbreviate(now.report.overridden & now.running):
        remedy = "remove it from their `NodeName=` lines, unless it is meant"
        return Check(
            "loaded", "warn", f"a `Topology=` of their own beats the file for {nodes}", remedy
        )
    return Check("loaded", "ok", f"Slurm has loaded {params.path()}")


def _policy(params: SlurmParams, wanted: Topologies, now: ControllerState) -> Iterator[Check]:
    unused, findings = usage(params, wanted, now)
    for finding in findings:
        problem, _, remedy = finding.message.partition("; ")
        # With this one setting, no job uses the tree unless it asks to.
        is_grave = unused or "TopoOptional" in problem
        yield Check("policy", "fail" if is_grave else "warn", problem, remedy)
    if not findings:
        yield Check("policy", "ok", "no setting of Slurm's makes jobs ignore the map")


def _canary(
    topology: Topology, partitions: list[str], now: ControllerState, script: Script
) -> Check:
    for partition in filter(_PLAIN_NAME.fullmatch, partitions):
        if not (three := _decoy_and_pair(topology, partition, now)):
            continue
        pair = three[1:]
        said = script.canary(partition, compress(now.members[partition].difference(three)))
        if not (placed := _PLACED.search(said)):
            return Check.unknown(
                "canary", f"sbatch --test-only said: {' '.join(said.split())[:300]}"
            )
        got = expand(placed[1])
        chose = (
            f"`sbatch --test-only`, which starts no job, chose {compress(got)} out of "
            f"{compress(three)} in partition {partition}"
        )
        unit = topology.places[pair[0]][0]
        if set(got) == set(pair):
            return Check("canary", "ok", f"{chose}. Both are in {unit}, so Slurm uses the map")
        return Check(
            "canary",
            "fail",
            f"{chose}, though {compress(pair)} are both in {unit}",
            "look for a job_submit plugin, cli_filter or SBATCH_ variable that sets --spread-job "
            "or --contiguous",
        )
    return Check.unknown(
        "canary",
        f"{', '.join(partitions)} has no three free nodes of one kind for which the map and the "
        "order of their names would choose differently",
    )


def _decoy_and_pair(topology: Topology, partition: str, now: ControllerState) -> list[str]:
    """Pick three free nodes that show whether Slurm uses the map: a decoy, and then a pair.

    The pair shares a leaf or block, but is not consecutive. Without a map, Slurm takes a run of
    consecutive nodes, or else the first node, which is the decoy.
    """
    kinds = defaultdict(list)
    for position, node in enumerate(now.report.nodes):
        own = now.report.node_settings[node.name]
        is_usable = own.is_free and not own.topology and node.name in now.members[partition]
        if is_usable and topology.has_place(node.name):
            kinds[node.gpu_type, own.weight].append((position, node.name))
    for (_, decoy), *others in (kinds[kind] for kind in sorted(kinds, reverse=True)):
        units = defaultdict(list)
        for position, name in others:
            units[topology.places[name][0]].append((position, name))
        units.pop(topology.places[decoy][0], None)
        for (first, one), *_, (last, other) in (
            members for members in units.values() if members[1:]
        ):
            if last > first + 1:
                return [decoy, one, other]
    return []
