"""Finds the Kueue, KAI and Grove objects in use that would break if some node labels went."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from fabricmap.engines.kubernetes.grove import GroveEngine, GroveParams
from fabricmap.engines.kubernetes.kai import KaiEngine, KaiParams
from fabricmap.engines.kubernetes.kueue import KueueEngine, KueueParams
from fabricmap.engines.kubernetes.levels import LevelsEngine, LevelsParams, find_users, some_of
from fabricmap.plugin.kubernetes import Cluster, Forbidden, NotServed, is_object_name

_KINDS: dict[type[LevelsEngine[Any]], type[LevelsParams]] = {
    KueueEngine: KueueParams,
    KaiEngine: KaiParams,
    GroveEngine: GroveParams,
}


def find_dependents(cluster: Cluster, keys: Collection[str]) -> dict[str, list[str]]:
    """Each such object, ours or not, in words, with those of `keys` that are its levels.

    It reads with the permissions of that kind's own engine, where they exist.
    """
    found: dict[str, list[str]] = {}
    for engine, params in _KINDS.items() if keys else ():
        for version in (params.resource.version, *engine.older_versions):
            resource = params.resource._replace(version=version)
            with suppress(NotServed, Forbidden):
                users = find_users(cluster, params.referrers, resource)
                for name in sorted(filter(is_object_name, users)):
                    levels = engine.keys_of(cluster.get(resource, name))
                    if needed := [key for key in levels if key in keys]:
                        found[f"{resource.kind} {name} (used by {some_of(users[name])})"] = needed
    return found
