"""Chooses the labels that can be a topology's levels.

A level must be on every node, and each of its groups must lie inside one group of the level above.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from fabricmap.engines.kubernetes.label_keys import SUBDOMAIN_KEY, LabelParams
from fabricmap.plugin import Finding
from fabricmap.plugin.kubernetes import Labels

MAX_LEVELS = 15  # Kueue and KAI take 16, and the last is the host name


class Choice(NamedTuple):
    keys: list[str]  # widest first
    findings: list[Finding]


def choose_levels(
    labels: Mapping[str, Labels], params: LabelParams, omit: Collection[str], in_use: Sequence[str]
) -> Choice:
    """Choose the levels, widest first, from the labels of each placed node.

    If the levels `in_use` are the same keys in another valid order, that order is kept.
    """
    chooser = _Chooser(labels, omit)
    keys = [key for key in reversed(params.tier_keys) if chooser.is_complete(key)]
    candidates = filter(None, (params.accelerator_domain_source_label, params.domain_key))
    if domain := next(filter(chooser.is_complete, candidates), None):
        chooser.domain = domain
        keys = chooser.with_domain(keys)
        if chooser.is_complete(SUBDOMAIN_KEY):
            keys = chooser.with_subdomain(keys)
    for key in keys[:-MAX_LEVELS]:
        chooser.leave_out(key, f"a topology holds only {MAX_LEVELS} levels above the host")
    keys = keys[-MAX_LEVELS:]
    if sorted(in_use) == sorted(keys) and not any(
        chooser.split(*pair) for pair in pairwise(in_use)
    ):
        keys = list(in_use)
    return Choice(keys, chooser.findings)


def check_nesting(
    labels: Mapping[str, Labels], params: LabelParams, keys: Sequence[str]
) -> Iterator[Finding]:
    """Report where the operator's own levels do not nest. Every node must have all of `keys`."""
    chooser = _Chooser(labels, ())
    domains = (params.accelerator_domain_source_label, params.domain_key)
    chooser.domain = next((key for key in keys if key in domains), params.domain_key)
    for outer, inner in pairwise(keys):
        if torn := chooser.split(outer, inner):
            problem = f"these nodes have the same {inner} but different values of {outer}"
            advice = (
                "The scheduler treats them as separate groups, so a job that requires one "
                f"{inner} cannot use them all. Reorder `levels`, or drop one of the two"
            )
            yield Finding.about("level", problem, torn, advice)


class _Chooser:
    def __init__(self, labels: Mapping[str, Labels], omit: Collection[str]) -> None:
        self._labels = labels
        self._usable = {key for pairs in labels.values() for key in pairs} - set(omit)
        self.domain = ""
        self.findings: list[Finding] = []

    def is_complete(self, key: str) -> bool:
        if key not in self._usable:
            return False
        lacking = [node for node, pairs in self._labels.items() if key not in pairs]
        if lacking:
            self.leave_out(key, "these nodes lack it and would be left out", lacking)
        return not lacking

    def split(self, outer: str, inner: str) -> list[str]:
        """Return the nodes of every `inner` group that lies in more than one `outer` group."""
        outers = defaultdict(set)
        for pairs in self._labels.values():
            outers[self._unit(pairs, inner)].add(self._unit(pairs, outer))
        torn = {unit for unit, above in outers.items() if len(above) > 1}
        return [node for node, pairs in self._labels.items() if self._unit(pairs, inner) in torn]

    def with_domain(self, tiers: list[str]) -> list[str]:
        """Insert the accelerator domain among the tiers, at the level where it nests.

        A tier that cuts across domains is left out, because a job gains most from staying in one
        domain.
        """
        above, below = [], []
        for tier in tiers:
            if not (torn := self.split(tier, self.domain)):
                above.append(tier)
            elif not self.split(self.domain, tier):
                below.append(tier)
            else:
                remedy = f"to have it in place of the domain, add {self.domain} to omitLevels"
                reason = f"it would split the accelerator domains of these nodes ({remedy})"
                self.leave_out(tier, reason, torn)
        return [*above, self.domain, *below]

    def with_subdomain(self, keys: list[str]) -> list[str]:
        for depth, key in enumerate(keys):
            if torn := self.split(key, SUBDOMAIN_KEY):
                if not self.split(SUBDOMAIN_KEY, key):
                    return [*keys[:depth], SUBDOMAIN_KEY, *keys[depth:]]
                self.leave_out(SUBDOMAIN_KEY, f"its groups overlap those of {key}", torn)
                return keys
        return [*keys, SUBDOMAIN_KEY]

    def leave_out(self, key: str, reason: str, nodes: Sequence[str] = ()) -> None:
        problem = f"{key} is not a level, because {reason}"
        effect = "Jobs cannot ask for it as a level of this topology"
        self.findings.append(
            Finding.about("level", problem, nodes, effect)
            if nodes
            else Finding("level", f"{problem}. {effect}")
        )

    def _unit(self, pairs: Labels, key: str) -> object:
        # A sub-domain's name need be unique only within its domain.
        return (pairs.get(self.domain), pairs[key]) if key == SUBDOMAIN_KEY else pairs[key]
