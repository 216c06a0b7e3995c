"""Makes whole paths of listed ones, in which "" stands for a tier that the source left out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise

from fabricmap.errors import BadInput
from fabricmap.graph import Finding, Instance
from fabricmap.limits import MAX_TIERS

Path = tuple[str, ...]

_INFERRED = "the source leaves out a tier, so it is taken from other nodes on the same switch, for"
_ALONE = "the source leaves out a tier, so a unit of their own stands in for it, for"
_ROOTLESS = "the source leaves out the top tier, so these nodes are in a tree of their own"


def without_echoes(path: Iterable[str]) -> Path:
    """Leaves out a tier that only repeats the one below."""
    kept: list[str] = []
    below = ""
    for switch in path:
        if not switch or switch != below:
            kept.append(switch)
            below = switch or below
    if len(kept) > MAX_TIERS:
        raise BadInput(f"{len(kept)} tiers are over the limit of {MAX_TIERS}")
    return tuple(kept) if below else ()


def complete_paths(instances: list[Instance]) -> tuple[list[Instance], list[Finding]]:
    """Each tier keeps its number.

    A gap takes the switch that other instances name there, or else a unit of its own. A tier
    that no instance has is no gap: the tree is that much shallower.
    """
    listed = {instance.path for instance in instances} - {()}
    tiers = sorted({tier for path in listed for tier, switch in enumerate(path) if switch})
    dense = {path: _up_to_its_top(path, tiers) for path in listed}
    told = {switch for path in listed for switch in path}

    def with_leaf(instance: Instance) -> Path:
        path = dense.get(instance.path, ())
        return (_own_unit(instance.id, 0), *path[1:]) if path and not path[0] else path

    starts = [with_leaf(instance) for instance in instances]
    whole = _with_tops(_without_gaps(set(starts) - {()}, len(tiers)))
    completed = []
    nodes_with = defaultdict(list)
    for instance, start in zip(instances, starts, strict=True):
        path = whole.get(start, ())
        completed.append(instance if path == instance.path else instance._replace(path=path))
        name = instance.names[0] if instance.names else instance.id
        if path != dense.get(instance.path, ()):
            nodes_with[_INFERRED if told.issuperset(path) else _ALONE].append(name)
        elif path and not instance.path[-1] and tiers[len(path) - 1] < tiers[-1]:
            nodes_with[_ROOTLESS].append(name)
    return completed, [Finding.about("missing-tier", *each) for each in nodes_with.items()]


def _up_to_its_top(path: Path, tiers: list[int]) -> Path:
    top = max(tier for tier, switch in enumerate(path) if switch)
    return tuple(path[tier] for tier in tiers if tier <= top)


def _without_gaps(paths: set[Path], depth: int) -> dict[Path, Path]:
    filled = {path: path for path in paths}
    for tier in range(1, depth):
        if gapped := [key for key, path in filled.items() if path[tier : tier + 1] == ("",)]:
            parents = _parents(filled.values())
            for key in gapped:
                path = filled[key]
                switch = parents.get(path[tier - 1]) or _own_unit(path[tier - 1], tier)
                filled[key] = (*path[:tier], switch, *path[tier + 1 :])
    return filled


def _with_tops(paths: Mapping[Path, Path]) -> dict[Path, Path]:
    parents, whole = _parents(paths.values()), {}
    for key, path in paths.items():
        # `Graph.of` refuses a circle, or too many tiers; here they only must not run on.
        while (above := parents.get(path[-1])) and above not in path and len(path) <= MAX_TIERS:
            path += (above,)
        whole[key] = path
    return whole


def _parents(paths: Iterable[Path]) -> dict[str, str]:
    """Sorted, so that a source which contradicts itself always gets the same message."""
    return dict(sorted({pair for path in paths for pair in pairwise(path) if all(pair)}))


def _own_unit(below: str, tier: int) -> str:
    """Named after the instance or switch below it, so that no other change renames it."""
    return f"{below.removesuffix(f'-tier{tier - 1}')}-tier{tier}"
