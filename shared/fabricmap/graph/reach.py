"""Measures how much of a known fabric a scan has reached, to detect partial scans."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property


@dataclass(frozen=True)
class KnownFabric:
    """What the last good scans of a cabled source showed.

    Attributes:
        switches: The subnet of each switch.
        same_source: Whether the source's parameters are unchanged. If they have changed, a scan may
            rightly leave out whole subnets.
    """

    switches: Mapping[str, str] = field(default_factory=dict)
    same_source: bool = True
    has_domains: bool = False

    @cached_property
    def _sizes(self) -> Counter[str]:
        return Counter(self.switches.values())

    def reached(self, seen: Collection[str]) -> Counter[str]:
        """Count how many of each subnet's switches are among `seen`."""
        return Counter(self.switches[switch] for switch in seen if switch in self.switches)

    def cut_off(self, seen: Collection[str]) -> set[str]:
        """Return the subnets of which `seen` has some switches, but fewer than half."""
        reached = self.reached(seen)
        return {subnet for subnet, count in reached.items() if 2 * count < self._sizes[subnet]}

    def lacking(self, seen: Collection[str]) -> set[str]:
        """Return the subnets that make a scan partial.

        A subnet that is wholly absent counts only if the scan lacks most of the known switches.
        """
        reached, subnets = self.reached(seen), self.cut_off(seen)
        if self.same_source and 2 * reached.total() < len(self.switches):
            subnets |= self._sizes.keys() - reached.keys()
        return subnets
