"""Finds the topology objects in use that are built on given node labels."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from fabricmap.backends.cluster.api import Cluster, Forbidden, NotServed
from fabricmap.engines.grove import GroveEngine, GroveParams
from fabricmap.engines.kai import KaiEngine, KaiParams
from fabricmap.engines.kueue import KueueEngine, KueueParams
from fabricmap.engines.levels.engine import LevelsEngine
from fabricmap.engines.levels.params import LevelsParams
from fabricmap.engines.levels.removal import find_users, some_of
from fabricmap.graph.names import is_object_name

_KINDS: dict[type[LevelsEngine[Any]], type[LevelsParams]] = {
    KueueEngine: KueueParams,
    KaiEngine: KaiParams,
    GroveEngine: GroveParams,
}


def find_dependents(cluster: Cluster, keys: Collection[str]) -> Iterator[str]:
    """Ours or not. It reads with the permissions of that kind's own engine, where they exist."""
    for engine, params in _KINDS.items():
        for version in (params.resource.version, *engine.older_versions):
            resource = params.resource._replace(version=version)
            with suppress(NotServed, Forbidden):
                users = find_users(cluster, params.referrers, resource)
                for name in sorted(filter(is_object_name, users)):
                    if any(key in keys for key in engine.keys_of(cluster.get(resource, name))):
                        yield f"{resource.kind} {name} (used by {some_of(users[name])})"
