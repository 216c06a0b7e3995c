"""Which label holds which part of a node's place."""

from collections.abc import Mapping
from typing import Self

from pydantic import Field, model_validator

from fabricmap.backends.cluster.api import NODES
from fabricmap.backends.cluster.nodes import HOSTNAME_LABEL
from fabricmap.backends.cluster.selectors import LabelKey
from fabricmap.engines.kubernetes import ClusterEngineParams
from fabricmap.graph import Instance
from fabricmap.graph.names import label_value
from fabricmap.inputs.params import Needs
from fabricmap.limits import MAX_TIERS

TIER_PREFIX = "fabric.topograph.run/tier-"
TIER_KEYS = tuple(f"{TIER_PREFIX}{tier}" for tier in range(MAX_TIERS))
DOMAIN_KEY = "accelerator.topograph.run/domain"
SUBDOMAIN_KEY = "accelerator.topograph.run/sub-domain"

Labels = Mapping[str, str]


class PlaceParams(ClusterEngineParams):
    accelerator_domain_source_label: LabelKey | None = Field(
        None,
        description="A label that something else keeps, such as `nvidia.com/gpu.clique`. Where a "
        "node has it, it replaces the source's accelerator domain and sub-domain.",
    )

    def own_domain(self, labels: Labels) -> str:
        return labels.get(self.accelerator_domain_source_label or "", "")

    def needs(self) -> Needs:
        yield from super().needs()
        yield from NODES.needs("list")


class LabelParams(PlaceParams):
    fabric_labels: list[LabelKey] = Field(
        default_factory=list,
        max_length=MAX_TIERS,
        description="Keys for the switch tiers, leaf first, in place of "
        "`fabric.topograph.run/tier-N`. Tiers past the end of the list get no label.",
    )
    accelerator_label: LabelKey | None = Field(
        None, description="Key for the domain, in place of `accelerator.topograph.run/domain`."
    )

    @model_validator(mode="after")
    def _keys_are_distinct(self) -> Self:
        if self.accelerator_label and self.accelerator_domain_source_label:
            raise ValueError("give acceleratorLabel or acceleratorDomainSourceLabel, not both")
        seen = {HOSTNAME_LABEL}
        source = filter(None, [self.accelerator_domain_source_label])
        for key in (*self.tier_keys, self.domain_key, SUBDOMAIN_KEY, *source):
            if key in seen:
                raise ValueError(f"label {key} would have two meanings; choose another key")
            seen.add(key)
        return self

    @property
    def tier_keys(self) -> tuple[str, ...]:
        return tuple(self.fabric_labels) or TIER_KEYS

    @property
    def domain_key(self) -> str:
        return self.accelerator_label or DOMAIN_KEY

    def labels_for(self, instance: Instance, present: Labels) -> dict[str, str]:
        """Those that a node with the labels `present` should have from us."""
        labels = dict(zip(self.tier_keys, map(label_value, instance.path), strict=False))
        if instance.domain and not self.own_domain(present):
            labels[self.domain_key] = label_value(instance.domain)
            if instance.subdomain:
                labels[SUBDOMAIN_KEY] = label_value(instance.subdomain)
        return labels
