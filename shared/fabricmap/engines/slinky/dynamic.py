"""Places as Node annotations, and the file that goes with them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise

from fabricmap.engines.slurm.topology import (
    BLOCK,
    COMMON_ROOT,
    NO_TOPOLOGY,
    TREE,
    Block,
    Place,
    Switch,
    Topologies,
    Topology,
)


def spec_of(topologies: Topologies, nodes: Iterable[str]) -> str:
    """`fabric:core:spine:leaf,nvlink:block1` for the Slurm nodes of one machine, or ""."""
    places = {
        name: place
        for node in sorted(nodes)
        for name, topology in topologies.items()
        if (place := topology.places.get(node)) and place != (NO_TOPOLOGY,)
    }
    return ",".join(":".join((name, *places[name][::-1])) for name in sorted(places))


def places_in(spec: str | None) -> dict[str, Place]:
    """By topology name."""
    items = (item.strip().split(":") for item in (spec or "").split(","))
    return {name: tuple(path[::-1]) for name, *path in items if path and all(path)}


def lacks_unit(file: Topologies, spec: str) -> bool:
    """Whether Slurm would refuse the annotation: it makes lower switches, but no root or block."""
    return any(
        name not in file or place[-1] not in file[name].units
        for name, place in places_in(spec).items()
    )


def skeleton(topology: Topology, in_use: Topology) -> Topology:
    """Top switches, or blocks, without their members: it changes far less often than they do."""
    children = {child for switch in topology.switches for child in switch.children}
    roots = [Switch(s.name, label=s.label) for s in topology.switches if s.name not in children]
    # Nodes may still name a former root, and Slurm cannot start without it.
    joined = next((s.children for s in topology.switches if s.name == COMMON_ROOT), ())
    tops = frozenset() if in_use.places else in_use.units - {NO_TOPOLOGY}
    former = sorted(tops.intersection(joined))
    roots = [root._replace(children=former if root.name == COMMON_ROOT else ()) for root in roots]
    roots += [Switch(s.name, label=s.label) for s in topology.switches if s.name in former]
    return replace(
        topology,
        switches=[root for root in roots if root.name != NO_TOPOLOGY] or roots,
        blocks=[block._replace(nodes=()) for block in topology.blocks],
    )


def filled(
    file: Topology, plugin: str, places: Mapping[str, Place], labels: Mapping[str, str]
) -> Topology:
    """What Slurm makes of a skeleton and the annotations. `labels` are switch ids by name."""
    nodes_of = defaultdict(list)
    for node, place in places.items():
        nodes_of[place[0]].append(node)
    if plugin == BLOCK and not file.switches:
        blocks = [block._replace(nodes=nodes_of.pop(block.name, ())) for block in file.blocks]
        return replace(file, blocks=blocks + [Block(*pair) for pair in sorted(nodes_of.items())])
    if plugin != TREE or file.blocks:
        return file
    parents = dict(pair for place in sorted(set(places.values())) for pair in pairwise(place))
    children = defaultdict(list)
    for child, parent in parents.items():
        children[parent].append(child)
    ids = {**labels, **{switch.name: switch.label for switch in file.switches if switch.label}}
    names = sorted({*file.units, *nodes_of, *children})
    switches = [Switch(name, children[name], nodes_of[name], ids.get(name, "")) for name in names]
    return replace(file, switches=switches)
