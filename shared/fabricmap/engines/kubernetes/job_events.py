"""Tells the owner of each GPU job, in an Event, its span or what is free while it waits."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache

from fabricmap.engines.kubernetes.startup_taint import EVENTS
from fabricmap.plugin import CableFault, Instance, JobMap, Needs, real_switches
from fabricmap.plugin.kubernetes import Cluster, Conflict, Object, Pods, Write

_COMPONENT = "fabricmap-jobs"
_TIERS = ("leaf group", "spine group")


def needs_to_tell_jobs() -> Needs:
    yield from Pods.needs()
    yield from EVENTS.needs("list", "create", "patch")


def tell_jobs(
    cluster: Cluster,
    node_selector: str,
    places: Mapping[str, Instance],
    faults: Sequence[CableFault],
    *,
    is_stale: bool,
) -> None:
    """Keep one Event of each reason on each owner, and write it only if its words have changed."""
    pods = Pods(cluster, node_selector)
    gangs, capacity = pods.gangs(), cache(pods.capacity)
    job_map = JobMap.of(places, {gang.pool: gang.eligible for gang in gangs}, faults)
    faulty = {node for _, nodes in job_map.faults for node in nodes}
    told = {
        (event["metadata"]["namespace"], event["metadata"]["name"]): event
        for page in (cluster.pages(EVENTS, fields=f"source={_COMPONENT}") if gangs else ())
        for event in page
    }
    writes: list[Write] = []
    for gang in gangs:
        if not gang.waiting:
            line = job_map.line(gang.nodes, gang.pool, is_stale=is_stale)
            kind, reason = "Normal" if faulty.isdisjoint(gang.nodes) else "Warning", "Placed"
        elif gang.waiting + len(gang.nodes) > 1 and gang.eligible:
            line = _waiting_line(gang.waiting, capacity(gang.pool).free, places)
            line += "; this map is out of date" * is_stale
            kind, reason = "Normal", "Waiting"
        else:
            continue
        words = {"type": kind, "reason": f"Topology{reason}", "message": line[:1000]}
        for owner in gang.owners if line else ():
            writes += _write_event(owner, words, told)
    with suppress(Conflict):  # Another target of this cluster has just told the same job.
        cluster.write_all(writes)


def _waiting_line(waiting: int, free: Collection[str], places: Mapping[str, Instance]) -> str:
    """Say how many whole nodes are free, and the largest group of them at each level."""
    levels: dict[int, Counter[str]] = {}
    for place in (places[node] for node in sorted(free) if node in places):
        for tier, unit in enumerate((place.domain, *real_switches(place.path)), -1):
            if unit:
                levels.setdefault(tier, Counter())[unit] += 1
    largest = [
        f"{size} in one {_level_name(tier)} ({unit})"
        for tier, units in sorted(levels.items())
        for unit, size in units.most_common(1)
    ]
    line = f"fabricmap: {waiting} {'pod waits' if waiting == 1 else 'pods wait'} for a node; "
    line += f"{len(free)} GPU {'node is' if len(free) == 1 else 'nodes are'} wholly free"
    return f"{line}, at most {', '.join(largest)}" if largest else line


def _level_name(tier: int) -> str:
    if tier < 0:
        return "accelerator domain"
    return _TIERS[tier] if tier < len(_TIERS) else f"tier-{tier} group"


def _write_event(
    owner: Object, words: Object, told: Mapping[tuple[str, str], Object]
) -> Iterator[Write]:
    namespace, stamp = owner["namespace"], datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    name = f"{owner['name'][:200].rstrip('.-')}.{words['reason'].lower()}-{owner['uid'][:8]}"
    body = words | {"lastTimestamp": stamp}
    if (earlier := told.get((namespace, name))) is None:
        body |= {
            "metadata": {"name": name, "namespace": namespace},
            "involvedObject": owner,
            "source": {"component": _COMPONENT},
            "firstTimestamp": stamp,
            "count": 1,
        }
        yield Write("create", EVENTS, name, body, namespace)
    elif earlier.get("message") != words["message"]:
        yield Write("patch", EVENTS, name, body | {"count": earlier.get("count", 1) + 1}, namespace)
