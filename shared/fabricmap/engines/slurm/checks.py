"""Checks a finished plan against the rest of Slurm: its partitions, nodes and settings."""

from dataclasses import replace

from fabricmap.engines.slurm.overrides import broken_overrides
from fabricmap.engines.slurm.params import SlurmParams
from fabricmap.engines.slurm.planning import SlurmPlan
from fabricmap.engines.slurm.reading import read_file
from fabricmap.engines.slurm.reconfigure import describe, losses
from fabricmap.engines.slurm.situation import Situation
from fabricmap.engines.slurm.topology import Topologies
from fabricmap.engines.slurm.usage import usage
from fabricmap.graph import Finding

_UNCHECKED = "whether a reconfigure would reopen or change a partition"
_SCRIPT_PATH = (
    "$(python -c 'from fabricmap.backends.controller.shell import SCRIPT; print(SCRIPT)')"
)


def check_publication(
    plan: SlurmPlan, params: SlurmParams, wanted: Topologies, now: Situation, *, forced: bool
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
    plan: SlurmPlan, params: SlurmParams, now: Situation, *, forced: bool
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


def _check_reconfigure(plan: SlurmPlan, now: Situation, *, forced: bool) -> SlurmPlan:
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


def _unchecked(params: SlurmParams, now: Situation) -> list[Finding]:
    """One finding for all that the controller could not tell us."""
    if now.slurm_conf is None:
        remedy = (
            "run `terraform apply` with this release's module, which updates the SSM document"
            if params.controller.ssm
            else f"copy `{_SCRIPT_PATH}` over the script that `command=` names in the "
            "controller's authorized_keys, usually /usr/local/bin/fabricmap-slurm"
        )
        message = (
            "the controller has an older fabricmap-slurm script, so publishing goes on without "
            f"checking {_UNCHECKED}, whether Slurm's settings make jobs ignore the topology, "
            "whether a GPU node lacks a place, or what `unpublish` needs: whether topology.yaml "
            f"hides a topology.conf, and whether included files still exist. To update it, {remedy}"
        )
        return [Finding("old-script", message)]
    if now.slurm_conf.unreadable and params.reconfigure:
        message = (
            f"{', '.join(now.slurm_conf.unreadable)} cannot be read on the controller, so "
            f"publishing goes on without checking {_UNCHECKED}; let fabricmap's user read it"
        )
        return [Finding("slurm-conf-unreadable", message)]
    return []
