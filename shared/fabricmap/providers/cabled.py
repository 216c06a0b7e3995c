"""What the providers that fold cables share: the choice of switches."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from fabricmap.errors import BadInput
from fabricmap.graph import Finding, Graph
from fabricmap.graph.fold import Cabling, Switch, fold
from fabricmap.graph.hostlist import abbreviate
from fabricmap.inputs.params import Params
from fabricmap.inputs.patterns import compile_pattern
from fabricmap.providers.base import ProviderParams


def _compiles(pattern: str) -> str:
    try:
        compile_pattern(pattern)
    except ValueError:
        raise ValueError("should be a regular expression in RE2 syntax") from None
    return pattern


Pattern = Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(_compiles)]


class SwitchSelector(Params):
    """RE2 patterns, searched anywhere in a switch's name."""

    include: list[Pattern] = Field(
        [], max_length=100, description="Hosts count only on switches that match one of these."
    )
    exclude: list[Pattern] = Field(
        [], max_length=100, description="Switches of any tier that match one are left out."
    )

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not (self.include or self.exclude):
            raise ValueError("give include or exclude patterns")
        return self

    def apply(self, cabling: Cabling) -> Cabling:
        excluded = _matching(self.exclude, cabling)
        included = _matching(self.include, cabling) if self.include else cabling.keys()
        return {
            id_: Switch(
                switch.name,
                switch.hosts if id_ in included else [],
                [peer for peer in switch.peers if peer not in excluded],
            )
            for id_, switch in cabling.items()
            if id_ not in excluded
        }


def _matching(patterns: list[str], cabling: Cabling) -> set[str]:
    compiled = list(map(compile_pattern, patterns))
    return {id_ for id_, each in cabling.items() if any(p.search(each.name) for p in compiled)}


class CabledParams(ProviderParams):
    switch_selector: SwitchSelector | None = Field(
        None, description="Use only these switches, to leave out a storage or management fabric."
    )

    def fold(self, cabling: Cabling, findings: Iterable[Finding], *, named: bool = False) -> Graph:
        """The tree of the selected switches. The others still count as seen."""
        graph = fold(self.select(cabling), findings, named=named)
        return replace(graph, switches={**dict.fromkeys(cabling, ""), **graph.switches})

    def select(self, cabling: Cabling) -> Cabling:
        """Refuses a selector that leaves no host, and shows the names that it could match."""
        if self.switch_selector is None:
            return cabling
        selected = self.switch_selector.apply(cabling)
        if not any(switch.hosts for switch in selected.values()):
            names = abbreviate(switch.name for switch in cabling.values() if switch.hosts)
            raise BadInput(f"switchSelector leaves none of the switches that have hosts: {names}")
        return selected
