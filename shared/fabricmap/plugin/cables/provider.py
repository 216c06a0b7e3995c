"""The base class of providers that read cables, which it folds into a tree of switches."""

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
from fabricmap.graph.model import KEEPS_PLACE
from fabricmap.inputs.params import Params
from fabricmap.inputs.patterns import compile_pattern
from fabricmap.inputs.text import Text, read_text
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
    """Selects switches by RE2 patterns, which may match anywhere in a switch's name."""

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
        """Drop the excluded switches, and the hosts of any switch that is not included."""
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
    return {id_ for id_, switch in cabling.items() if any(p.search(switch.name) for p in compiled)}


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
        """Fold the selected switches into a tree.

        The other switches are recorded as seen, so that leaving them out does not look like a
        partial scan.
        """
        graph = fold(self.select(cabling), findings, named=named, wiring=wiring)
        return replace(graph, switches={**dict.fromkeys(cabling, ""), **graph.switches})

    def select(self, cabling: Cabling) -> Cabling:
        """Return the switches that `switchSelector` keeps.

        Raise BadInput, with the names that it could have matched, if no host is left.
        """
        if self.switch_selector is None:
            return cabling
        selected = self.switch_selector.apply(cabling)
        if not any(switch.hosts for switch in selected.values()):
            names = abbreviate(switch.name for switch in cabling.values() if switch.hosts)
            raise BadInput(f"switchSelector leaves none of the switches that have hosts: {names}")
        return selected


def device_ids(names: Mapping[str, str]) -> dict[str, str]:
    """Choose an id for each device, given its name by its key.

    The id is the name, unless that is empty or shared with another device. Then it is the key.
    """
    uses = Counter(names.values())
    return {key: name if name and uses[name] == 1 else key for key, name in names.items()}


P = TypeVar("P", bound=CabledParams)


class CabledProvider(Provider[P]):
    """The base class of a provider that reads cables.

    A subclass implements `scan` for a live source, `parse_cables` for a file, or both. This class
    tells hosts from switches, applies `switchSelector`, and folds the cables into a tree. fabricmap
    then refuses partial scans, and offers `fabricmap cables` for the source.

    Attributes:
        named: Whether a group of switches is published under a name, and not under an id.
        absence: The reason to give for a node that has no place.
    """

    Params: ClassVar[type[CabledParams]] = CabledParams
    cabled = True
    named: ClassVar[bool] = True
    absence: ClassVar[str] = "no cable of the source leads to it"

    def scan(self, scope: Scope) -> Wiring:
        """Return every cable of the live source, or raise an error."""
        raise BadInput("this provider reads only a file; give it as `input`")

    def parse_cables(self, text: Text) -> Wiring:
        """Return the cables in a saved file."""
        raise BadInput("this provider reads no saved input")

    def cables_in_file(self, path: str) -> Wiring:
        """Return the cables in the file named by `input`, for use as a plan."""
        return self.parse_cables(read_text(path))

    def discover(self, scope: Scope) -> Graph:
        return self.fold(self.scan(scope), Permanent)

    def parse(self, text: Text) -> Graph:
        return self.fold(self.parse_cables(text), text.fault)

    def fold(self, wiring: Wiring, fault: Callable[[str], FabricmapError]) -> Graph:
        """Build the graph from the cables, using `fault` to make any error.

        Extend this method to add what cables do not show, such as the hosts' other names.
        """
        wiring = self._with_roles(wiring, fault)
        cabling = _by_switch(wiring)
        findings = list(wiring.findings)
        cabled = {host for switch in cabling.values() for host in switch.hosts}
        if not cabled:
            causes = "".join(f"\n{finding.without_advice}" for finding in findings[:5])
            raise fault(f"no host is cabled to a switch{causes}")
        explained = {node for finding in findings for node in finding.nodes}
        if loose := set(wiring.hosts) - cabled - explained:
            problem = "these hosts are linked to no switch"
            advice = f"{KEEPS_PLACE}. Check their cables"
            findings.append(Finding.about("uncabled", problem, loose, advice))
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
        """Check the limits, drop repeated cables, and decide which devices are switches."""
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
        rest = {end for cable in cables for end in (cable.a, cable.b)} - switches - hosts
        if rest and self.params.switches:
            search = compile_pattern(self.params.switches).search
            switches.update(device for device in rest if search(wiring.name(device)))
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
    """Return each switch with the hosts and the switches that are cabled to it."""
    cabling = {id_: Switch(wiring.name(id_)) for id_ in sorted(wiring.switches)}
    for cable in wiring.cables:
        for near, far in ((cable.a, cable.b), (cable.b, cable.a)):
            if near in cabling and far in cabling:
                cabling[near].peers.append(far)
            elif near in cabling and far in wiring.hosts:
                cabling[near].hosts.append(far)
    # An inventory may list a switch that has no cables left. Such a switch counts as not reached.
    return {id_: switch for id_, switch in cabling.items() if switch.hosts or switch.peers}
