"""Keeps the names of folded groups, so that swapping a switch renames nothing."""

from collections import Counter
from dataclasses import replace
from itertools import count

from fabricmap.graph.model import Graph


def keep_switch_ids(graph: Graph, previous: Graph) -> Graph:
    """Give each group the id and name of the previous group with which it shares most hosts."""
    kept = _matches(graph, previous)
    names = {
        old: previous.switch_names[old] for old in kept.values() & previous.switch_names.keys()
    }
    taken_names = set(names.values())
    reserved = set(kept.values())
    taken = reserved | graph.parents.keys()
    ids = dict(kept)
    for switch in sorted(graph.parents.keys() - kept.keys()):
        ids[switch] = switch
        # The switch has moved to another group, and its old group keeps the id.
        if switch in reserved:
            ids[switch] = next(free for n in count(2) if (free := f"{switch}-{n}") not in taken)
            taken.add(ids[switch])
        name = graph.switch_names.get(switch)
        if name and name not in taken_names:
            names[ids[switch]] = name
    old_paths = {instance.path for instance in graph.instances}
    paths = {path: tuple(map(ids.__getitem__, path)) for path in old_paths}
    instances = tuple(instance._replace(path=paths[instance.path]) for instance in graph.instances)
    legend = replace(graph.legend, names=_readable_names(graph, previous, ids))
    return replace(graph, instances=instances, switch_names=names, legend=legend)


def _readable_names(graph: Graph, previous: Graph, ids: dict[str, str]) -> dict[str, str]:
    """Return the groups' readable names, keeping a previous name that the new one only extends.

    Otherwise `su02` would become `su02-leaf1` while its other switches are off.
    """
    names = {ids[switch]: name for switch, name in graph.legend.names.items() if switch in ids}
    taken = set(names.values())
    for switch, old in previous.legend.names.items():
        if old not in taken and names.get(switch, "").startswith(f"{old}-"):
            names[switch] = old
    return names


def _matches(graph: Graph, previous: Graph) -> dict[str, str]:
    """Map each group to the previous group of its tier with which it shares most hosts.

    Only hosts that are in both graphs count, so a group that gains or loses hosts still matches.
    """
    moves = Counter(
        (instance.path, before.path)
        for instance in graph.instances
        if (before := previous.by_id.get(instance.id)) and before.path and instance.path
    )
    new_tiers, old_tiers = _tiers(graph), _tiers(previous)
    new_sizes, old_sizes = Counter[str](), Counter[str]()
    shared = Counter[tuple[str, str]]()
    for (new_path, old_path), hosts in moves.items():
        new_sizes.update(dict.fromkeys(new_path, hosts))
        old_sizes.update(dict.fromkeys(old_path, hosts))
        old_at = {old_tiers[switch]: switch for switch in old_path}
        for new in new_path:
            if new_tiers[new] in old_at:
                shared[new, old_at[new_tiers[new]]] += hosts
    return {
        new: old
        for (new, old), hosts in shared.items()
        if 2 * hosts > max(new_sizes[new], old_sizes[old])
    }


def _tiers(graph: Graph) -> dict[str, int]:
    tiers: dict[str, int] = {}
    for path in {instance.path for instance in graph.instances}:
        for tier, switch in enumerate(path):
            tiers[switch] = max(tier, tiers.get(switch, 0))
    return tiers
