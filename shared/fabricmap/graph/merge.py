"""Merges several sources' graphs into one.

A node takes its path from the first source that gives it one, and likewise its domain.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from fabricmap.graph.cables import short_name
from fabricmap.graph.join import Node, join
from fabricmap.graph.model import Finding, Graph, Instance, Legend


class Part(NamedTuple):
    source: str
    graph: Graph
    remembered: Collection[str] = ()  # instances that owe their place to the grace period


Machine = dict[int, Instance]  # one machine's instance in each part, by the part's position
# Returns an instance's switches, closest first, or its domain.
Units = Callable[[Instance], tuple[str, ...]]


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
    """Tell which instances are one machine, as the join would: by id, and else by name."""
    known = _KnownMachines(parts)
    for position, part in enumerate(parts):
        graph, waiting = part.graph, []
        for instance in graph.instances:
            if instance.id in known.by_id:
                known.add(position, instance, instance.id)
            else:
                waiting.append(instance)
        # Instances in their grace period are matched last, so that a replacement gets the name.
        for in_grace in (False, True):
            turn = [instance for instance in waiting if (instance.id in graph.missing) == in_grace]
            nodes = [
                Node(instance.id, "", (graph.node_name(instance), *instance.names))
                for instance in turn
            ]
            candidates = known.candidates(position, nodes)
            matched = join(candidates, nodes).matched if candidates.instances else {}
            for instance in turn:
                match = matched.get(instance.id)
                known.add(position, instance, match.id if match else instance.id)
    return known.machines


class _KnownMachines:
    """The machines found so far, indexed by short name so that matching needs few comparisons."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.machines: list[Machine] = []
        self.by_id: dict[str, int] = {}  # the place in `machines`, by the id in the merged graph
        self._parts = parts
        self._ids: list[str] = []
        self._names: list[set[str]] = []
        self._in_a_cloud: set[int] = set()
        self._by_short_name: dict[str, list[int]] = defaultdict(list)

    def add(self, position: int, instance: Instance, id_: str) -> None:
        """Add a part's instance to the machine of that id, which may be a new one."""
        graph, number = self._parts[position].graph, self.by_id.setdefault(id_, len(self.machines))
        if number == len(self.machines):
            self.machines.append({})
            self._ids.append(id_)
            self._names.append(set())
        self.machines[number][position] = instance
        if graph.id_pattern and number not in self._in_a_cloud:
            self._in_a_cloud.add(number)
            del self.by_id[id_]
            self.by_id[instance.id], self._ids[number] = number, instance.id
        for name in {graph.node_name(instance), *instance.names, instance.id} - self._names[number]:
            self._names[number].add(name)
            self._by_short_name[short_name(name)].append(number)

    def candidates(self, position: int, nodes: Sequence[Node]) -> Graph:
        """Return the machines that this part lacks so far, and that may have a node's name."""
        names = {short_name(name) for node in nodes for name in (node.name, *node.hostnames)}
        numbers = {number for name in names for number in self._by_short_name.get(name, ())}
        if self._parts[position].graph.id_pattern:  # Two clouds may well use the same host names.
            numbers -= self._in_a_cloud
        free = [number for number in sorted(numbers) if position not in self.machines[number]]
        return Graph(
            tuple(Instance(self._ids[n], names=tuple(self._names[n])) for n in free),
            missing=frozenset(
                self._ids[n] for n in free if _is_missing(self._parts, self.machines[n])
            ),
        )


def _identity(parts: Sequence[Part], machine: Machine) -> Instance:
    """Return a machine's id, names, addresses and labels as an instance that has no place yet.

    A cloud's instance id is preferred to other ids, because schedulers know it.
    """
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
    """Return the position of the part that gives a machine its path or its domain.

    The first part wins, but one that sees the machine now beats one that only keeps it for the
    grace period.
    """
    return min(
        (position for position, instance in machine.items() if units(instance)),
        key=lambda position: (machine[position].id in parts[position].remembered, position),
        default=None,
    )


def _distinct_ids(
    parts: Sequence[Part], machines: Sequence[Machine], units: Units
) -> list[dict[str, str]]:
    """Map each part's switch or domain ids to ids that are unique in the merged graph.

    An id that an earlier part also has means the same switch or domain if it has the same parent,
    and either both parts ask the same cloud or both list the same machine below it. Otherwise the
    id is prefixed with the source's name.
    """
    parents: dict[str, str | None] = {}
    clouds: dict[str, str] = {}
    result: list[dict[str, str]] = []
    listed: list[list[tuple[Instance, set[str]]]] = [[] for _ in parts]
    for machine in machines:
        if len(machine) > 1:
            kept: set[str] = set()  # the units above the machine that earlier parts did not rename
            for position, instance in machine.items():
                listed[position].append((instance, kept))
    for position, part in enumerate(parts):
        confirmed = {
            unit for instance, kept in listed[position] for unit in units(instance) if unit in kept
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
        for instance, kept in listed[position]:
            kept.update(unit for unit in units(instance) if ids[unit] == unit)
        result.append(ids)
    return result


def _disagreements(
    parts: Sequence[Part], machines: Sequence[Machine], units: Units, what: str
) -> Iterator[Finding]:
    """Report where sources disagree on which nodes share a leaf or a domain, whatever its name."""
    rivals: dict[tuple[int, int], dict[tuple[str, str], list[str]]]
    rivals = defaultdict(lambda: defaultdict(list))  # by both parts, then by the unit in each
    for machine in machines:
        if len(machine) > 1 and (first := _winner(parts, machine, units)) is not None:
            name, our = parts[first].graph.node_name(machine[first]), units(machine[first])[0]
            for second, instance in machine.items():
                if (
                    second > first
                    and units(instance)
                    and instance.id not in parts[second].remembered
                ):
                    rivals[first, second][our, units(instance)[0]].append(name)
    for (first, second), pairs in rivals.items():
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
            problem = f"sources {winner} and {loser} put these nodes in different {what}"
            advice = f"Jobs are placed as {winner} says. Correct the source that is wrong"
            yield Finding.about("disagreement", problem, strays, advice)
