"""Looks: while a node is awaited, its target is published again in every slot.

All of a wait's looks are sent at once, since Lambda stops a chain of 16 calls that feed each other.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fabricmap.backends.queue import LONGEST_DELAY, Message
from fabricmap.config import Target
from fabricmap.graph import Graph
from fabricmap.graph.join import Node, join
from fabricmap.pipeline.records import TargetState
from fabricmap.pipeline.runtime import Runtime

PATIENCE = 600  # for an instance to get its topology and its node
_MOST_HOPS = 8  # a look takes up to four more, by way of a discovery and a merge
_CLOSEST = 4  # seconds between looks, however short a slot is


class Wait(NamedTuple):
    until: float = 0  # look in every slot up to then
    for_place: bool = False  # the source must be asked again too
    alarms: Sequence[float] = ()  # and look once after each of these

    def __or__(self, other: "Wait") -> "Wait":
        alarms = (*self.alarms, *other.alarms)
        return Wait(max(self.until, other.until), self.for_place or other.for_place, alarms)


def arrivals(
    graph: Graph, previous: Graph | None, before: Mapping[str, float], now: float
) -> dict[str, float]:
    """When each instance that is new, or back, was first listed. An old entry is dropped."""
    if previous is None:
        return {}
    is_same = previous.instances is graph.instances
    new = previous.missing.union(() if is_same else graph.by_id.keys() - previous.by_id.keys())
    recent = {id_: at for id_, at in before.items() if now - at < PATIENCE}
    return {
        id_: at
        for id_, at in (recent | dict.fromkeys(sorted(new), now)).items()
        if id_ in graph.by_id and id_ not in graph.missing
    }


def wait_for_arrivals(graph: Graph, arrived: Mapping[str, float], nodes: Sequence[Node]) -> Wait:
    """For new instances that have no running node yet, or a GPU node and no topology."""
    if not arrived:
        return Wait()
    matched = join(graph, nodes).matched
    node_on = {matched[node.name].id: node for node in nodes if node.name in matched}
    wait = Wait()
    for id_ in arrived.keys() & graph.by_id.keys():
        instance, node = graph.by_id[id_], node_on.get(id_)
        is_blank = not (instance.path or instance.domain)
        if node is None or not node.running or (is_blank and node.gpu_type):
            wait |= Wait(arrived[id_] + PATIENCE, is_blank)
    return wait


def send_looks(
    runtime: Runtime, name: str, target: Target, state: TargetState, wait: Wait, hops: int
) -> dict[str, Any]:
    """Sends those that are not under way yet, and returns the changes to the state."""
    now, slot = runtime.clock(), runtime.config.request_aggregation_delay
    step = slot * math.ceil(_CLOSEST / slot)
    until = min(wait.until, now + PATIENCE)
    slots = range(math.floor(now / step) + 1, math.floor(until / step) + 2) if until > now else ()
    dues = {round(number * step, 3) for number in slots}
    dues.update(runtime.slot_after(at) for at in wait.alarms if now < at)
    sent = {due for due in state.looks if now < due <= now + LONGEST_DELAY}
    for due in sorted(dues - sent) if hops < _MOST_HOPS else ():
        if due - now <= LONGEST_DELAY:
            look = Message(step="publish", name=name, kind=target.engine, due=due, hops=hops + 1)
            runtime.queue.send(look, due - now)
            sent.add(due)
    return {
        "looks": sorted(sent),
        "awaited_until": max(dues, default=0),
        "awaits_place": wait.for_place and until > now,
    }
