"""Holds a plan under which the scheduler would refuse jobs that it accepts now."""

from collections.abc import Sequence

from fabricmap.config.model import Guard
from fabricmap.graph import Graph
from fabricmap.graph.hostlist import abbreviate
from fabricmap.plugin.engine import JobEffect, Plan, State
from fabricmap.publishing.guard import Past, Verdict

_MOST_POOLS = 8  # in one message


def check_jobs(bounds: Guard, past: Past, graph: Graph, state: State, plan: Plan) -> Verdict:
    """Hold a plan that would make the scheduler refuse jobs, unless the source causes the loss and
    it is within the bounds.

    The verdict names the nodes whose moves cause the loss, so that the rest can go ahead.
    """
    losses = [effect for effect in plan.jobs or () if effect.is_loss]
    if losses and past.rolled_back:
        return _whole("the rollback", "rollback", losses)
    if losses and past.has_new_settings:
        return _whole("the change of the target's parameters", "apply", losses)
    if any(effect.hazard for effect in losses):
        return _whole("the plan", "apply", losses)
    losses = [effect for effect in losses if effect.stranded or effect.shrinkage]
    if any(not (effect.moved and effect.stranded <= effect.moved) for effect in losses):
        cause = "the plan, through a parameter, an edit of the file or new blocks,"
        return _whole(cause, "apply", losses)

    nodes = {node.name: node for node in state.nodes or ()}
    had_places = set[str]().union(*(grouping.before for grouping in plan.groupings.values()))
    moved = set[str]()
    for effect in losses:
        # A node on a new machine has not lost a place: that was its predecessor's.
        replaced = {
            name
            for name in effect.moved & had_places
            if not past.is_own_place(name, nodes.get(name), graph.id_pattern)
        }
        lost = max(len(effect.stranded - replaced), effect.shrinkage - len(replaced))
        if lost > bounds.most_of(effect.largest_before):
            moved |= effect.moved - replaced or effect.moved
    if not moved:
        return Verdict()
    reason = "the source moves or drops so many nodes that jobs would be refused"
    return Verdict(f"{reason}: {abbreviate(moved)}", frozenset(moved))


def check_withdrawal(plan: Plan) -> Verdict:
    losses = [effect for effect in plan.jobs or () if effect.is_loss]
    return _whole("what `unpublish` leaves", "unpublish", losses) if losses else Verdict()


def _whole(cause: str, verb: str, losses: Sequence[JobEffect]) -> Verdict:
    harms = []
    if any(effect._replace(hazard="").is_loss for effect in losses):
        harms.append("make the scheduler refuse jobs that it accepts now")
    if any(effect.hazard for effect in losses):
        harms.append("let a job crash the scheduler")
    return Verdict(f"{cause} would {', and '.join(harms)}", verb=verb)


def describe_effects(effects: tuple[JobEffect, ...]) -> list[str]:
    """Return a line for each pool, with the losses first."""
    lines = [effect.describe() for effect in sorted(effects, key=lambda e: not e.is_loss)]
    more = [f"and {len(lines) - _MOST_POOLS:,} more"] * (len(lines) > _MOST_POOLS)
    return lines[:_MOST_POOLS] + more


def effect_of_hold(plan: Plan) -> str:
    """Say what the held `plan` would do to jobs, or return "" if its engine cannot tell."""
    if plan.jobs is None:
        return ""
    meanwhile = "Jobs run as before while this is held"
    if not plan.changes:
        return meanwhile
    if not plan.jobs:
        return f"{meanwhile}, and the new topology would accept the same jobs"
    return f"{meanwhile}. With the held change, in {'. In '.join(describe_effects(plan.jobs))}"
