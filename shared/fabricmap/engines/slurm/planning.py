"""Decides whether to write the file, whether to reconfigure, and when to do neither."""

from dataclasses import dataclass, replace

from fabricmap.engines.base import Change, Grouping, Plan
from fabricmap.engines.slurm.compare import differences, groupings, node_changes, same_order
from fabricmap.engines.slurm.controller import Action
from fabricmap.engines.slurm.ownership import BANNER, PLACEHOLDER, all_alike, all_flat
from fabricmap.engines.slurm.params import SlurmParams
from fabricmap.engines.slurm.reading import host_names, read_file
from fabricmap.engines.slurm.rules import SIZED
from fabricmap.engines.slurm.situation import Situation
from fabricmap.engines.slurm.topology import TREE, Topologies, Topology
from fabricmap.engines.slurm.writing import write_file
from fabricmap.graph import Finding


@dataclass(frozen=True, kw_only=True)
class SlurmPlan(Plan):
    action: Action = "install"
    old: bytes | None = None
    new: bytes = b""
    load: bool = False


def plan_publication(params: SlurmParams, wanted: Topologies, now: Situation) -> SlurmPlan:
    path, old = params.path() or "", now.report.content
    ours = now.keeper == "fabricmap"
    # Topograph lists blocks by name, and nodes that Slurm lacks. Neither is worth a reconfigure.
    edits = differences(now.written, wanted, None if ours else now.known, order=ours)
    rewrite = bool(edits or now.refusal(now.written))
    effective = wanted if rewrite else now.written
    stale = [] if now.unread else _not_loaded(effective, now)
    reshaped = not now.unread and any(
        each.sizes != wanted[name].sizes for name, each in now.written.items() if name in wanted
    )
    load = params.reconfigure and bool(stale or reshaped)

    changes = []
    if rewrite:
        changes += [Change("add" if old is None else "change", "file", path), *edits]
    if load:
        changes.append(
            Change("change", "controller", params.controller.identity, "", "reconfigure")
        )
        changes += [] if rewrite else stale

    findings = _overridden(effective, now)
    if not (rewrite or ours) and differences(now.written, wanted, now.known):
        message = f"{path} lists its blocks out of fabric order; the next change reorders them"
        findings.append(Finding("block-order", message))
    hold = _why_not_write(path, params.adopt, wanted, now) if rewrite else ""
    unused = ""
    if not hold and (now.unread or (stale and not load)):
        remedy = "run `scontrol reconfigure`, or set `reconfigure: true`"
        if now.unread:
            remedy = f"{now.unread}; {now.how_to_be_read(params.plugin or TREE)}"
        unused = f"{path} is written, not loaded: {remedy}"
        findings.append(Finding("not-loaded", unused))
        if params.reconfigure and not rewrite:
            hold = findings.pop().message
    return SlurmPlan(
        changes=tuple(changes),
        groupings=_groupings(params, wanted, now) if rewrite else {},
        hold=hold,
        unused=unused,
        findings=tuple(findings),
        action="adopt" if rewrite and now.keeper in ("other", "topograph") else "install",
        old=old,
        new=write_file(wanted, yaml=now.yaml, banner=BANNER).encode() if rewrite else old or b"",
        load=load,
    )


def plan_withdrawal(params: SlurmParams, now: Situation) -> SlurmPlan:
    if now.keeper != "fabricmap":
        return SlurmPlan()
    path, adopted = params.path() or "", now.report.adopted
    action: Action
    if adopted is not None and _can_return(adopted, now):
        action, new, change = "restore", b"", Change("change", "file", path, "", "as adopted")
    elif now.unread:
        action, new, change = "remove", b"", Change("remove", "file", path)
    else:
        new = write_file(_neutral(now), yaml=now.yaml, banner=PLACEHOLDER).encode()
        action, change = "install", Change("change", "file", path, "", "all nodes alike")
    load = params.reconfigure and not now.unread
    return SlurmPlan(changes=(change,), action=action, old=now.report.content, new=new, load=load)


def _groupings(params: SlurmParams, wanted: Topologies, now: Situation) -> dict[str, Grouping]:
    def members(name: str) -> frozenset[str]:
        """A node that the operator took out of a topology's partition loses nothing by us."""
        spec = params.topologies.get(name)
        if spec and (partition := now.report.partitions.get(spec.partition_to_ask() or "")):
            return now.running.intersection(host_names(partition.get("Nodes")))
        return now.running

    # A site's file of one switch is flat already, so it has no places to lose.
    ours = now.keeper == "fabricmap"
    old = {name: each for name, each in now.previous.items() if ours or len(each.switches) != 1}
    return groupings(old, wanted, params.plugins(), members)


def _why_not_write(path: str, adopt: bool, wanted: Topologies, now: Situation) -> str:
    if now.keeper == "other" and not adopt:
        what = "a symlink" if now.report.is_link else "a file that fabricmap did not write"
        return f"{path} is {what}; stop whatever keeps it, then set `adopt: true`"
    refusal = now.refusal(wanted)
    return refusal and f"{path} is left as it is, because Slurm would refuse the new one: {refusal}"


def _not_loaded(wanted: Topologies, now: Situation) -> list[Change]:
    """Where what Slurm has loaded is wrong for a running node."""
    nodes = now.running - now.report.overridden
    changes: list[Change] = []
    for name, topology in wanted.items():
        loaded = now.loaded.get(name, Topology(name))
        moves = list(node_changes(loaded, topology, nodes))
        in_use = not nodes.isdisjoint(topology.places)
        resized = in_use and loaded.sizes[:1] not in ((), topology.sizes[:1])
        missing = now.yaml and name not in now.loaded
        if not moves and (missing or resized or not same_order(loaded, topology, nodes)):
            changes.append(Change("change", "topology", name, "as loaded", "as written"))
        changes += moves
    if now.yaml and not changes:
        default = max(wanted.values(), key=lambda topology: topology.default)
        if any(node_changes(now.report.loaded.get("", Topology()), default, nodes)):
            changes.append(Change("change", "topology", default.name, "", "the default"))
    return changes


def _overridden(wanted: Topologies, now: Situation) -> list[Finding]:
    """A node's own `Topology=` beats the file, so reconfiguring for it could go on for ever."""
    nodes = now.running & now.report.overridden
    wrong = {
        change.name
        for name, loaded in now.loaded.items()
        if name in wanted and not now.unread
        for change in node_changes(loaded, wanted[name], nodes)
    }
    problem = "their own Topology= setting overrides the file"
    return [Finding.about("overridden", problem, wrong)] if wrong else []


def _can_return(adopted: bytes, now: Situation) -> bool:
    """Slurm may have changed since. Of a file that we cannot read, the controller is the judge."""
    topologies = read_file(adopted.decode(errors="replace"), yaml=now.yaml)
    return bool(now.unread or not topologies or not now.refusal(topologies))


def _neutral(now: Situation) -> Topologies:
    if now.yaml:
        used = {keys.get("Topology") for keys in now.report.partitions.values()}
        return all_flat({*now.written, *filter(None, used)})
    alike = all_alike(now.report.plugin, now.known)
    if now.report.version < SIZED:
        return {name: replace(topology, sizes=()) for name, topology in alike.items()}
    return alike
