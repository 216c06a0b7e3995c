"""NVIDIA NetQ: the topology graph of every premises, and NVLink domains."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import Field, SecretStr, model_validator

from fabricmap.backends.http import JsonApi, Refused, Url
from fabricmap.errors import BadInput, Permanent, Transient
from fabricmap.graph import Finding, Graph
from fabricmap.graph.fold import Switch, fold
from fabricmap.graph.join import Node, join
from fabricmap.inputs.documents import parse_json
from fabricmap.inputs.params import Need
from fabricmap.inputs.text import Text, read_text
from fabricmap.limits import MAX_NODES
from fabricmap.providers.accelerator.cliques import NO_CLUSTER
from fabricmap.providers.base import Credentials, Provider, Scope
from fabricmap.providers.cabled import CabledParams
from fabricmap.providers.listings import Fault, Id, Name, Record, Secret

LOGIN = "/api/netq/auth/v1/login"
SELECT = "/api/netq/auth/v1/select/opid"
TOPOLOGY = "/api/netq/telemetry/v1/object/topologygraph/fetch-topology"
COMPUTE_NODES = "/nmx/v1/compute-nodes"

_HOST_TIER = -1


class NetqParams(CabledParams):
    api_url: Annotated[Url | None, Need.HOST] = Field(None, description="The NetQ server.")
    ca_file: Annotated[str | None, Need.READ] = Field(
        None, description="Trust only this file's certificates, such as the server's own."
    )
    nvlink_input: Annotated[str | None, Need.READ] = Field(
        None, description=f"Take NVLink domains from this saved answer to `GET {COMPUTE_NODES}`."
    )

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not (self.api_url or self.input):
            raise ValueError("give apiUrl, such as https://netq.example.com")
        return self


class NetqCredentials(Credentials):
    username: Id = Field(description="A NetQ account; reading is enough.")
    password: SecretStr = Field(description="Its password.")


class _Premises(Record):
    opid: int
    name: Name | None = None
    config_key_viewed: bool | None = None  # it has been set up


class _Session(Record):
    access_token: Secret
    premises: list[_Premises] | None = None


class _Device(Record):
    id: Id
    name: Name | None = None
    tier: int


class _Tier(Record):
    compounded_nodes: list[_Device] | None = None


class _Link(Record):
    id: str
    size: int | None = Field(None, ge=0, le=1024)  # cables


class _Topology(Record):
    nodes: list[_Tier] | None
    links: list[_Link] | None


class _ComputeNode(Record):
    name: Name | None = Field(None, alias="Name")
    hostname: Name | None = Field(None, alias="Hostname")  # since NetQ 5.1
    domain: Name | None = Field(alias="DomainUUID")


class _ComputeNodes(Record):
    nodes: list[_ComputeNode] | None


class NetqProvider(Provider[NetqParams]):
    Params = NetqParams
    Credentials = NetqCredentials
    cabled = True

    def parse(self, text: Text) -> Graph:
        def fault(problem: str) -> BadInput:
            return text.fault(f"not NetQ's answer to fetch-topology: {problem}")

        graph = self._fold({"": _read_topology(parse_json(text), fault)}, text.fault)
        return self._with_saved_domains(graph)

    def discover(self, scope: Scope) -> Graph:
        if self.credentials is None:
            raise BadInput("netq needs credentials: username and password")
        graph = self._fold(self._fetch_topologies(), lambda why: Transient(f"NetQ: {why}"))
        if self.params.accelerator or self.params.nvlink_input:
            return self._with_saved_domains(graph)
        return self._with_live_domains(graph)

    def _api(self, denied: str) -> JsonApi:
        url, deadline = self.params.api_url or "", self.context.deadline
        return JsonApi("the NetQ API", url, deadline, ca_file=self.params.ca_file, denied=denied)

    def _fetch_topologies(self) -> dict[str, _Topology]:
        """By what goes before the ids of each premises, all of which count from `node0`."""
        api = self._api("check the username and password, and that they may see every premises")
        fault = _unexpected(api)
        password = self.credentials.password.get_secret_value()
        login = {"username": self.credentials.username, "password": password}
        session = _Session.read(api.post(LOGIN, login), fault)
        opids = sorted({each.opid for each in session.premises or () if each.config_key_viewed})
        if not opids:
            raise Permanent(f"{api.name} shows this account no premises that is set up")
        topologies = {}
        for opid in opids:
            api.headers = _bearer(session)
            api.headers = _bearer(_Session.read(api.get(f"{SELECT}/{opid}"), fault))
            answer = api.post(
                TOPOLOGY, {"filters": [], "subgroupNestingDepth": 2}, {"timestamp": 0}
            )
            topologies["" if opid == opids[0] else f"p{opid}-"] = _read_topology(answer, fault)
        return topologies

    def _fold(self, topologies: Mapping[str, _Topology], fault: Fault) -> Graph:
        cabling: dict[str, Switch] = {}
        hosts: set[str] = set()
        for prefix, topology in topologies.items():
            hosts.update(_add_cables(cabling, topology, prefix, fault))
        cabled = {host for switch in cabling.values() for host in switch.hosts}
        if not cabled:
            raise fault("the topology has no host that is linked to a switch; is LLDP on?")
        loose = hosts - cabled
        findings = [Finding.about("uncabled", "linked to no switch", loose)] if loose else []
        graph = fold(self.params.select(cabling), findings, named=True)
        uses = Counter(graph.switch_names.values())
        names = {id_: name for id_, name in graph.switch_names.items() if uses[name] == 1}
        return replace(graph, switch_names=names)

    def _with_saved_domains(self, graph: Graph) -> Graph:
        if not self.params.nvlink_input:
            return graph
        text = read_text(self.params.nvlink_input)
        listed = _ComputeNodes.read(
            {"nodes": parse_json(text)},
            lambda problem: text.fault(f"not NetQ's answer to {COMPUTE_NODES}: {problem}"),
        )
        if not listed.nodes:
            raise text.fault("lists no compute node")
        return _with_domains(graph, listed.nodes)

    def _with_live_domains(self, graph: Graph) -> Graph:
        api = self._api(
            "the account needs the NVLink API too, or set `accelerator: {source: none}`"
        )
        pair = f"{self.credentials.username}:{self.credentials.password.get_secret_value()}"
        api.headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
        try:
            return _with_domains(graph, _list_compute_nodes(api))
        except Refused as error:
            if error.status != 404:
                raise
        absent = Finding("no-clique", f"{api.name} has no NVLink service, so there are no domains")
        return replace(graph, findings=(*graph.findings, absent))


def _unexpected(api: JsonApi) -> Fault:
    return lambda problem: Permanent(f"{api.name}: unexpected answer: {problem}")


def _bearer(session: _Session) -> dict[str, str]:
    return {"Authorization": f"Bearer {session.access_token.get_secret_value()}"}


def _read_topology(answer: Any, fault: Fault) -> _Topology:
    graphs = answer if isinstance(answer, list) else [answer]
    if len(graphs) > 1:
        raise fault(f"should be a list of one graph, not of {len(graphs):,} items")
    return _Topology.read(graphs[0] if graphs else {"nodes": [], "links": []}, fault)


def _add_cables(
    cabling: dict[str, Switch], topology: _Topology, prefix: str, fault: Fault
) -> Iterable[str]:
    """Returns the names of the hosts."""
    devices = [device for tier in topology.nodes or () for device in tier.compounded_nodes or ()]
    hosts = {each.id: each.name or each.id for each in devices if each.tier == _HOST_TIER}
    switches = {each.id: Switch(each.name or each.id) for each in devices if each.id not in hosts}
    for link in topology.links or ():
        ends = link.id.split("-*-")
        if len(ends) != 2 or not all(end in hosts or end in switches for end in ends):
            raise fault(f"link {link.id[:100]!r} does not join two of the topology's nodes")
        for near, far in (ends, ends[::-1]):
            if near in switches and far in hosts:
                switches[near].hosts += [hosts[far]] * (link.size or 1)
            elif near in switches:
                switches[near].peers += [prefix + far] * (link.size or 1)
    cabling.update((prefix + id_, switch) for id_, switch in switches.items())
    return hosts.values()


def _list_compute_nodes(api: JsonApi) -> list[_ComputeNode]:
    """Asks again past the end of the list, in case the server has cut it into pages."""
    nodes: list[_ComputeNode] = []
    pages: list[Any] = []
    while len(nodes) <= MAX_NODES:
        try:
            answer = api.get(COMPUTE_NODES, {"offset": len(nodes) or None})
        except Refused as error:
            if len(pages) == 1 and error.status == 400:  # it knows no offset
                return nodes
            raise Permanent(str(error)) if pages else error from None
        page = _ComputeNodes.read({"nodes": answer}, _unexpected(api)).nodes
        if not page or pages == [page]:  # the latter ignores the offset
            return nodes
        if page in pages:
            raise Transient(f"{api.name} gave the same page twice, so its list never ends")
        pages.append(page)
        nodes += page
    raise Permanent(f"{api.name} lists more than the limit of {MAX_NODES:,} compute nodes")


def _with_domains(graph: Graph, listed: Iterable[_ComputeNode]) -> Graph:
    domains_of: dict[str, set[str]] = {}
    for each in listed:
        if (name := each.hostname or each.name) and each.domain and each.domain != NO_CLUSTER:
            domains_of.setdefault(name, set()).add(each.domain)
    sure = {name: min(domains) for name, domains in domains_of.items() if len(domains) == 1}
    matched = join(graph, list(map(Node, sure))).matched
    domains = {instance.id: sure[name] for name, instance in matched.items()}
    instances = tuple(each._replace(domain=domains.get(each.id, "")) for each in graph.instances)
    findings = graph.findings
    if unused := domains_of.keys() - matched.keys():
        problem = "NVLink compute nodes that match no cabled host, or are in two domains"
        findings += (Finding.about("unknown", problem, unused),)
    return replace(graph, instances=instances, findings=findings)
