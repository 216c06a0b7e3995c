"""Changes how many tiers the paths of a graph have."""

from collections.abc import Callable
from dataclasses import replace

from fabricmap.graph.model import Finding, Graph

Path = tuple[str, ...]


def trim_top(graph: Graph, tiers: int) -> Graph:
    """Drop the top `tiers` switches from every path, but never a node's own leaf."""
    return _with_paths(graph, lambda path: path[:-tiers] or path[:1])


def pad_bottom(graph: Graph, depth: int) -> Graph:
    """Pad each path to `depth` with made-up units below its leaf, so that tiers line up."""
    names = dict(graph.switch_names)

    def unit(leaf: str, tier: int) -> str:
        suffix = f"-pad{tier}"
        while leaf + suffix in graph.parents:  # a real switch has that id
            suffix += "x"
        if leaf in names:
            names[leaf + suffix] = names[leaf] + suffix
        return leaf + suffix

    def padded(path: Path) -> Path:
        return path and (*(unit(path[0], tier) for tier in range(depth - len(path))), *path)

    result = replace(_with_paths(graph, padded), switch_names=names)
    deeper = [instance for instance in graph.instances if len(instance.path) > depth]
    if not deeper:
        return result
    deepest = max(len(instance.path) for instance in deeper)
    problem = f"the source has `depth: {depth}`, but these nodes have more switch tiers"
    advice = (
        "A job that asks for a tier by its number gets a different level of the fabric on them "
        f"than on other nodes. Set `depth: {deepest}` to line the tiers up"
    )
    finding = Finding.about("too-deep", problem, map(graph.node_name, deeper), advice)
    return replace(result, findings=(*graph.findings, finding))


def real_switches(path: Path) -> Path:
    """Return a path without the units that `pad_bottom` put below its leaf."""
    if not path or "-pad0" not in path[0]:
        return path
    leaf = path[0].rstrip("x").removesuffix("-pad0")
    return path[path.index(leaf) :] if leaf in path else path


def _with_paths(graph: Graph, change: Callable[[Path], Path]) -> Graph:
    paths = {path: change(path) for path in {instance.path for instance in graph.instances}}
    instances = tuple(instance._replace(path=paths[instance.path]) for instance in graph.instances)
    return replace(graph, instances=instances)
