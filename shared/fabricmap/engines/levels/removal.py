"""Finds who uses a topology object, and deletes only one of ours that nobody does."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from fabricmap.backends.cluster.api import Cluster, NotServed, Resource, Write
from fabricmap.engines.base import Change
from fabricmap.engines.kubernetes import is_ours
from fabricmap.engines.labels.writes import WritePlan
from fabricmap.engines.levels.params import LevelsState, Referrer


def find_users(
    cluster: Cluster, referrers: Sequence[Referrer], served: Resource
) -> dict[str, list[str]]:
    """For each topology's name, the objects that name it."""
    users = defaultdict(list)
    for resource, field in referrers:
        if resource.group == served.group:
            resource = resource._replace(version=served.version)
        with suppress(NotServed):  # no CRD, so no such user
            for item in (item for page in cluster.pages(resource) for item in page):
                metadata = item["metadata"]
                path = "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
                for name in set(_texts_at(field, item.get("spec"))):
                    users[name].append(f"{resource.kind} {path}")
    return dict(users)


def some_of(users: Sequence[str]) -> str:
    return ", ".join(users[:5]) + (f" and {len(users) - 5} more" if users[5:] else "")


def plan_removal(resource: Resource, state: LevelsState, keep: str = "") -> WritePlan:
    """Its `hold` names the objects that must stay."""
    names, writes, changes, in_use = [], [], [], []
    for name, item in sorted(state.objects.items()):
        if name == keep or not is_ours(item) or item["metadata"].get("deletionTimestamp"):
            continue
        names.append(name)
        if users := state.users.get(name):
            in_use.append(f"{resource.kind} {name} stays while it is used by {some_of(users)}")
        else:
            writes.append(Write("delete", resource, name, uid=item["metadata"]["uid"]))
            changes.append(Change("remove", resource.kind, name))
    hold = "; ".join([*in_use, "delete those, or move them to another topology"]) if in_use else ""
    return WritePlan(changes=tuple(changes), owned={"names": names}, hold=hold, stages=(writes,))


def _texts_at(field: str, value: object) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(value.get(field), str):
            yield value[field]
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _texts_at(field, inner)
