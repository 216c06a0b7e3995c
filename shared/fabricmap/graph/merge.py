"""Several sources' graphs as one. The first that gives a node a path, or a domain, wins."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from fabricmap.graph.join import Node, join
from fabricmap.graph.model import Finding, Graph, Instance, Legend


class Part(NamedTuple):
    source: str
    graph: Graph
    remembered: Collection[str] = ()  # instances that owe their place to the grace period


Machine = dict[int, Instance]  # as each part lists it, by the part's position
Units = Callable[[Instance], tuple[str, ...]]  # its switches or its domain, closest first


def merge(parts: Sequence[Part]) -> Graph:
    machines = _machines(parts)
    switches = _distinct_ids(parts, machines, _path)
    domains = _distinct_ids(parts, machines, _domain)
    instances, sources, overrides, missing = [], {}, {}, set()
    for machine in machines:
        merged = _identity(parts, machine)
        by_path, by_domain = (_winner(parts, machine, units) for units in (_path, _domain))
        if by_path is not None:
            path = tuple(switches[by_path][switch] for switch in machine[by_path].path)
            merged = merged._replace(path=path)
        if by_domain is not None:
            listed = machine[by_domain]
            domain = domains[by_domain][listed.domain]
            merged = merged._replace(domain=domain, subdomain=listed.subdomain)
        if (winner := by_domain if by_path is None else by_path) is not None:
            sources[merged.id] = parts[winner].source
            if override := parts[winner].graph.legend.overrides.get(machine[winner].id):
                overrides[merged.id] = override
        if _is_missing(parts, machine):
            missing.add(merged.id)
        instances.append(merged)

    def names(of: Callable[[Graph], Mapping[str, str]]) -> dict[str, str]:
        pairs = reversed(list(zip(parts, switches, strict=True)))
        return {ids[s]: name for p, ids in pairs for s, name in of(p.graph).items() if s in ids}

    findings = [
        finding._replace(message=f"{part.source}: {finding.message}")
        for part in parts
        for finding in part.graph.findings
    ]
    findings += _disagreements(parts, machines, _path, "leaves")
    findings += _disagreements(parts, machines, _domain, "accelerator domains")
    patterns = dict.fromkeys(filter(None, (part.graph.id_pattern for part in parts)))
    graph = Graph.of(
        instances,
        findings,
        switch_names=names(lambda graph: graph.switch_names),
        id_pattern="|".join(f"(?:{pattern})" for pattern in patterns),
    )
    absence = f"none of the sources {', '.join(part.source for part in parts)} lists it"
    return replace(
        graph,
        missing=frozenset(missing),
        legend=Legend(names(lambda graph: graph.legend.names), absence, overrides, sources),
        faults=tuple(fault for part in parts for fault in part.graph.faults),
    )


def _path(instance: Instance) -> tuple[str, ...]:
    return instance.path


def _domain(instance: Instance) -> tuple[str, ...]:
    return (instance.domain,) if instance.domain else ()


def _machines(parts: Sequence[Part]) -> list[Machine]:
    """Tells which instances are one machine, as the join would: by id, and else by name."""
    machines: list[Machine] = []
    for position, part in enumerate(parts):
        graph = part.graph
        known = {_identity(parts, machine).id: machine for machine in machines}
        waiting = []
        for instance in graph.instances:
            if machine := known.pop(instance.id, None):
                machine[position] = instance
            else:
                waiting.append(instance)
        if graph.id_pattern:  # two clouds or accounts may well use the same host names
            known = {
                id_: machine
                for id_, machine in known.items()
                if not any(parts[position].graph.id_pattern for position in machine)
            }
        for in_grace in (False, True):  # a replacement wins its name
            turn = [instance for instance in waiting if (instance.id in graph.missing) == in_grace]
            candidates = Graph(
                tuple(_identity(parts, machine) for machine in known.values()),
                missing=frozenset(
                    id_ for id_, machine in known.items() if _is_missing(parts, machine)
                ),
            )
            nodes = [
                Node(instance.id, "", (graph.node_name(instance), *instance.names))
                for instance in turn
            ]
            matched = join(candidates, nodes).matched
            for instance in turn:
                if instance.id in matched:
                    known.pop(matched[instance.id].id)[position] = instance
                else:
                    machines.append({position: instance})
    return machines


def _identity(parts: Sequence[Part], machine: Machine) -> Instance:
    """Without a place. A cloud's id is preferred, since schedulers know it."""
    first = min(machine, key=lambda position: (not parts[position].graph.id_pattern, position))
    own, listed = machine[first], machine.values()
    names = [
        name
        for position, instance in machine.items()
        for name in (parts[position].graph.node_name(instance), *instance.names, instance.id)
    ]
    return Instance(
        own.id,
        own.region,
        names=tuple(dict.fromkeys(names)) if set(names) != {own.id} else (),
        addresses=tuple(sorted({address for instance in listed for address in instance.addresses})),
        labels=own.labels,
    )


def _is_missing(parts: Sequence[Part], machine: Machine) -> bool:
    return all(
        instance.id in parts[position].graph.missing for position, instance in machine.items()
    )


def _winner(parts: Sequence[Part], machine: Machine, units: Units) -> int | None:
    """What a source sees now beats what an earlier one only remembers."""
    return min(
        (position for position, instance in machine.items() if units(instance)),
        key=lambda position: (machine[position].id in parts[position].remembered, position),
        default=None,
    )


def _distinct_ids(
    parts: Sequence[Part], machines: Sequence[Machine], units: Units
) -> list[dict[str, str]]:
    """For each part, its switches' or domains' ids in the whole.

    An id that an earlier part has is the same thing if it has the same parent, and either both
    parts ask one cloud or both list some machine below it. Otherwise it gets the source's name.
    """
    parents: dict[str, str | None] = {}
    clouds: dict[str, str] = {}
    result: list[dict[str, str]] = []
    for position, part in enumerate(parts):
        confirmed = {
            unit
            for machine in machines
            if position in machine
            for earlier in machine.keys() & range(position)
            for unit in units(machine[earlier])
            if result[earlier][unit] == unit and unit in units(machine[position])
        }
        paths = sorted(set(map(units, part.graph.instances)))
        own, cloud = {unit for path in paths for unit in path}, part.graph.id_pattern
        ids: dict[str, str] = {}
        for path in paths:
            parent = None
            for unit in reversed(path):
                if unit not in ids:
                    id_ = unit
                    is_shared = unit in confirmed or (cloud and clouds.get(unit) == cloud)
                    if not (is_shared and parents[unit] == parent):
                        while id_ in parents or (id_ != unit and id_ in own):
                            id_ = f"{part.source}-{id_}"
                    ids[unit], parents[id_] = id_, parent
                    clouds.setdefault(id_, cloud)
                parent = ids[unit]
        result.append(ids)
    return result


def _disagreements(
    parts: Sequence[Part], machines: Sequence[Machine], units: Units, what: str
) -> Iterator[Finding]:
    """Names do not count: only who shares a leaf or a domain with whom."""
    for first, second in combinations(range(len(parts)), 2):
        pairs = defaultdict(list)
        for machine in machines:
            if (
                second in machine
                and units(machine[second])
                and machine[second].id not in parts[second].remembered
                and _winner(parts, machine, units) == first
            ):
                name = parts[first].graph.node_name(machine[first])
                pairs[units(machine[first])[0], units(machine[second])[0]].append(name)
        ours, theirs = Counter[str](), Counter[str]()
        for (our, their), nodes in pairs.items():
            ours[our] += len(nodes)
            theirs[their] += len(nodes)
        if strays := [
            node
            for (our, their), nodes in pairs.items()
            if 2 * len(nodes) <= max(ours[our], theirs[their])
            for node in nodes
        ]:
            winner, loser = parts[first].source, parts[second].source
            problem = f"{winner} and {loser} put these in different {what}, and {winner} wins"
            yield Finding.about("disagreement", problem, strays)
