"""The `grove` engine: a ClusterTopologyBinding for Grove."""

import re
from itertools import count
from typing import Self

from pydantic import Field, model_validator

from fabricmap.engines.kubernetes.label_keys import SUBDOMAIN_KEY
from fabricmap.engines.kubernetes.levels import (
    LevelsEngine,
    LevelsParams,
    LevelsState,
    Referrer,
    some_of,
)
from fabricmap.plugin import Params
from fabricmap.plugin.kubernetes import HOSTNAME_LABEL, Object, ObjectName, Resource

BINDINGS = Resource("grove.io", "v1alpha1", "clustertopologybindings", "ClusterTopologyBinding")
POD_CLIQUE_SETS = Resource("grove.io", "v1alpha1", "podcliquesets", "PodCliqueSet")

_LONGEST_KEY = 63
_TIER_DOMAINS = ("leaf", "spine", "core")


class SchedulerBinding(Params):
    scheduler_name: ObjectName = Field(description="The scheduler's name, such as `kai-scheduler`.")
    topology_reference: ObjectName = Field(description="Name of that scheduler's topology object.")


class GroveParams(LevelsParams):
    resource = BINDINGS
    referrers = (Referrer(POD_CLIQUE_SETS, "topologyName"),)

    # Grove creates a KAI Topology of this name, so it must differ from the `kai` engine's default.
    name: ObjectName = Field("fabricmap-grove", description="Name of the ClusterTopologyBinding.")
    scheduler_topology_bindings: list[SchedulerBinding] = Field(
        default_factory=list,
        description="Existing topology objects for Grove to use, such as a `kai` target's. By "
        "default Grove creates its own.",
    )

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        for key in self.levels or self.candidate_keys:
            if len(key) > _LONGEST_KEY and key not in self.omit_levels:
                raise ValueError(
                    f"the label key {key} is over Grove's limit of {_LONGEST_KEY} characters; "
                    "use a shorter one"
                )
        return self


class GroveEngine(LevelsEngine[GroveParams]):
    Params = GroveParams
    key_field = "key"

    def spec(self, keys: list[str], current: Object | None) -> Object:
        levels = super().spec(keys, current)["levels"]  # keeps the domain names that workloads use
        taken = {level.get("domain") for level in levels}
        for level in levels:
            if "domain" not in level:
                usual = self._domain_name(level["key"])
                names = (f"{usual}-{number}" if number > 1 else usual for number in count(1))
                level["domain"] = next(name for name in names if name not in taken)
                taken.add(level["domain"])
        bindings = [binding.model_dump() for binding in self.params.scheduler_topology_bindings]
        return {"levels": levels} | ({"schedulerTopologyBindings": bindings} if bindings else {})

    def why_frozen(self, state: LevelsState) -> str:
        if users := state.users.get(self.params.name):
            return (
                "Grove would delete and recreate the scheduler's topology while it is used by "
                + some_of(users)
            )
        return ""

    def _domain_name(self, key: str) -> str:
        if key in self.params.tier_keys:
            tier = self.params.tier_keys.index(key)
            return _TIER_DOMAINS[tier] if tier < len(_TIER_DOMAINS) else f"tier-{tier}"
        if key in (self.params.domain_key, self.params.accelerator_domain_source_label):
            return "nvlink"
        # Name any other label in `levels` after its last part: `topology.kubernetes.io/zone`
        # becomes the domain `zone`.
        words = re.sub(r"[^a-z0-9]+", "-", key.rpartition("/")[2].lower())
        own = words.lstrip("-0123456789")[:60] or "level"
        return {HOSTNAME_LABEL: "host", SUBDOMAIN_KEY: "nvlink-sub"}.get(key, own)
