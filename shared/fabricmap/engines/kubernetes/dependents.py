"""Finds the Kueue, KAI and Grove objects in use that would break if some node labels went."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from fabricmap.engines.kubernetes.grove import GroveEngine, GroveParams
from fabricmap.engines.kubernetes.kai import KaiEngine, KaiParams
from fabricmap.engines.kubernetes.kueue import KueueEngine, KueueParams
from fabricmap.engines.kubernetes.levels import LevelsEngine, LevelsParams, find_users, some_of
from fabricmap.plugin import Needs
from fabricmap.plugin.kubernetes import Cluster, Forbidden, is_object_name

_KINDS: dict[type[LevelsEngine[Any]], type[LevelsParams]] = {
    KueueEngine: KueueParams,
    KaiEngine: KaiParams,
    GroveEngine: GroveParams,
}


class Dependents(NamedTuple):
    """The scheduler objects that depend on some label keys, and so prevent their removal.

    Attributes:
        keys: The keys that were asked about.
        objects: Each object in use, in words, with those of the keys that are its levels.
        refusal: Why the cluster did not let fabricmap look for such objects, or "".
    """

    keys: Collection[str] = ()
    objects: Mapping[str, list[str]] = {}
    refusal: str = ""

    def keys_to_keep(self, *, forced: bool) -> set[str]:
        """Return the keys that must stay. `--force` frees only keys that could not be checked."""
        if self.refusal and not forced:
            return set(self.keys)
        return {key for keys in self.objects.values() for key in keys}

    def why_unchecked(self, *, forced: bool) -> str:
        if forced or not self.refusal:
            return ""
        return (
            f"the labels {', '.join(sorted(self.keys))} stay, because fabricmap cannot tell "
            f"whether a scheduler's topology uses them: {self.refusal}. Jobs are not affected. "
            "Upgrade the chart or apply the module, which grant this permission. `--force` would "
            "remove the labels, and a topology that uses them could then place no job"
        )


def find_dependents(cluster: Cluster, keys: Collection[str]) -> Dependents:
    """Find the topology objects in use, whoever wrote them, that have one of `keys` as a level."""
    objects, refusal = {}, ""
    for engine, params in _KINDS.items() if keys else ():
        versions = (params.resource.version, *engine.older_versions)
        candidates = (params.resource._replace(version=version) for version in versions)
        if not (resource := next(filter(cluster.serves, candidates), None)):
            continue
        try:
            users = find_users(cluster, params.referrers, resource)
            for name in sorted(filter(is_object_name, users)):
                levels = engine.keys_of(cluster.get(resource, name))
                if needed := [key for key in levels if key in keys]:
                    objects[f"{resource.kind} {name} (used by {some_of(users[name])})"] = needed
        except Forbidden as error:
            refusal = refusal or str(error)
    return Dependents(keys, objects, refusal)


def needs_to_find_dependents() -> Needs:
    for params in _KINDS.values():
        yield from params.reading_needs()
