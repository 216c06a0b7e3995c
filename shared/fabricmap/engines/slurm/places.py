"""Tells where Slurm has each node, by the names of its own switches and blocks."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache

from fabricmap.engines.slurm.params import LayoutParams
from fabricmap.engines.slurm.topology import CONF_NAME, Place, Topologies, Topology, is_reserved
from fabricmap.plugin import Graph, Instance
from fabricmap.plugin.hosts import compress


def places_in_slurm(
    graph: Graph, placed: Mapping[str, Instance], topologies: Topologies, params: LayoutParams
) -> dict[str, Instance]:
    """Return the place of every node that has one in Slurm, whether by the source or by hand.

    A switch that Slurm does not know, such as one above its blocks, keeps the source's name.
    """
    uses = Counter(graph.readable.values())
    names = {id_: name for id_, name in graph.readable.items() if uses[name] == 1}

    @cache
    def readable(path: Place) -> Place:
        return tuple(names.get(switch, switch) for switch in path)

    paths: dict[str, Place] = {}
    domains: dict[str, str] = {}
    own = [topologies[name] for name in params.topologies or [CONF_NAME] if name in topologies]
    # Where a node is in several topologies, the default one names it, or else the largest tree.
    for topology in sorted(own, key=lambda t: (not t.switches, not t.default, -len(t.places))):
        if topology.switches:
            _add_tree(paths, topology, placed)
        elif params.topologies.get(topology.name, params).blocks_from == "leaf":
            leaves = {node: place.path[0] for node, place in placed.items() if place.path}
            blocks = _block_names(topology, leaves)
            above = {blocks[n]: readable(placed[n].path)[1:] for n in leaves if n in blocks}
            paths = {node: (name, *above.get(name, ())) for node, name in blocks.items()} | paths
        else:
            domains = _block_names(topology, {n: p.domain for n, p in placed.items()}) | domains
    places = {}
    for node in {**placed, **paths, **domains}:
        instance = placed.get(node) or Instance(node)
        path = paths.get(node) or readable(instance.path)
        places[node] = instance._replace(path=path, domain=domains.get(node, instance.domain))
    return places


def _add_tree(paths: dict[str, Place], tree: Topology, placed: Mapping[str, Instance]) -> None:
    """Add the nodes that no earlier tree has, so that a leaf has one name and a name one leaf."""
    named = {placed[node].path: path for node, path in paths.items() if node in placed}
    taken = {path[0] for path in paths.values()}

    @cache
    def real(place: Place) -> Place:
        path = tuple(switch for switch in place if not is_reserved(switch))
        return (f"{tree.name}:{path[0]}", *path[1:]) if path and path[0] in taken else path

    for node, place in tree.places.items():
        if node not in paths and not is_reserved(place[0]):
            paths[node] = (named.get(placed[node].path) if node in placed else None) or real(place)


def _block_names(topology: Topology, unit_of: Mapping[str, str]) -> dict[str, str]:
    """Name each node's domain or leaf after its block, or after all its blocks if it is split."""
    blocks = [block for block in topology.blocks if not is_reserved(block.name)]
    units = {block.name: set(filter(None, map(unit_of.get, block.nodes))) for block in blocks}
    blocks_of = defaultdict(list)
    for name, own in units.items():
        for unit in own:
            blocks_of[unit].append(name)
    names: dict[str, str] = {}
    for block in blocks:
        alike = {name for unit in units[block.name] for name in blocks_of[unit]}
        names |= dict.fromkeys(block.nodes, compress(alike) if len(alike) > 1 else block.name)
    return names
