"""Carries the names, roots and padding in use between topology.conf and topology.yaml."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from fabricmap.engines.slurm.ownership import PLACEHOLDER, all_flat
from fabricmap.engines.slurm.params import LayoutParams
from fabricmap.engines.slurm.reading import read_file
from fabricmap.engines.slurm.topology import CONF_NAME, Topologies, Topology
from fabricmap.engines.slurm.tree import nodes_below
from fabricmap.engines.slurm.writing import write_file
from fabricmap.plugin.hosts import expand


def carried_over(
    other: Topologies, params: LayoutParams, members: Mapping[str, Collection[str]]
) -> Topologies:
    """Return the other file's topologies under the target's names for them.

    `members` has the nodes of each topology that gives no `nodes`.
    """
    by_plugin = {
        topology.plugin: topology for topology in sorted(other.values(), key=lambda t: t.default)
    }
    carried = {}
    for name, plugin in params.plugins().items():
        if plugin not in by_plugin:
            continue
        carried[name] = replace(by_plugin[plugin], name=name)
        if (spec := params.topologies.get(name)) and not spec.has_all_nodes():
            nodes = expand(",".join(spec.nodes)) if spec.nodes else members.get(name, ())
            carried[name] = _only(carried[name], set(nodes))
    return carried


def with_renamed(
    written: Topologies, params: LayoutParams, members: Mapping[str, Collection[str]]
) -> Topologies:
    """Let a topology with a new name inherit from one whose name the target no longer uses."""
    given_up = {
        name: topology for name, topology in written.items() if name not in params.plugins()
    }
    return {**carried_over(given_up, params, members), **written}


def standing_in(names: Collection[str], conf: Topologies) -> Topologies:
    """Return a topology.yaml that has these names, and acts as the topology.conf that it hides."""
    if CONF_NAME not in conf:
        return all_flat(names)
    return {
        name: replace(conf[CONF_NAME], name=name, default=flat.default, adopted=False)
        for name, flat in all_flat(names).items()
    }


def is_stand_in(text: str, conf: Topologies) -> bool:
    """Return whether a topology.yaml is still the copy of topology.conf that `unpublish` left."""
    if not text.startswith(PLACEHOLDER):
        return False
    copy = standing_in(read_file(text, yaml=True), conf)
    return text == write_file(copy, yaml=True, banner=PLACEHOLDER)


def _only(topology: Topology, nodes: set[str]) -> Topology:
    """Return the part of a topology that has these nodes."""
    below = nodes_below(topology.switches, topology.units)
    used = {name for name, members in below.items() if not nodes.isdisjoint(members)}
    return replace(
        topology,
        switches=[
            switch._replace(
                children=[child for child in switch.children if child in used],
                nodes=[node for node in switch.nodes if node in nodes],
            )
            for switch in topology.switches
            if switch.name in used
        ],
        blocks=[b._replace(nodes=[n for n in b.nodes if n in nodes]) for b in topology.blocks],
    )
