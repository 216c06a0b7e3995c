"""Plans re-checks: while a new node lacks its place, its target is published in every slot."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fabricmap.backends.queue import LONGEST_DELAY
from fabricmap.discovery.grace import ARRIVAL_SECONDS
from fabricmap.graph import Graph
from fabricmap.graph.join import join
from fabricmap.publishing.reconcile import Assessment
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Head, TargetState
from fabricmap.records.store import target_key

_SHORTEST_INTERVAL = 4  # seconds between re-checks, however short a slot is


class Wait(NamedTuple):
    """How long to keep re-checking a target for the nodes that lack their place."""

    until: float = 0  # re-check in every slot up to this time
    ask_source: bool = False  # the source does not know their places yet
    deadlines: Sequence[float] = ()  # also re-check once after each of these times

    def __or__(self, other: "Wait") -> "Wait":
        deadlines = (*self.deadlines, *other.deadlines)
        return Wait(max(self.until, other.until), self.ask_source or other.ask_source, deadlines)


class Rechecks(NamedTuple):
    """The times at which a target is to be published again."""

    wanted: Sequence[float] = ()  # those that the dispatcher should queue
    queued: Sequence[float] = ()  # those that earlier steps have queued
    until: float = 0
    ask_source: bool = False


def wait_for_arrivals(graph: Graph, head: Head, assessment: Assessment) -> Wait:
    """Wait for new instances that have no running node yet, or a GPU node and no topology."""
    if not head.arrived:
        return Wait()
    matched = join(graph, assessment.nodes).matched
    node_on = {matched[node.name].id: node for node in assessment.nodes if node.name in matched}
    wait = Wait()
    for id_ in head.arrived.keys() & graph.by_id.keys():
        instance, node = graph.by_id[id_], node_on.get(id_)
        lacks_topology = not (instance.path or instance.domain)
        if node is None or not node.running or (lacks_topology and node.gpu_type):
            wait |= Wait(head.arrived[id_] + ARRIVAL_SECONDS, lacks_topology)
    return wait


def plan_rechecks(runtime: Runtime, state: TargetState, wait: Wait) -> Rechecks:
    now, slot = runtime.clock(), runtime.config.request_aggregation_delay
    interval = slot * math.ceil(_SHORTEST_INTERVAL / slot)
    until = min(wait.until, now + ARRIVAL_SECONDS)
    first, last = math.floor(now / interval) + 1, math.floor(until / interval) + 1
    times = {round(number * interval, 3) for number in range(first, last + 1) if until > now}
    times.update(runtime.slot_after(deadline) for deadline in wait.deadlines if now < deadline)
    queued = [due for due in state.rechecks if now < due <= now + LONGEST_DELAY]
    wanted = sorted(due for due in times.difference(queued) if due <= now + LONGEST_DELAY)
    return Rechecks(wanted, queued, max(times, default=0), wait.ask_source and until > now)


def note_queued(runtime: Runtime, name: str, before: TargetState, times: Sequence[float]) -> None:
    """Record re-checks that have been queued.

    Recording them before they are queued would let a crash lose them.
    """

    def add(stored: TargetState | None) -> TargetState:
        state = stored or TargetState()
        if before.destination not in ("", state.destination):
            return state  # another configuration's target of this name has been published since
        return state.model_copy(update={"rechecks": sorted({*state.rechecks, *times})})

    runtime.records.update(target_key(name, "state"), TargetState, add)
