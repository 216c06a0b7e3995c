"""The node labels that hold a node's place, and the parameters that rename them."""

from typing import Self

from pydantic import Field, model_validator

from fabricmap.plugin import MAX_TIERS, Instance
from fabricmap.plugin.kubernetes import HOSTNAME_LABEL, LabelKey, Labels, PlaceParams, label_value

TIER_PREFIX = "fabric.topograph.run/tier-"
TIER_KEYS = tuple(f"{TIER_PREFIX}{tier}" for tier in range(MAX_TIERS))
DOMAIN_KEY = "accelerator.topograph.run/domain"
SUBDOMAIN_KEY = "accelerator.topograph.run/sub-domain"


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
        """Return the labels that fabricmap should give a node that has the labels `present`."""
        labels = dict(zip(self.tier_keys, map(label_value, instance.path), strict=False))
        if instance.domain and not self.own_domain(present):
            labels[self.domain_key] = label_value(instance.domain)
            if instance.subdomain:
                labels[SUBDOMAIN_KEY] = label_value(instance.subdomain)
        return labels
