"""Decides whether to write the file, whether to reconfigure, and when to do neither."""

from dataclasses import dataclass, replace

from fabricmap.engines.slurm.adoption import names_kept
from fabricmap.engines.slurm.compare import differences, groupings, node_changes, same_order
from fabricmap.engines.slurm.controller import Action
from fabricmap.engines.slurm.controller_state import ControllerState
from fabricmap.engines.slurm.node_topology import broken_overrides
from fabricmap.engines.slurm.ownership import BANNER
from fabricmap.engines.slurm.params import SlurmParams
from fabricmap.engines.slurm.reading import host_names, read_file
from fabricmap.engines.slurm.reconfigure import describe, losses
from fabricmap.engines.slurm.topology import TREE, Topologies, Topology
from fabricmap.engines.slurm.usage import usage
from fabricmap.engines.slurm.writing import write_file
from fabricmap.plugin import RELOAD, Change, Finding, Grouping, Plan


@dataclass(frozen=True, kw_only=True)
class SlurmPlan(Plan):
    action: Action = "install"
    old: bytes | None = None
    new: bytes = b""
    load: bool = False


def plan_publication(params: SlurmParams, wanted: Topologies, now: ControllerState) -> SlurmPlan:
    path, old = params.path() or "", now.report.content
    ours = now.owner == "fabricmap"
    aligns = any(shape.align_blocks for shape in (params, *params.topologies.values()))
    # Topograph lists blocks by name, and nodes that Slurm lacks. Neither is worth a reconfigure.
    edits = differences(now.written, wanted, None if ours else now.known, order=ours or aligns)
    rewrite = bool(edits or now.refusal(now.written))
    effective = wanted if rewrite else now.written
    stale = [] if now.unread else not_loaded(effective, now)
    reshaped = not now.unread and any(
        topology.sizes != wanted[name].sizes
        for name, topology in now.written.items()
        if name in wanted
    )
    load = params.reconfigure and bool(stale or reshaped)

    changes = []
    if rewrite:
        changes += [Change("add" if old is None else "change", "file", path), *edits]
    if load:
        changes.append(Change("change", RELOAD, params.controller.identity, "", "reconfigure"))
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
    adopting = rewrite and now.owner in ("other", "topograph")
    if adopting and now.report.adopted not in (None, old):
        findings.append(_adopted_again(path))
    if adopting:
        findings += names_kept(now.written, wanted)
    text = write_file(wanted, yaml=now.yaml, banner=BANNER) if rewrite else ""
    return SlurmPlan(
        changes=tuple(changes),
        groupings=_groupings(params, wanted, now) if rewrite else {},
        hold=hold,
        unused=unused,
        findings=tuple(findings),
        files={path: (now.text, text)} if rewrite else {},
        effect=_effect(params, load, stale),
        action="adopt" if adopting else "install",
        old=old,
        new=text.encode() if rewrite else old or b"",
        load=load,
    )


def _effect(params: SlurmParams, load: bool, stale: list[Change]) -> str:
    if load:
        return "Slurm will be reconfigured."
    why = (
        "no running node is concerned"
        if params.reconfigure and not stale
        else "`reconfigure` is off"
    )
    return f"Slurm will not be reconfigured: {why}."


def _adopted_again(path: str) -> Finding:
    message = (
        "an earlier file was adopted already, and is the one that `unpublish` puts back; the "
        f"present one is set aside as {path}.fabricmap-adopted-CHECKSUM. To have the present one "
        f"back instead, first run `rm {path}.fabricmap-adopted`"
    )
    return Finding("adopted-again", message)


def _groupings(
    params: SlurmParams, wanted: Topologies, now: ControllerState
) -> dict[str, Grouping]:
    def members(name: str) -> frozenset[str]:
        """A node that the operator took out of a topology's partition loses nothing by us."""
        spec = params.topologies.get(name)
        if spec and (partition := now.report.partitions.get(spec.partition_to_ask() or "")):
            return now.running.intersection(host_names(partition.get("Nodes")))
        return now.running

    # A site's file of one switch is flat already, so it has no places to lose.
    ours = now.owner == "fabricmap"
    old = {
        name: topology
        for name, topology in now.previous.items()
        if ours or len(topology.switches) != 1
    }
    return groupings(old, wanted, params.plugins(), members)


def _why_not_write(path: str, adopt: bool, wanted: Topologies, now: ControllerState) -> str:
    if now.owner == "other" and not adopt:
        what = "a symlink" if now.report.is_link else "a file that fabricmap did not write"
        return f"{path} is {what}; stop whatever keeps it, then set `adopt: true`"
    if now.would_hide_sites_conf and not adopt:
        return (
            f"{path} would make Slurm ignore {now.report.folder}/topology.conf, which fabricmap "
            "did not write, and all the places in it; stop whatever keeps that, then set "
            "`adopt: true`"
        )
    if now.includes and not (now.written or now.unread or now.report.missing_includes.get("file")):
        return (
            f"{path} includes {now.includes[0]}, and Slurm does not show all that it took from "
            "there, so names and block sizes would be lost; put the included lines in place of "
            "each `Include`"
        )
    refusal = now.refusal(wanted)
    return refusal and f"{path} is left as it is, because Slurm would refuse the new one: {refusal}"


def not_loaded(wanted: Topologies, now: ControllerState) -> list[Change]:
    """Where what Slurm has loaded is wrong for a running node."""
    nodes = now.running - now.report.overridden
    changes: list[Change] = []
    for name, topology in wanted.items():
        loaded = now.loaded.get(name, Topology(name))
        moves = list(node_changes(loaded, topology, nodes))
        in_use = not nodes.isdisjoint(topology.places)
        resized = in_use and topology.sizes and loaded.sizes[:1] not in ((), topology.sizes[:1])
        missing = now.yaml and name not in now.loaded
        if not moves and (missing or resized or not same_order(loaded, topology, nodes)):
            changes.append(Change("change", "topology", name, "as loaded", "as written"))
        changes += moves
    if now.yaml and not changes:
        default = max(wanted.values(), key=lambda topology: topology.default)
        if any(node_changes(now.report.loaded.get("", Topology()), default, nodes)):
            changes.append(Change("change", "topology", default.name, "", "the default"))
    return changes


def _overridden(wanted: Topologies, now: ControllerState) -> list[Finding]:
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


def check_publication(
    plan: SlurmPlan, params: SlurmParams, wanted: Topologies, now: ControllerState, *, forced: bool
) -> SlurmPlan:
    # Whoever is told to reconfigure by hand needs the warning too.
    may_reconfigure = params.reconfigure or bool(plan.unused)
    if not (plan.hold or now.unread):
        unused, findings = usage(params, wanted, now)
        plan = replace(plan, unused=plan.unused or unused, findings=(*plan.findings, *findings))
    if may_reconfigure:
        plan = _check_reconfigure(plan, now, forced=forced)
    return replace(plan, findings=(*plan.findings, *_unchecked(params, now)))


def check_withdrawal(
    plan: SlurmPlan, params: SlurmParams, now: ControllerState, *, forced: bool
) -> SlurmPlan:
    if plan.hold or not plan.changes:
        return plan
    left = now.report.adopted if plan.action == "restore" else plan.new
    if left and now.overrides and not now.unread:
        topologies = read_file(left.decode(errors="replace"), yaml=now.yaml)
        if topologies and (problem := broken_overrides(topologies, now.overrides)):
            hold = f"{params.path()} stays, because Slurm would refuse what replaces it: {problem}"
            return replace(plan, hold=hold)
    return _check_reconfigure(plan, now, forced=forced) if plan.load else plan


def _check_reconfigure(plan: SlurmPlan, now: ControllerState, *, forced: bool) -> SlurmPlan:
    found = losses(now)
    grave = [loss for loss in found if loss.grave]
    if grave and plan.load and not (forced or plan.hold):
        hold = (
            f"the change needs a reconfigure, which would {describe(grave, now)}. "
            "To accept the loss, run the command again with `--force`"
        )
        plan, found = replace(plan, hold=hold), found[len(grave) :]
    if not found:
        return plan
    finding = Finding("partition-differs", f"the next reconfigure would {describe(found, now)}")
    return replace(plan, findings=(*plan.findings, finding))


def _unchecked(params: SlurmParams, now: ControllerState) -> list[Finding]:
    """Warn if a part of slurm.conf cannot be read, because a reconfigure is then unchecked."""
    if now.slurm_conf.unreadable and params.reconfigure:
        message = (
            f"{', '.join(now.slurm_conf.unreadable)} cannot be read on the controller, so "
            "publishing goes on without checking whether a reconfigure would reopen or change a "
            "partition; let fabricmap's user read it"
        )
        return [Finding("slurm-conf-unreadable", message)]
    return []
