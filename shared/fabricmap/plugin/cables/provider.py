"""The skeleton of the providers that read cables: roles, the choice of switches, and folding."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Annotated, ClassVar, Self, TypeVar

from pydantic import AfterValidator, Field, model_validator

from fabricmap.errors import BadInput, FabricmapError, Permanent
from fabricmap.graph import Finding, Graph
from fabricmap.graph.cables import Wiring, distinct
from fabricmap.graph.fold import Cabling, Switch, fold
from fabricmap.graph.hostlist import abbreviate
from fabricmap.inputs.params import Params
from fabricmap.inputs.patterns import compile_pattern
from fabricmap.inputs.text import Text
from fabricmap.limits import MAX_CABLES, MAX_NAME_LENGTH
from fabricmap.plugin.provider import Provider, ProviderParams, Scope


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
    switches: Pattern | None = Field(
        None,
        description="Where the input does not tell hosts from switches: an RE2 pattern that is "
        "found in every switch's name and in no host's, such as `leaf|spine`.",
    )
    switch_selector: SwitchSelector | None = Field(
        None, description="Use only these switches, to leave out a storage or management fabric."
    )

    def fold(
        self,
        cabling: Cabling,
        findings: Iterable[Finding],
        *,
        named: bool = False,
        wiring: Wiring | None = None,
    ) -> Graph:
        """The tree of the selected switches. The others still count as seen."""
        graph = fold(self.select(cabling), findings, named=named, wiring=wiring)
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


def device_ids(names: Mapping[str, str]) -> dict[str, str]:
    """From each device's key and name. It goes by its name, unless that is empty or shared."""
    uses = Counter(names.values())
    return {key: name if name and uses[name] == 1 else key for key, name in names.items()}


P = TypeVar("P", bound=CabledParams)


class CabledProvider(Provider[P]):
    """A subclass only reads cables: live in `scan`, and from `input` in `parse_cables`.

    It gets roles, `switchSelector`, folding, the refusal of partial scans, and `fabricmap cables`.
    """

    Params: ClassVar[type[CabledParams]] = CabledParams
    cabled = True
    named: ClassVar[bool] = True  # a group of switches is published under a name, not an id
    absence: ClassVar[str] = "no cable of the source leads to it"  # why a node has no place

    def scan(self, scope: Scope) -> Wiring:
        """Every cable, or an error."""
        raise BadInput("this provider reads only a file; give it as `input`")

    def parse_cables(self, text: Text) -> Wiring:
        raise BadInput("this provider reads no saved input")

    def discover(self, scope: Scope) -> Graph:
        return self.fold(self.scan(scope), Permanent)

    def parse(self, text: Text) -> Graph:
        return self.fold(self.parse_cables(text), text.fault)

    def fold(self, wiring: Wiring, fault: Callable[[str], FabricmapError]) -> Graph:
        """Extend it to add what cables do not tell, such as the hosts' other names."""
        wiring = self._with_roles(wiring, fault)
        cabling = _by_switch(wiring)
        findings = list(wiring.findings)
        cabled = {host for switch in cabling.values() for host in switch.hosts}
        if not cabled:
            causes = "".join(f"\n{each.message}" for each in findings[:5])
            raise fault(f"no host is cabled to a switch{causes}")
        explained = {node for each in findings for node in each.nodes}
        if loose := set(wiring.hosts) - cabled - explained:
            findings.append(Finding.about("uncabled", "linked to no switch", loose))
        graph = self.params.fold(
            cabling,
            findings,
            named=self.named and bool(wiring.names),
            wiring=replace(wiring, switches=cabling),
        )
        legend = replace(graph.legend, absence=self.absence)
        uses = Counter(graph.switch_names.values())
        names = {id_: name for id_, name in graph.switch_names.items() if uses[name] == 1}
        return replace(graph, switch_names=names, legend=legend)

    def _with_roles(self, wiring: Wiring, fault: Callable[[str], FabricmapError]) -> Wiring:
        if len(wiring.cables) > MAX_CABLES:
            raise fault(f"has more than the limit of {MAX_CABLES:,} cables")
        cables = list(distinct(wiring.cables))
        if (
            len(longest := max((text for c in cables for text in c[:4]), key=len, default=""))
            > MAX_NAME_LENGTH
        ):
            raise fault(
                f"the name {longest[:40]!r}... is over the limit of {MAX_NAME_LENGTH} characters"
            )
        switches = set(wiring.switches)
        hosts = set(wiring.hosts) - switches
        rest = {each.a for each in cables}.union(each.b for each in cables) - switches - hosts
        if rest and self.params.switches:
            search = compile_pattern(self.params.switches).search
            switches.update(each for each in rest if search(wiring.name(each)))
            hosts.update(rest - switches)
            if not switches or not hosts:
                raise fault(
                    f"`switches` matches {'all' if switches else 'none'} of the devices, but must "
                    f"match the switches alone: {abbreviate(map(wiring.name, rest))}"
                )
        elif rest and not switches and not hosts:
            raise fault(
                "the input does not tell hosts from switches; set the parameter `switches` to a "
                f"pattern that matches the switches among: {abbreviate(map(wiring.name, rest))}"
            )
        elif not switches or not hosts:
            (hosts if switches else switches).update(rest)
        return replace(wiring, cables=cables, switches=switches, hosts=hosts)


def _by_switch(wiring: Wiring) -> Cabling:
    cabling = {id_: Switch(wiring.name(id_)) for id_ in sorted(wiring.switches)}
    for cable in wiring.cables:
        for near, far in ((cable.a, cable.b), (cable.b, cable.a)):
            if near in cabling and far in cabling:
                cabling[near].peers.append(far)
            elif near in cabling and far in wiring.hosts:
                cabling[near].hosts.append(far)
    # An inventory may list a switch that has lost its cables, and that one was not reached.
    return {id_: switch for id_, switch in cabling.items() if switch.hosts or switch.peers}
