"""Redraws the picture of a source's graph with one scheduler's names and places."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

from fabricmap.graph import Graph
from fabricmap.graph.join import Node, join
from fabricmap.graph.model import graft
from fabricmap.graph.tiers import real_switches
from fabricmap.publishing.status import target_names
from fabricmap.records.store import Corrupt
from fabricmap.reports.archive import Archive, Map, NotFound, parse_moment
from fabricmap.reports.picture import Picture, stored_picture


def only_target(archive: Archive, source: str, *, with_own_names: bool = False) -> str | None:
    """Return a source's one target, or its one target whose scheduler names the switches."""
    targets = target_names(archive.config, archive.records)
    fed = [target for target in targets if archive.source_of(target) == source]
    if with_own_names or len(fed) > 1:
        fed = [target for target in fed if _has_own_names(archive, target)]
    return fed[0] if len(fed) == 1 else None


def _has_own_names(archive: Archive, target: str) -> bool:
    kept = archive.kept_maps(target)
    publication = archive.readable(kept[-1].record) if kept and kept[-1].record else None
    return publication is not None and publication.places is not None


def naming_map(archive: Archive, source: str) -> Map | None:
    """Return the map whose names a picture of the source takes, if only one scheduler has any."""
    with suppress(NotFound, Corrupt):
        if target := only_target(archive, source, with_own_names=True):
            return archive.map_at(target, archive.now)
    return None


def picture_of_map(archive: Archive, found: Map) -> Picture:
    """Return the picture of the stored graph that a target's map was made from."""
    assert found.publication and found.publication.version
    source = found.publication.source
    return stored_picture(archive, source, archive.records.head(source), found.publication.version)


def served_picture(
    archive: Archive, source: str | None, target: str | None, at: str | None, *, has_nodes: bool
) -> Picture:
    """Draw the source's graph, or for nodes or a target, the map that `explain` would use."""
    if target:
        archive.targets([target])  # refuses an unknown one
        found = archive.map_at(target, parse_moment(at, archive.now) if at else archive.now)
        return as_scheduled(picture_of_map(archive, found), found)
    source, head = archive.source(source)
    if has_nodes and not at and (target := only_target(archive, source)):
        with suppress(NotFound):  # A target without a map leaves only the source's graph.
            found = archive.map_at(target, archive.now)
            return as_scheduled(picture_of_map(archive, found), found)
    picture = stored_picture(archive, source, head, archive.version(head, at))
    return as_scheduled(picture, naming_map(archive, source))


def as_scheduled(picture: Picture, found: Map | None) -> Picture:
    """Give a picture the map's names and, if both are of one graph, the map's places too."""
    if found is None:
        return picture
    graph, node_names = picture.graph, {place.id: node for node, place in found.places.items()}
    picture = replace(picture, node_names={**picture.node_names, **node_names})
    picture = _with_names_of_unplaced_nodes(picture, found.target)
    if picture.eligible is None:
        picture = replace(picture, eligible=frozenset(found.places))
    if not (found.publication and found.has_own_names):
        return picture
    renamed = _scheduler_names(found)
    names = {**graph.readable, **renamed}
    picture = replace(
        picture, caption=f"{picture.caption}, with the names that target {found.target} uses"
    )
    if graph.instances != found.graph.instances:
        return replace(picture, graph=replace(graph, legend=replace(graph.legend, names=names)))
    drawn_as = {switch: names.get(switch, switch) for switch in graph.parents}
    return replace(
        picture,
        graph=_with_places(graph, found, drawn_as),
        earlier_names={**picture.earlier_names, **names},
        drawn_as={graph.readable.get(id_, id_): name for id_, name in drawn_as.items()} | drawn_as,
        kept=frozenset(found.places.keys() - found.publication.nodes.keys()),
    )


def _with_names_of_unplaced_nodes(picture: Picture, target: str) -> Picture:
    """Name the instances without a place as `status` does. A map has only the placed nodes."""
    unnamed = tuple(i for i in picture.graph.instances if i.id not in picture.node_names)
    if not unnamed:
        return picture
    unplaced = {
        n for status in picture.statuses() if status.target == target for n in status.unplaced
    }
    nodes = [Node(name) for name in sorted(unplaced.difference(picture.node_names.values()))]
    names = {instance.id: node for node, instance in join(Graph(unnamed), nodes).matched.items()}
    return replace(picture, node_names={**picture.node_names, **names})


def _scheduler_names(found: Map) -> dict[str, str]:
    """Name each switch of the source as the scheduler names it for most of its nodes."""
    known = found.graph.by_id
    pairs = Counter((known[p.id].path, p.path) for p in found.places.values() if p.id in known)
    names: dict[str, str] = {}
    for (padded, own), _ in pairs.most_common():
        path = real_switches(padded)
        # If the depths differ, only the leaves are known to correspond.
        for switch, name in zip(path if len(path) == len(own) else path[:1], own, strict=False):
            names.setdefault(switch, name)
    return names


def _with_places(graph: Graph, found: Map, drawn_as: dict[str, str]) -> Graph:
    """Put the scheduler's nodes where it has them, and other instances beside their neighbours."""
    parents: dict[str, str | None] = {}
    own = {path: graft(path, parents) for path in sorted({p.path for p in found.places.values()})}
    others = {
        path: graft(tuple(dict.fromkeys(map(drawn_as.__getitem__, real_switches(path)))), parents)
        for path in sorted({instance.path for instance in graph.instances})
    }
    instances = {i.id: i._replace(path=others[i.path]) for i in graph.instances}
    instances |= {p.id: p._replace(path=own[p.path]) for p in found.places.values()}
    legend = replace(graph.legend, names={})
    return replace(graph, instances=tuple(instances.values()), switch_names={}, legend=legend)
