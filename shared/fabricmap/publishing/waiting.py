"""Decides which of the nodes that wait for their place are released now. It is pure."""

from collections.abc import Sequence
from typing import NamedTuple

from fabricmap.config import Config
from fabricmap.discovery.grace import ARRIVAL_SECONDS
from fabricmap.plugin.engine import WaitingNode
from fabricmap.publishing.decide import TargetView
from fabricmap.publishing.rechecks import Wait


class Releases(NamedTuple):
    """The nodes to release now, and what to do for those that go on waiting."""

    due: Sequence[str]
    wait: Wait
    discovery_awaited_until: float  # 0 unless an overdue node waits for one more discovery


def plan_releases(
    nodes: Sequence[WaitingNode], view: TargetView, config: Config, now: float
) -> Releases:
    """Release each node that is ready, or whose time is up.

    A node whose time is up first gets one more discovery, because after an outage of fabricmap the
    stored graph is older than the node. If no discovery ends in time, the node is released anyway.
    """
    head, override = view.head, view.override
    last_attempt = max(head.handled_until, head.failure.at if head.failure else 0)
    follows_source = not (override.pin or override.suspended or override.paused_until > now)
    awaited_until = view.state.discovery_awaited_until
    if awaited_until < now - config.max_age:  # no wait has begun, or another outage cut it short
        awaited_until = now + config.request_aggregation_delay + config.deadline
    due, wait, is_awaiting = [], Wait(), False
    for node in nodes:
        needs_discovery = follows_source and not node.is_known
        if node.is_ready:
            due.append(node.name)
        elif now < node.until:
            until = min(node.since + ARRIVAL_SECONDS, node.until)
            wait |= Wait(until, needs_discovery and view.version is not None, [node.until])
        elif needs_discovery and last_attempt < node.until and now < awaited_until:
            wait |= Wait(awaited_until, True, [awaited_until])
            is_awaiting = True
        else:
            due.append(node.name)
    return Releases(due, wait, awaited_until if is_awaiting else 0)
