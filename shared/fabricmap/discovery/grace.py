"""Keeps vanished instances for a grace period, so that a flickering source removes nothing."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from fabricmap.config import Source
from fabricmap.config.specs import CLOUD_GRACE
from fabricmap.graph import Finding, Graph, Instance
from fabricmap.graph.model import graft, nodes_named
from fabricmap.inputs.durations import format_duration
from fabricmap.records.schema import Head

ARRIVAL_SECONDS = 600  # how long a new instance may take to get its topology and its node
# The kinds of finding for a place that is only remembered: of an instance that the source no
# longer lists, and of one that it lists without its switch or its domain.
MISSING, BLANK = "missing", "place-remembered"


@dataclass(frozen=True)
class Settled:
    graph: Graph
    missing_since: dict[str, float] = field(default_factory=dict)
    blank_since: dict[str, float] = field(default_factory=dict)


def settle(
    found: Graph, previous: Graph | None, head: Head, source: Source, began: float, ended: float
) -> Settled:
    """Keep each vanished instance's place for the grace period.

    An absence is measured from the end of the discovery that first missed the instance to the start
    of this discovery, so that it is never overestimated.
    """
    if previous is None:
        return Settled(found)
    if source.provider_class.cabled:
        from fabricmap.graph.rename import keep_switch_ids

        found = keep_switch_ids(found, previous)
    grace = source.grace_seconds
    if found.is_partial:  # one saved page of an answer says nothing about the other pages
        grace = math.inf
    # After a change of parameters, an absent instance may just be out of scope.
    elif not grace or head.identity != source.identity:
        return Settled(found)

    silent = nodes_named(found.findings, "unanswered")
    instances, parents = dict(found.by_id), dict(found.parents)
    missing, blank = {}, {}
    blank_nodes = defaultdict(list)  # by how long they keep their places
    for before in previous.instances:
        current = instances.get(before.id)
        if current is None:
            since = head.missing_since.get(before.id, ended)
            if began - since < grace:
                missing[before.id] = since
                instances[before.id] = before._replace(path=graft(before.path, parents))
        elif (before.path and not current.path) or (before.domain and not current.domain):
            since = head.blank_since.get(before.id, ended)
            asleep = not silent.isdisjoint((current.id, *current.names))
            period = grace if asleep or found.is_partial else min(grace, CLOUD_GRACE)
            if began - since < period:
                blank[before.id] = since
                instances[before.id] = _filled(current, before, parents)
                if instances[before.id] != current:
                    blank_nodes[period].append(found.node_name(current))
    if not missing and not blank:
        return Settled(found)

    findings = (*found.findings, *map(_blank_finding, blank_nodes, blank_nodes.values()))
    if missing:
        if found.is_partial:
            problem = "these nodes are not on the saved pages, and are kept in place"
            advice = "Jobs are placed as before. Save every page to bring the nodes up to date"
        else:
            problem = (
                "these nodes are no longer listed by the source, and are kept in place for up to "
                f"{format_duration(grace)}"
            )
            advice = (
                "Jobs are placed as before until then. Nothing needs doing if the nodes were "
                "stopped or removed on purpose"
            )
        names = (previous.node_name(instances[id_]) for id_ in missing)
        findings += (Finding.about(MISSING, problem, names, advice),)
    graph = replace(
        found,
        instances=tuple(instance for _, instance in sorted(instances.items())),
        findings=findings,
        switch_names=_names(found.switch_names, previous.switch_names, parents),
        missing=frozenset(missing),
        legend=replace(
            found.legend, names=_names(found.legend.names, previous.legend.names, parents)
        ),
    )
    return Settled(graph, missing, blank)


def _blank_finding(period: float, nodes: list[str]) -> Finding:
    problem = (
        "the source still lists these nodes, but no longer gives their switch or domain, so they "
        "keep their last places"
    )
    if period == math.inf:
        advice = "Jobs are placed as before. Save every page to bring the nodes up to date"
        return Finding.about(BLANK, problem, nodes, advice)
    advice = (
        "Jobs are placed as before. The first refresh after that time takes away what the source "
        "no longer gives, unless the guard holds the change. Check the labels, cables or tools "
        "that the source reads"
    )
    return Finding.about(BLANK, f"{problem} for {format_duration(period)}", nodes, advice)


def arrivals(
    graph: Graph, previous: Graph | None, before: Mapping[str, float], now: float
) -> dict[str, float]:
    """Return when each instance that is new, or has come back, was first listed."""
    if previous is None:
        return {}
    is_same = previous.instances is graph.instances
    new = previous.missing.union(() if is_same else graph.by_id.keys() - previous.by_id.keys())
    recent = {id_: at for id_, at in before.items() if now - at < ARRIVAL_SECONDS}
    return {
        id_: at
        for id_, at in (recent | dict.fromkeys(sorted(new), now)).items()
        if id_ in graph.by_id and id_ not in graph.missing
    }


def _names(
    now: Mapping[str, str], before: Mapping[str, str], switches: Collection[str]
) -> dict[str, str]:
    return {id_: name for id_, name in before.items() if id_ in switches} | dict(now)


def _filled(current: Instance, before: Instance, parents: dict[str, str | None]) -> Instance:
    if current.path and current.path[:1] != before.path[:1]:
        return current  # the instance has moved, so its old domain no longer applies
    accelerator = current if current.domain else before
    return current._replace(
        path=current.path or graft(before.path, parents),
        domain=accelerator.domain,
        subdomain=accelerator.subdomain,
    )
