"""Finds what slurmctld refuses to load. Such a file stops it from starting, so none is written."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator

from fabricmap.engines.slurm.topology import Topologies, Topology, Version, doubles
from fabricmap.plugin.hosts import abbreviate

# The first release with topology.yaml, empty switches, and empty or undersized blocks.
RELAXED: Version = (25, 5)
# The first with `BlockSizes=`. To an earlier one that line is fatal.
SIZED: Version = (24, 5)


def flaw(
    topologies: Topologies, version: Version, nodes: Container[str], *, site_wrote: bool = False
) -> str:
    """Return the first reason why a Slurm of this version and nodes must not get the file, or
    ""."""
    if not topologies:
        return "it defines no topology"
    for topology in topologies.values():
        for problem in _always(topology, site_wrote):
            return problem
        if topology.sizes and version < SIZED:
            return (
                f"Slurm {version[0]}.{version[1]:02} cannot start with `BlockSizes=`, which came "
                "in 24.05; set `plugin: topology/tree`, or upgrade Slurm"
            )
        for problem in _before_relaxed(topology, nodes) if version < RELAXED else ():
            return (
                f"{problem}, which Slurm loads only from 25.05 on; choose blockSizes that every "
                "domain fills, use topology/tree, or upgrade"
            )
    return ""


def _always(topology: Topology, site_wrote: bool) -> Iterator[str]:
    names = [switch.name for switch in topology.switches] + [b.name for b in topology.blocks]
    children = [child for switch in topology.switches for child in switch.children]
    lists = [switch.nodes for switch in topology.switches] + [b.nodes for b in topology.blocks]
    if topology.switches and topology.blocks:
        yield "it has both switches and blocks"
    if twice := _repeated(names):
        yield f"names are defined twice: {twice}"
    # Slurm loads a node in two places, and a site may intend that. In a file that fabricmap
    # generated, it would be a mistake.
    meant = site_wrote or topology.adopted
    if not meant and (twice := _repeated(node for nodes in lists for node in nodes)):
        yield f"nodes have two places: {twice}"
    if undefined := set(children).difference(names):
        yield f"child switches are not defined: {abbreviate(undefined)}"
    if mixed := [switch.name for switch in topology.switches if switch.children and switch.nodes]:
        yield f"switches have both nodes and switches: {abbreviate(mixed)}"
    if circular := _unresolved(topology):
        yield f"switches are their own ancestors: {abbreviate(circular)}"
    if min(topology.sizes, default=1) < 1 or not all(
        map(doubles, topology.sizes, topology.sizes[1:])
    ):
        yield f"block sizes {list(topology.sizes)} do not double"
    elif (
        topology.sizes and max(topology.sizes[0], topology.sizes[-1] // topology.sizes[0]) >= 2**16
    ):
        yield "the first block size, and the last divided by it, must be below 65536"


def _before_relaxed(topology: Topology, nodes: Container[str]) -> Iterator[str]:
    for switch in topology.switches:
        if not (switch.children or switch.nodes):
            yield f"switch {switch.name} is empty"
    for block in topology.blocks if topology.sizes else ():
        count = sum(node in nodes for node in block.nodes)
        if count < topology.sizes[0]:
            what = block.label or ("padding" if not block.nodes else abbreviate(block.nodes))
            yield f"block {block.name} ({what}) has {count} of {topology.sizes[0]} nodes"


def _repeated(names: Iterable[str]) -> str:
    return abbreviate(name for name, count in Counter(names).items() if count > 1)


def _unresolved(topology: Topology) -> set[str]:
    """Return the switches that remain when those with no remaining child are taken away."""
    defined = {switch.name for switch in topology.switches}
    waiting = {switch.name: defined.intersection(switch.children) for switch in topology.switches}
    parents = defaultdict(list)
    for name, children in waiting.items():
        for child in children:
            parents[child].append(name)
    done = [name for name, children in waiting.items() if not children]
    for name in done:  # The list grows meanwhile.
        del waiting[name]
        for parent in parents[name]:
            waiting[parent].remove(name)
            if not waiting[parent]:
                done.append(parent)
    return set(waiting)
