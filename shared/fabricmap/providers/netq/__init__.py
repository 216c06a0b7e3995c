"""NVIDIA NetQ: the topology graph of every premises, and NVLink domains."""

from base64 import b64encode
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Self

from pydantic import Field, SecretStr, model_validator

from fabricmap.plugin import (
    BadInput,
    Credentials,
    Deadline,
    Finding,
    Graph,
    Need,
    Permanent,
    Provider,
    Scope,
    Text,
    Transient,
    parse_json,
    read_text,
)
from fabricmap.plugin.cables import Cable, CabledParams, Switch, Wiring
from fabricmap.plugin.http import JsonApi, Refused, Url
from fabricmap.plugin.listings import Fault, Id, Name, Record, Secret, unexpected
from fabricmap.providers.netq.records import (
    COMPUTE_NODES,
    ComputeNodes,
    Topology,
    add_cables,
    list_compute_nodes,
    read_topology,
    with_domains,
)

LOGIN = "/api/netq/auth/v1/login"
SELECT = "/api/netq/auth/v1/select/opid"
TOPOLOGY = "/api/netq/telemetry/v1/object/topologygraph/fetch-topology"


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
    config_key_viewed: bool | None = None  # true once the premises is set up


class _Session(Record):
    access_token: Secret
    premises: list[_Premises] | None = None


class NetqProvider(Provider[NetqParams]):
    Params = NetqParams
    Credentials = NetqCredentials
    cabled = True

    def parse(self, text: Text) -> Graph:
        def fault(problem: str) -> BadInput:
            return text.fault(f"not NetQ's answer to fetch-topology: {problem}")

        graph = self._fold({"": read_topology(parse_json(text), fault)}, text.fault)
        return self._with_saved_domains(graph)

    def discover(self, scope: Scope) -> Graph:
        if self.credentials is None:
            raise BadInput("netq needs credentials: username and password")
        graph = self._fold(self._fetch_topologies(), lambda why: Transient(f"NetQ: {why}"))
        if self.params.accelerator or self.params.nvlink_input:
            return self._with_saved_domains(graph)
        return self._with_live_domains(graph, scope.known.has_domains)

    def _api(self, denied: str, deadline: Deadline) -> JsonApi:
        url = self.params.api_url or ""
        return JsonApi("the NetQ API", url, deadline, ca_file=self.params.ca_file, denied=denied)

    def _fetch_topologies(self) -> dict[str, Topology]:
        """Fetch each premises' topology, and return them by a prefix for their ids.

        The prefix is needed because every premises numbers its devices from `node0`.
        """
        denied = "check the username and password, and that they may see every premises"
        api = self._api(denied, self.context.deadline)
        fault = unexpected(api.name)
        password = self.credentials.password.get_secret_value()
        login = {"username": self.credentials.username, "password": password}
        session = _Session.read(api.post(LOGIN, login), fault)
        opids = sorted(
            {premises.opid for premises in session.premises or () if premises.config_key_viewed}
        )
        if not opids:
            raise Permanent(f"{api.name} shows this account no premises that is set up")
        topologies = {}
        for opid in opids:
            api.headers = _bearer(session)
            api.headers = _bearer(_Session.read(api.get(f"{SELECT}/{opid}"), fault))
            answer = api.post(
                TOPOLOGY, {"filters": [], "subgroupNestingDepth": 2}, {"timestamp": 0}
            )
            topologies["" if opid == opids[0] else f"p{opid}-"] = read_topology(answer, fault)
        return topologies

    def _fold(self, topologies: Mapping[str, Topology], fault: Fault) -> Graph:
        cabling: dict[str, Switch] = {}
        cables: list[Cable] = []
        hosts: set[str] = set()
        findings: list[Finding] = []
        premises_of: dict[str, str] = {}
        for prefix, topology in topologies.items():
            listed, odd = add_cables(cabling, cables, topology, prefix, fault)
            hosts.update(listed)
            findings += odd
            premises_of |= dict.fromkeys(cabling.keys() - premises_of.keys(), prefix)
        cabled = {host for switch in cabling.values() for host in switch.hosts}
        if not cabled:
            raise fault("the topology has no host that is linked to a switch; is LLDP on?")
        if loose := hosts - cabled:
            problem = "these hosts are linked to no switch"
            advice = (
                "A host that had a place keeps it for the grace period, so jobs are placed as "
                "before until then. Check their cables, and that LLDP runs on them"
            )
            findings.append(Finding.about("uncabled", problem, loose, advice))
        linked = {id_: switch for id_, switch in cabling.items() if switch.hosts or switch.peers}
        wiring = Wiring(
            cables, linked, hosts, {id_: switch.name for id_, switch in cabling.items()}
        )
        graph = self.params.fold(cabling, findings, named=True, wiring=wiring)
        uses = Counter(graph.switch_names.values())
        names = {id_: name for id_, name in graph.switch_names.items() if uses[name] == 1}
        # Record the switches by name, because NetQ renumbers its ids as devices come and go. Record
        # only linked switches, because NetQ still lists those that it has lost.
        switches = {premises_of[i] + switch.name: graph.switches[i] for i, switch in linked.items()}
        legend = replace(graph.legend, absence="NetQ shows no cable to it")
        return replace(graph, switch_names=names, switches=switches, legend=legend)

    def _with_saved_domains(self, graph: Graph) -> Graph:
        if not self.params.nvlink_input:
            return graph
        text = read_text(self.params.nvlink_input)
        listed = ComputeNodes.read(
            {"nodes": parse_json(text)},
            lambda problem: text.fault(f"not NetQ's answer to {COMPUTE_NODES}: {problem}"),
        )
        if not listed.nodes:
            raise text.fault("lists no compute node")
        return with_domains(graph, listed.nodes)

    def _with_live_domains(self, graph: Graph, had_domains: bool) -> Graph:
        """Add the domains from NetQ's NVLink API.

        That API is optional, so its failure loses neither the tree nor a known domain.
        """
        budget = Deadline(self.context.deadline.remaining() / 2)
        api = self._api("the account needs the NVLink API too", budget)
        password = self.credentials.password.get_secret_value()
        pair = f"{self.credentials.username}:{password}"
        api.headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
        try:
            listed = list_compute_nodes(api, unexpected(api.name))
        except (Permanent, Transient) as error:
            if isinstance(error, Refused) and error.status == 404 and not had_domains:
                absent = (
                    f"{api.name} has no NVLink service, so there are no domains, and jobs are "
                    "placed by switches alone. If that is intended, set `accelerator: "
                    f"{{source: none}}`"
                )
                return replace(graph, findings=(*graph.findings, Finding("no-clique", absent)))
            # A server may echo the password, and only errors are redacted later, not findings.
            cause = str(error).replace(password, "[secret]") if password else str(error)
            return _unanswered(graph, cause)
        if had_domains and not listed:
            return _unanswered(graph, f"{api.name} lists no compute node")
        return with_domains(graph, listed)


def _unanswered(graph: Graph, cause: str) -> Graph:
    """Add an "unanswered" finding for every host, so that the hosts keep their stored domains."""
    message = (
        f"NVLink domains cannot be read ({cause}). Known domains stay for the grace period, so "
        "jobs are placed as before until then, but new hosts get none. Repair NetQ's NVLink "
        f"service, or set `accelerator: {{source: none}}` to do without it"
    )
    finding = Finding("unanswered", message, tuple(graph.by_id))
    return replace(graph, findings=(*graph.findings, finding))


def _bearer(session: _Session) -> dict[str, str]:
    return {"Authorization": f"Bearer {session.access_token.get_secret_value()}"}
