"""Decides whether to write the file, whether to reconfigure, and when to do neither."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from fabricmap.engines.slurm.adoption import names_kept
from fabricmap.engines.slurm.compare import differences, groupings, node_changes, same_order
from fabricmap.engines.slurm.controller import Action
from fabricmap.engines.slurm.controller_state import ControllerState
from fabricmap.engines.slurm.memory import Memory, as_bytes, as_text
from fabricmap.engines.slurm.node_topology import broken_overrides
from fabricmap.engines.slurm.params import SlurmParams
from fabricmap.engines.slurm.reading import host_names, read_file
from fabricmap.engines.slurm.reconfigure import describe, losses
from fabricmap.engines.slurm.site_file import recreating
from fabricmap.engines.slurm.topology import TREE, Topologies, Topology
from fabricmap.engines.slurm.usage import usage
from fabricmap.plugin import RELOAD, Change, Finding, Grouping, Plan

STAGED = (
    "slurm.conf, or a file that it includes, has edits that Slurm has not loaded, so jobs keep the "
    "old map. Run `scontrol reconfigure` once those edits are ready. `--force` reconfigures now, "
    "and loads them as they are"
)


@dataclass(frozen=True, kw_only=True)
class SlurmPlan(Plan):
    action: Action = "install"
    old: bytes | None = None
    new: bytes = b""
    load: bool = False
    failure: str = ""  # to raise after the write, since slurmctld is down


def plan_publication(
    params: SlurmParams,
    wanted: Topologies,
    now: ControllerState,
    placed: Collection[str],
    *,
    forced: bool,
) -> SlurmPlan:
    """Plan the file and the reconfigure. `placed` are the nodes that the source has a place for."""
    path, old, file = params.path() or "", now.report.content, now.file
    aligns = any(shape.align_blocks for shape in (params, *params.topologies.values()))
    # Topograph's file sorts blocks by name, and lists nodes that Slurm lacks. Neither difference is
    # worth a reconfigure.
    concerned = None if file.is_managed else now.known
    edits = differences(now.written, wanted, concerned, order=file.is_managed or aligns)
    if file.problem:
        revision = file.revise(wanted, placed, rewrite=False, forced=forced)
        changes = (Change("change", "file", path), *(edits if now.written else ()))
        return SlurmPlan(
            changes=changes, hold=now.wrong_form or revision.hold, findings=revision.findings
        )
    rewrite = bool(edits or now.refusal(now.written, site_wrote=file.is_edited_in_place))
    revision = file.revise(wanted, placed, rewrite=rewrite, forced=forced)
    effective = wanted if rewrite else now.written
    stale = [] if now.unread else not_loaded(effective, now, params.plugins())
    reshaped = not now.unread and any(
        topology.sizes != wanted[name].sizes
        for name, topology in now.written.items()
        if name in wanted
    )
    needs_load = bool(stale or reshaped)
    load = needs_load and may_reconfigure(params, now, forced=forced)

    lines = []
    if rewrite:
        lines += [Change("add" if old is None else "change", "file", path), *edits]
    if load:
        lines.append(reload_change(params))
        lines += [] if rewrite else stale

    findings = [*revision.findings, *_overridden(effective, now)]
    if not (rewrite or file.is_managed) and differences(now.written, wanted, now.known):
        message = (
            f"{path} lists its blocks out of fabric order, so a job that needs several blocks may "
            "get some that are far apart. Nothing needs doing: the next change reorders them"
        )
        findings.append(Finding("block-order", message))
    hold = (_why_not_write(path, params.adopt, wanted, now) or revision.hold) if rewrite else ""
    unused = ""
    if not hold and (now.unread or (stale and not load)):
        unused = (
            f"{path} is written, not loaded, so jobs are not placed by it yet: "
            f"{_how_to_load(params, now)}"
        )
        if now.unread and params.reconfigure and not rewrite:
            hold = unused
        else:
            findings.append(Finding("not-loaded", unused))
    is_foreign = now.owner in ("other", "topograph") and not (file.is_managed or file.is_lost)
    if rewrite and is_foreign:
        findings += [_adopted_again(path)] if now.report.adopted not in (None, old) else []
        findings += names_kept(now.written, {name: wanted[name] for name in params.plugins()})
    return SlurmPlan(
        changes=tuple(lines),
        groupings=_groupings(params, wanted, now) if rewrite else {},
        owned=revision.owned,
        hold=hold,
        unused=unused,
        findings=tuple(findings),
        files={path: (file.found, revision.text)} if rewrite else {},
        effect=_effect(params, needs_load=needs_load, load=load),
        action="adopt" if rewrite and is_foreign else "install",
        old=old,
        new=as_bytes(revision.text) if rewrite else old or b"",
        load=load,
    )


def plan_recreation(memory: Memory, time: float, failure: str = "") -> SlurmPlan:
    """Plan to put a lost file back as it was. No hold delays that; changes follow afterwards."""
    revision = recreating(memory, time)
    return SlurmPlan(
        changes=(Change("add", "file", memory.name, "", "as it last was"),),
        owned=revision.owned,
        findings=revision.findings,
        files={memory.name: ("", revision.text)},
        unused=failure,
        is_repair=True,
        action="recreate",
        new=as_bytes(revision.text),
        failure=failure and f"{failure}. The last file is back now, so start slurmctld",
    )


def may_reconfigure(params: SlurmParams, now: ControllerState, *, forced: bool) -> bool:
    """Return whether to reconfigure when needed.

    Unless forced, that is refused while it would load somebody's unfinished edit of slurm.conf.
    """
    return params.reconfigure and not now.unread and (forced or not now.has_staged_edits)


def reload_change(params: SlurmParams) -> Change:
    return Change("change", RELOAD, params.controller.identity, "", "reconfigure")


def _how_to_load(params: SlurmParams, now: ControllerState) -> str:
    if now.unread:
        return f"{now.unread}; {now.how_to_be_read(params.plugin or TREE)}"
    if params.reconfigure:
        return STAGED
    return "run `scontrol reconfigure`, or set `reconfigure: true`"


def _effect(params: SlurmParams, *, needs_load: bool, load: bool) -> str:
    if load:
        return "Slurm will be reconfigured."
    why = "no running node is concerned"
    if needs_load:
        why = "slurm.conf has edits that are not loaded"
    if not params.reconfigure:
        why = "`reconfigure` is off"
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
        """Return a topology's running nodes.

        One that the operator took out of the topology's partition does not count as a loss.
        """
        spec = params.topologies.get(name)
        if spec and (partition := now.report.partitions.get(spec.partition_to_ask() or "")):
            return now.running.intersection(host_names(partition.get("Nodes")))
        return now.running

    # A site's file of one switch is flat already, so it has no places to lose.
    ours = now.file.is_managed
    old = {
        name: topology
        for name, topology in now.previous.items()
        if ours or len(topology.switches) != 1
    }
    return groupings(old, wanted, params.plugins(), members)


def _why_not_write(path: str, adopt: bool, wanted: Topologies, now: ControllerState) -> str:
    if now.owner == "other" and not (adopt or now.file.is_managed):
        what = "a symlink" if now.report.is_link else "a file that fabricmap did not write"
        return f"{path} is {what}; stop whatever keeps it, then set `adopt: true`"
    conf = None if now.report.has_yaml else now.without_yaml
    if conf and conf.file.problem and not conf.unread:
        return f"{conf.file.problem}. Correct that first, so that {path} can keep its places"
    if now.would_hide_sites_conf and not adopt:
        return (
            f"{path} would make Slurm ignore {now.report.folder}/topology.conf, which fabricmap "
            "did not write, and all the places in it; stop whatever keeps that, then set "
            "`adopt: true`"
        )
    refusal = now.refusal(wanted)
    return refusal and f"{path} is left as it is, because Slurm would refuse the new one: {refusal}"


def not_loaded(
    wanted: Topologies, now: ControllerState, names: Collection[str] | None = None
) -> list[Change]:
    """List where Slurm has loaded a wrong place for a running node, in these topologies or all."""
    nodes = now.running - now.report.overridden
    changes: list[Change] = []
    for name, topology in wanted.items():
        if names is not None and name not in names:
            continue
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
    """Report the nodes whose own `Topology=` overrides the file with another place.

    No reconfigure would correct them, so none is planned for them.
    """
    nodes = now.running & now.report.overridden
    wrong = {
        change.name
        for name, loaded in now.loaded.items()
        if name in wanted and not now.unread
        for change in node_changes(loaded, wanted[name], nodes)
    }
    problem = (
        "these nodes have a `Topology=` setting of their own, which overrides the file with "
        "another place"
    )
    advice = "Slurm places jobs on them by that setting. Unless that is intended, remove it"
    return [Finding.about("overridden", problem, wrong, advice)] if wrong else []


def check_publication(
    plan: SlurmPlan, params: SlurmParams, wanted: Topologies, now: ControllerState, *, forced: bool
) -> SlurmPlan:
    # An operator who is told to reconfigure by hand must also be warned of what that would undo.
    is_concerned = params.reconfigure or bool(plan.unused)
    if not (plan.hold or now.unread):
        unused, findings = usage(params, only_named(wanted, params), now)
        plan = replace(plan, unused=plan.unused or unused, findings=(*plan.findings, *findings))
    if is_concerned:
        plan = _check_reconfigure(plan, now, forced=forced)
    return replace(plan, findings=(*plan.findings, *_unchecked(params, now)))


def only_named(topologies: Topologies, params: SlurmParams) -> Topologies:
    """Empty the topologies that the target does not name, since they are not its concern."""
    named = params.plugins()
    return {
        name: topology if name in named else Topology(name, topology.default)
        for name, topology in topologies.items()
    }


def check_withdrawal(
    plan: SlurmPlan, params: SlurmParams, now: ControllerState, *, forced: bool
) -> SlurmPlan:
    if plan.hold or not plan.changes:
        return plan
    left = now.report.adopted if plan.action == "restore" else plan.new
    if left and now.overrides and not now.unread:
        topologies = read_file(as_text(left), yaml=now.yaml)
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
            "partition. If it reopens one, the jobs that wait there start. Let fabricmap's user "
            "read it"
        )
        return [Finding("slurm-conf-unreadable", message)]
    return []
