"""Compares two sets of topologies by meaning. Comments, spelling and line order do not count."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Literal

from fabricmap.engines.slurm.topology import CONF_NAME, Topologies, Topology
from fabricmap.plugin import Change, Grouping

Members = Callable[[str], Collection[str]]  # the running nodes that a topology is for


def differences(
    old: Topologies, new: Topologies, nodes: Collection[str] | None = None, *, order: bool = True
) -> list[Change]:
    """List the changes that concern `nodes`, by default all nodes.

    Without `order`, a different order of blocks is not a change.
    """
    changes = []
    for name in sorted(old.keys() | new.keys()):
        before, after = old.get(name, Topology(name)), new.get(name, Topology(name))
        if (was := _summary(old.get(name))) != (now := _summary(new.get(name))):
            changes.append(_change("topology", name, was, now))
        concerned = before.places.keys() | after.places.keys() if nodes is None else nodes
        moves = list(node_changes(before, after, concerned))
        if order and not moves and not same_order(before, after, concerned):
            changes.append(Change("change", "topology", name, "blocks", "blocks in fabric order"))
        changes += moves
    return changes


def node_changes(before: Topology, after: Topology, nodes: Collection[str]) -> Iterator[Change]:
    prefix = "" if after.name == CONF_NAME else f"{after.name}: "
    if before.places == after.places:
        return
    moved = (node for node in nodes if before.places.get(node) != after.places.get(node))
    for node in sorted(moved):
        was, now = (" < ".join(topology.places.get(node, ())) for topology in (before, after))
        yield _change("node", node, was and prefix + was, now and prefix + now)


def same_order(before: Topology, after: Topology, nodes: Collection[str]) -> bool:
    # An old Slurm shows no sizes, and a site's file may leave them to Slurm.
    old, new = before.sizes or after.sizes, after.sizes or before.sizes
    return before.aggregates(old, nodes) == after.aggregates(new, nodes)


def groupings(
    old: Topologies, new: Topologies, plugins: Mapping[str, str], members: Members
) -> dict[str, Grouping]:
    """Return each member's leaf or block, before and after, for the guard.

    A topology whose plugin changes is left out, since somebody chose that change.
    """
    found = {}
    for name, before in old.items():
        if before.plugin == plugins.get(name):
            was, now = (
                {
                    node: version.places[node][0] if version.has_place(node) else ""
                    for node in members(name)
                }
                for version in (before, new[name])
            )
            placed = {node: group for node, group in was.items() if group}
            found["" if name == CONF_NAME else name] = Grouping(placed, now, not any(now.values()))
    return found


def _summary(topology: Topology | None) -> str:
    if topology is None:
        return ""
    sizes = f" of {','.join(map(str, topology.sizes))}" if topology.sizes else ""
    return f"{topology.plugin}{sizes}{', the default' if topology.default else ''}"


def _change(kind: str, name: str, before: str, after: str) -> Change:
    action: Literal["add", "change", "remove"] = "change" if before else "add"
    return Change(action if after else "remove", kind, name, before, after)
