"""Finds which of a scheduler's nodes have a fault. A fault names hosts as its source does."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from fabricmap.graph.job_line import nodes_by_host
from fabricmap.graph.join import Node, join
from fabricmap.records.store import Corrupt
from fabricmap.reports.archive import Archive, Map, NotFound


def node_names(found: Map, others: Iterable[str]) -> dict[str, str]:
    """Return the scheduler's node for each host: those of the map, and `others` that it lists.

    A node can lose its place through the very fault, as one that leaves its NVLink domain does.
    """
    unplaced = [Node(name) for name in others if name not in found.places]
    matched = join(found.graph, unplaced).matched
    return {node.name: node.name for node in unplaced} | nodes_by_host(matched | found.places)


def nodes_to_avoid(
    archive: Archive, hosts: Collection[str], sources: Collection[str], target: str | None
) -> set[str]:
    """Return the hosts that are a scheduler's nodes, by its names, since it refuses any other.

    The scheduler is the `target`'s. By default it is each Slurm that the sources feed, or else
    each Kubernetes cluster. With no scheduler's map to go by, all hosts are returned as they are.
    """
    if target:
        archive.targets([target])  # refuses an unknown one
        return _among_nodes_of(archive, target, hosts)
    config = archive.config
    for workloads in ("job", "pods"):
        answers = []
        for name, spec in config.targets.items():
            is_fed = not set(sources).isdisjoint(config.with_inputs([spec.source]))
            if is_fed and spec.engine_class.workloads == workloads:
                with suppress(NotFound, Corrupt):
                    answers.append(_among_nodes_of(archive, name, hosts))
        if answers:
            return set().union(*answers)
    return set(hosts)


def _among_nodes_of(archive: Archive, target: str, hosts: Iterable[str]) -> set[str]:
    found = archive.map_at(target, archive.now)
    node_of = node_names(found, archive.records.state(target).unplaced)
    return {node_of[host] for host in hosts if host in node_of}
