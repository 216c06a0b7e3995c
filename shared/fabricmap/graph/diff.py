"""What was added, removed and moved between two graphs."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from fabricmap.graph.hostlist import abbreviate, natural_key
from fabricmap.graph.model import Graph, Instance


def describe_place(switches: list[str], domain: str | None, subdomain: str | None) -> str:
    """Describe a place in words, such as `leaf1 < spine1, domain nvl1`."""
    parts = (
        " < ".join(switches),
        domain and f"domain {domain}",
        subdomain and f"sub-domain {subdomain}",
    )
    return ", ".join(filter(None, parts))


def differing_parts(before: str, after: str) -> tuple[str, str]:
    """Shorten two described places by dropping the upper switches and domains that they share."""
    old, new = before.split(", "), after.split(", ")
    if not (before and after) or before == after:
        return before, after
    shared = set(old) & set(new)
    old, new = ([part for part in path if part not in shared] for path in (old, new))
    if not (old and new):
        return before, after
    was, now = old[0].split(" < "), new[0].split(" < ")
    while len(was) > 1 and len(now) > 1 and was[-1] == now[-1]:
        del was[-1], now[-1]
    return ", ".join([" < ".join(was), *old[1:]]), ", ".join([" < ".join(now), *new[1:]])


class Difference(NamedTuple):
    kind: Literal["added", "removed", "moved", "replaced"]
    node: str
    before: Instance | None
    after: Instance | None


def place_of(instance: Instance, switch_names: Mapping[str, str]) -> str:
    switches = [switch_names.get(switch, switch) for switch in instance.path]
    return describe_place(switches, instance.domain, instance.subdomain) or "no place"


def diff(before: Graph, after: Graph, node_names: Mapping[str, str]) -> list[Difference]:
    """List the nodes that were added, removed, moved or replaced between two graphs.

    `node_names` gives the scheduler's name for each instance id that it knew.

    A new instance replaces an earlier one of the same name, even one that is still in its grace
    period. The end of that grace period is then not reported as a second change.
    """

    def name(graph: Graph, instance: Instance) -> str:
        return node_names.get(instance.id) or graph.node_name(instance)

    newcomers = [instance for instance in after.instances if instance.id not in before.by_id]
    earlier = {name(before, instance): instance for instance in before.instances}
    differences, replaced = [], set()
    for new in newcomers:
        node = name(after, new)
        old = earlier.get(node)
        differences.append(Difference("replaced" if old else "added", node, old, new))
        replaced.add(old and old.id)
    staying = {
        name(before, instance) for instance in before.instances if instance.id in after.by_id
    }
    for old in before.instances:
        current = after.by_id.get(old.id)
        if current is None and old.id not in replaced and name(before, old) not in staying:
            differences.append(Difference("removed", name(before, old), old, None))
        elif current and _place(old) != _place(current):
            differences.append(Difference("moved", name(after, current), old, current))
    return sorted(
        differences, key=lambda difference: (difference.kind, natural_key(difference.node))
    )


def _place(instance: Instance) -> tuple[object, ...]:
    return instance.path, instance.domain, instance.subdomain


class Line(NamedTuple):
    kind: str
    text: str
    nodes: list[str]


def describe_differences(
    differences: Iterable[Difference], switch_names: Mapping[str, str]
) -> list[Line]:
    """Describe the differences in words, with one line for all nodes that changed alike."""
    alike: dict[tuple[str, str], list[str]] = {}
    for kind, node, before, after in differences:
        old, new = (
            place_of(instance, switch_names) if instance else "" for instance in (before, after)
        )
        if before and after and old == new and before.path != after.path:
            old, new = place_of(before, {}), place_of(after, {})  # same names, so show the ids
        old, new = differing_parts(old, new)
        if before and after:
            words = f"moved from {old} to {new}" if old != new else f"stayed at {new}"
            if kind == "replaced":
                words = f"replaced ({before.id} by {after.id}) and {words}"
        else:
            words = f"added at {new}" if after else f"removed from {old}"
        alike.setdefault((kind, words), []).append(node)
    return [
        Line(kind, f"{abbreviate(nodes, 100)} {words}", nodes)
        for (kind, words), nodes in alike.items()
    ]
