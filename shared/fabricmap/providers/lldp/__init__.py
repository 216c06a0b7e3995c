"""Ethernet and RoCE fabrics, from the LLDP neighbours of their hosts and switches."""

from collections.abc import Callable, Collection, Hashable, Mapping
from functools import partial
from typing import Any, Self, TypeVar

from pydantic import Field, model_validator

from fabricmap.plugin import (
    FabricmapError,
    Finding,
    Need,
    Needs,
    Permanent,
    Scope,
    Text,
    compile_pattern,
)
from fabricmap.plugin.cables import (
    CabledParams,
    CabledProvider,
    Counted,
    CountingParams,
    Pattern,
    Wiring,
    with_counters,
)
from fabricmap.plugin.hosts import (
    Answers,
    HostList,
    SweepParams,
    expand,
    hosts_to_ask,
    lines_by_host,
    sweep,
)
from fabricmap.plugin.kubernetes import (
    NODES,
    ClusterParams,
    ClusterWatch,
    NodeMetadata,
    NodeSelector,
    Object,
    Watches,
    Watching,
    annotations_of,
    connect,
    inherit_cluster,
    selector_text,
)
from fabricmap.providers.lldp.counters import ask_hosts, read_saved_counters
from fabricmap.providers.lldp.neighbours import (
    ANNOTATION,
    QUERY,
    Neighbour,
    decode_annotation,
    lldp_lines,
    neighbours_in,
)
from fabricmap.providers.lldp.wiring import Tables, hear_each_other, wiring_of

_IN_SONIC = ("docker", "exec", "lldp", "lldpctl", "-f", "json0")
# Only this many unread answers get a finding, since a login banner is the same on every host.
_MOST_UNREAD_ANSWERS = 5


class PortParams(CabledParams):
    interfaces: list[str] = Field([], description="Use only the hosts' ports of these names.")
    interface_regex: Pattern | None = Field(
        None,
        description="Instead of `interfaces`: use the ports whose name contains this RE2 pattern.",
    )

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.interfaces and self.interface_regex:
            raise ValueError("give interfaces or interfaceRegex, not both")
        return self

    def wanted_port(self) -> Callable[[str], object]:
        if self.interfaces:
            return set(self.interfaces).__contains__
        return compile_pattern(self.interface_regex).search if self.interface_regex else bool


class LldpParams(PortParams, CountingParams, SweepParams):
    hosts: HostList | None = Field(
        None, description="The hosts to ask, such as `gpu[01-64]`; by default Slurm's nodes."
    )
    switch_hosts: HostList | None = Field(
        None, description="Switches to ask too. Without them only the leaves are seen."
    )
    sonic: bool = Field(False, description="The switches run SONiC, with lldpd in a container.")
    sudo: bool = Field(False, description="Run `lldpctl` with `sudo -n`.")
    lldp_file_name: str | None = Field(None, description="Topograph's name for `input`.")

    @model_validator(mode="before")
    @classmethod
    def _file_name_is_input(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("input") is None:
            return {**data, "input": data.get("lldpFileName")}
        return data

    def needs(self) -> Needs:
        yield from super().needs()
        for hosts in () if self.input else (self.hosts, self.switch_hosts):
            yield from ((Need.HOST, host) for host in expand(hosts or ""))


class LldpKubernetesParams(PortParams, Watching):
    cluster: ClusterParams = Field(
        default_factory=ClusterParams, description="The Kubernetes cluster whose Nodes are read."
    )
    node_selector: NodeSelector = Field({}, description="Use only nodes with all these labels.")
    rail_id: str | int | None = Field(
        None, alias="railID", description="Topograph's key. It has no effect: every rail is read."
    )

    @model_validator(mode="before")
    @classmethod
    def _domains_from_the_same_cluster(cls, data: Any) -> Any:
        return inherit_cluster(data)

    def watches(self, metadata: NodeMetadata) -> Watches:
        if not self.input:
            yield ClusterWatch(self.cluster, _annotation_view, self.node_selector)

    def needs(self) -> Needs:
        yield from super().needs()
        if not self.input:
            yield Need.AGENT, "lldp"
            yield from NODES.needs("list")


def _annotation_view(node: Object) -> Hashable:
    return annotations_of(node).get(ANNOTATION)


P = TypeVar("P", bound=PortParams)
Output = TypeVar("Output")


def _read_each(
    outputs: Mapping[str, Output],
    failures: dict[str, str],
    read: Callable[[str, Output], list[Neighbour]],
) -> tuple[Tables, list[Finding]]:
    """Read each device's neighbours. One whose output cannot be read counts as not answering."""
    tables = {}
    for device, output in outputs.items():
        try:
            tables[device] = read(device, output)
        except ValueError as error:
            failures[device] = str(error)
    return tables, Answers({}, failures).findings("lldpctl")


class _Provider(CabledProvider[P]):
    absence = "it hears no switch by LLDP, or was not asked for its neighbours"

    def parse_cables(self, text: Text) -> Wiring:
        lines = lldp_lines(text)
        outputs = lines_by_host(lines)
        # "Interface" is a key in lldpctl's plain output, and not a host's name.
        if not outputs or "Interface" in outputs:
            raise text.fault(
                "does not say which device heard these neighbours; save the output of "
                "`pdsh -w HOSTS lldpctl -f json0`, or of clush or dshbak"
            )
        tables, findings = _read_each(outputs, {}, lambda _, output: neighbours_in(lines, output))
        return self._wiring(tables, [*findings, *lines.findings()], text.fault)

    def _wiring(
        self,
        tables: Tables,
        findings: list[Finding],
        fault: Callable[[str], FabricmapError],
        switches: Collection[str] = (),
    ) -> Wiring:
        if not tables:
            causes = "\n".join(finding.without_advice for finding in findings)
            raise fault(causes or "no device was asked")
        pattern = self.params.switches
        if not (pattern or switches) and hear_each_other(tables):
            raise fault(
                "the devices hear each other, so some are switches; set the parameter `switches` "
                "to a pattern that matches the switches' names"
            )
        is_switch = compile_pattern(pattern).search if pattern else None
        return wiring_of(tables, is_switch, switches, self.params.wanted_port(), findings)


class LldpProvider(_Provider[LldpParams]):
    """Runs `lldpctl` on hosts and switches, over pdsh or ssh."""

    Params = LldpParams

    def scan(self, scope: Scope) -> Wiring:
        params = self.params
        switches, hosts = expand(params.switch_hosts or ""), set()
        if params.hosts or not switches:
            hosts = hosts_to_ask(params.hosts, scope.node_names.values(), self.context.deadline)
        ask = partial(sweep, params=params, deadline=self.context.deadline)
        query = ("sudo", "-n", "lldpctl", "-f", "json0") if params.sudo else QUERY
        answers = ask(hosts, query)
        more = ask(switches, _IN_SONIC if params.sonic else query)
        unread: list[Finding] = []

        def read(device: str, output: str) -> list[Neighbour]:
            lines = lldp_lines(Text(f"the answer of {device}", output))
            neighbours = neighbours_in(lines, list(lines))
            unread.extend(lines.findings())
            return neighbours

        outputs, failures = answers.outputs | more.outputs, answers.failures | more.failures
        tables, findings = _read_each(outputs, failures, read)
        findings += sorted(unread)[:_MOST_UNREAD_ANSWERS]
        wiring = self._wiring(tables, findings, Permanent, set(switches))
        ask_for_counters = partial(ask_hosts, wiring, params, self.context.deadline)
        return self._with_counters(wiring, ask_for_counters if hosts else None)

    def parse_cables(self, text: Text) -> Wiring:
        return self._with_counters(super().parse_cables(text), None)

    def _with_counters(self, wiring: Wiring, ask: Callable[[], Counted] | None) -> Wiring:
        counters = self.params.counters if self.context.keeps_cables else None
        return with_counters(wiring, counters, partial(read_saved_counters, wiring=wiring), ask)


class LldpKubernetesProvider(_Provider[LldpKubernetesParams]):
    """Reads the LLDP neighbours that the node agent keeps on each Node."""

    Params = LldpKubernetesParams

    def scan(self, scope: Scope) -> Wiring:
        answers = Answers({}, {})
        selector = selector_text(self.params.node_selector)
        for page in connect(self.params.cluster, self.context).pages(NODES, selector=selector):
            for node in page:
                name, annotations = node["metadata"]["name"], annotations_of(node)
                if ANNOTATION in annotations:
                    answers.outputs[name] = annotations[ANNOTATION]
                else:
                    answers.failures[name] = "`fabricmap agent --lldp` has not annotated it"
        tables, findings = _read_each(*answers, lambda _, text: decode_annotation(text))
        return self._wiring(tables, findings, Permanent)
