"""Keeps the leaves of a tree at one depth, because slurmctld can crash on a tree that does not.

To choose between two leaves, Slurm climbs from both, one switch at a time, until it meets a switch
that has room for the job. If not even the root has room, as for `sbatch -N2-64` on a busy cluster,
it climbs past the root from the higher leaf, and dies of a segmentation fault. That was seen on
Slurm 24.11 and 26.05. So fabricmap lengthens each short branch with spacers, which are switches
that stand for no real one.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from fabricmap.engines.slurm.jobs import JobModel
from fabricmap.engines.slurm.names import derived_name, is_safe
from fabricmap.engines.slurm.topology import SPACER, Switch, Topology, is_reserved, is_spacer

Link = tuple[str, str]  # a switch, and one of its children


def with_spacers(
    tree: Topology,
    previous: Topology | None = None,
    partitions: Iterable[Set[str]] = (),
    loaded: Topology | None = None,
) -> Topology:
    """Return the tree with spacers in each short branch.

    The branches that were already short in the site's `previous` file are the site's to mend. They
    stay as they are, unless one of the `partitions` would then be uneven, and is not so both in
    that file and in the tree that Slurm has `loaded`.
    """
    if previous and (left_alone := _sites_short_links(previous)):
        cautious = _with_spacers(tree, left_alone)
        earlier = [JobModel(known) for known in (previous, loaded) if known and known.switches]
        uneven = filter(JobModel(cautious).uneven_leaves, partitions)
        if all(model.uneven_leaves(nodes) for nodes in uneven for model in earlier):
            return cautious
    return _with_spacers(tree, ())


def _with_spacers(tree: Topology, left_alone: Collection[Link]) -> Topology:
    tree = without_spacers(tree)
    levels, switches = _levels(tree.switches), []
    for switch in tree.switches:
        short = defaultdict(list)
        for child in switch.children:
            if levels[child] + 1 < levels[switch.name] and (switch.name, child) not in left_alone:
                short[levels[child] + 1].append(child)
        switches += _lengthened(switch, levels[switch.name], short) if short else [switch]
    return replace(tree, switches=switches) if len(switches) > len(tree.switches) else tree


def without_spacers(tree: Topology) -> Topology:
    """Return the tree with the children of each spacer below the real switch above it."""
    spacers = {s.name: s.children for s in tree.switches if s.children and is_spacer(s.name)}
    if not spacers:
        return tree

    def real(children: Sequence[str]) -> list[str]:
        names, passed = list(children), set()
        for name in names:  # The list grows meanwhile.
            if name in spacers and name not in passed:
                passed.add(name)
                names += spacers[name]
        return [name for name in names if name not in spacers]

    others = (switch for switch in tree.switches if switch.name not in spacers)
    return replace(tree, switches=[s._replace(children=real(s.children)) for s in others])


def _lengthened(switch: Switch, level: int, short: Mapping[int, Collection[str]]) -> list[Switch]:
    """Return a switch and a chain of spacers below it. `short` has the children of each spacer."""
    chain: list[Switch] = []
    for spacer_level in range(min(short), level):
        name = f"{SPACER}{spacer_level}-{switch.name}"
        name = name if is_safe(name) else f"{SPACER}{spacer_level}{derived_name('', name)}"
        below = [*short.get(spacer_level, ()), *(spacer.name for spacer in chain[:1])]
        chain.insert(0, Switch(name, below))
    moved = set[str]().union(*short.values())
    children = [child for child in switch.children if child not in moved]
    return [switch._replace(children=[*children, chain[0].name]), *chain]


def _sites_short_links(tree: Topology) -> set[Link]:
    """Return the links that skip a level in a file that is the site's own."""
    switches = tree.switches if tree.adopted else ()
    levels = _levels(switches)
    return {
        (switch.name, child)
        for switch in switches
        for child in switch.children
        if levels[child] + 1 < levels[switch.name]
        if not (is_reserved(switch.name) or is_reserved(child))
    }


def _levels(switches: Sequence[Switch]) -> dict[str, int]:
    """Return each switch's level as Slurm counts it, from 0 for a leaf.

    A tree with a cycle has no levels. It is refused later, with a message that names the cycle.
    """
    children = {switch.name: switch.children for switch in switches}
    levels = defaultdict[str, int](int)
    with suppress(CycleError):
        for name in TopologicalSorter(children).static_order():
            levels[name] = 1 + max(map(levels.__getitem__, children.get(name, ())), default=-1)
    return levels
