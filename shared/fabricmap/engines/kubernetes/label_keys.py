"""The node labels that hold a node's place, and the parameters that rename them."""

from typing import Self

from pydantic import Field, model_validator

from fabricmap.plugin import MAX_TIERS, Instance, real_switches
from fabricmap.plugin.kubernetes import HOSTNAME_LABEL, LabelKey, Labels, PlaceParams, label_value

TIER_PREFIX = "fabric.topograph.run/tier-"
TIER_KEYS = tuple(f"{TIER_PREFIX}{tier}" for tier in range(MAX_TIERS))
DOMAIN_KEY = "accelerator.topograph.run/domain"
SUBDOMAIN_KEY = "accelerator.topograph.run/sub-domain"
# Unlike the tiers, these three mean the same on every cluster and instance type. Widest first.
LEVEL_KEYS = SPINE_LEVEL, LEAF_LEVEL, DOMAIN_LEVEL = (
    "fabricmap/spine",
    "fabricmap/leaf",
    "fabricmap/domain",
)


def lone_domain(node: str) -> str:
    """Name the accelerator domain of a node whose GPUs are linked to no other node's."""
    return label_value(f"node-{node}")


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
        seen = {HOSTNAME_LABEL, *LEVEL_KEYS}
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

    def levels_for(self, node: str, instance: Instance, present: Labels) -> dict[str, str]:
        """Return a node's values of `LEVEL_KEYS`. A leaf with no switch above is its own spine."""
        domain = self.own_domain(present) or label_value(instance.domain) or lone_domain(node)
        if not (switches := real_switches(instance.path)[:2]):
            return {DOMAIN_LEVEL: domain}
        leaf, spine = label_value(switches[0]), label_value(switches[-1])
        return {SPINE_LEVEL: spine, LEAF_LEVEL: leaf, DOMAIN_LEVEL: domain}

    def labels_for(self, instance: Instance, present: Labels) -> dict[str, str]:
        """Return the labels that fabricmap should give a node that has the labels `present`."""
        labels = dict(zip(self.tier_keys, map(label_value, instance.path), strict=False))
        if instance.domain and not self.own_domain(present):
            labels[self.domain_key] = label_value(instance.domain)
            if instance.subdomain:
                labels[SUBDOMAIN_KEY] = label_value(instance.subdomain)
        return labels
