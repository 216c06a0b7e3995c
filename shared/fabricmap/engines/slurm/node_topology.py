"""Keeps the file in step with the nodes that have a `Topology=` setting of their own.

That setting outlives the file. If it names a switch or block that the file lacks, slurmctld cannot
start.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from fabricmap.engines.slurm.controller import Report
from fabricmap.engines.slurm.depths import with_spacers
from fabricmap.engines.slurm.topology import BLOCK, FLAT, Block, Switch, Topologies, Topology
from fabricmap.plugin.hosts import abbreviate, compress


class Override(NamedTuple):
    """One entry of `Topology=NAME:ROOT:LEAF,NAME:BLOCK`."""

    topology: str
    path: tuple[str, ...]  # from the top. Slurm needs the first, and creates the others


Overrides = Mapping[Override, Sequence[str]]  # with the nodes that have each


def read_overrides(report: Report) -> Overrides:
    found = defaultdict(list)
    for node in sorted(report.overridden & report.node_settings.keys()):
        for entry in report.node_settings[node].topology.split(","):
            name, *path = entry.split(":")
            if path:
                found[Override(name, tuple(path))].append(node)
    return found


def broken_overrides(topologies: Topologies, overrides: Overrides) -> str:
    """Return why slurmctld could not start on these topologies, and what to do, or ""."""
    if not overrides:
        return ""
    switches = {
        name: {s.name: s for s in topology.switches} for name, topology in topologies.items()
    }
    problems = {
        override: problem
        for override in overrides
        for problem in _problems(override, topologies, switches)
    }
    if not problems:
        return ""
    first, problem = next(iter(problems.items()))
    nodes = {node for override in problems for node in overrides[override]}
    return (
        f"`Topology={':'.join([first.topology, *first.path])}` is set on "
        f"{abbreviate(overrides[first])}, but {problem}, so slurmctld could not start. "
        f"Run `scontrol update NodeName={compress(nodes)} Topology=`, and remove that setting "
        "from slurm.conf or slurmd's `--conf` if it is there"
    )


def keep_named_units(wanted: Topologies, previous: Topologies, overrides: Overrides) -> Topologies:
    """Add each switch or block that a node names and `wanted` lacks, with no members."""
    lacking: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for (name, path), nodes in overrides.items():
        if name in wanted and wanted[name].plugin != FLAT and path[0] not in wanted[name].units:
            lacking[name][path[0]] += nodes
    kept = dict(wanted)
    for name, units in lacking.items():
        topology = wanted[name]
        if topology.plugin == BLOCK:
            kept[name] = replace(topology, blocks=[*topology.blocks, *map(Block, sorted(units))])
        else:
            kept[name] = _with_switches(topology, previous.get(name, Topology(name)), units)
    return kept


def _problems(
    override: Override, topologies: Topologies, switches: Mapping[str, Mapping[str, Switch]]
) -> Iterator[str]:
    name, path = override
    if name not in topologies:
        yield f"the file has no topology {name}"
    elif topologies[name].plugin == FLAT:
        return
    elif path[0] not in topologies[name].units:
        yield f"the file has no switch or block {path[0]}"
    else:
        *upper, leaf = (switches[name].get(unit, Switch(unit)) for unit in path)
        if leaf.children:
            yield f"{leaf.name} is not a leaf switch in the file"
        yield from (
            f"{switch.name} is a leaf switch in the file" for switch in upper if switch.nodes
        )


def _with_switches(
    topology: Topology, previous: Topology, lacking: Mapping[str, Sequence[str]]
) -> Topology:
    """Add the `lacking` switches to a tree, each below a suitable parent.

    One that has no such parent is left out, since as a root it would cut its nodes off from the
    rest.
    """
    upper = {switch.name for switch in topology.switches if switch.children}
    before = {switch.name: switch for switch in previous.switches}
    parents = {child: switch.name for switch in previous.switches for child in switch.children}
    added, below = [], defaultdict(list)
    for name, nodes in sorted(lacking.items()):
        old = before.get(name, Switch(name))
        near = (topology.places.get(node, ())[1:2] for node in (*nodes, *old.nodes))
        candidates = [parents.get(name), *(above for place in near for above in place)]
        if parent := next((candidate for candidate in candidates if candidate in upper), None):
            added.append(Switch(name, label=old.label))
            below[parent].append(name)
    grown = [s._replace(children=[*s.children, *below.get(s.name, ())]) for s in topology.switches]
    return with_spacers(replace(topology, switches=[*grown, *added]), previous)
