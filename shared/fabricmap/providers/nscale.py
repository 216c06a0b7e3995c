"""Nscale: paths from its Radar API; names from its instance API, or from the hosts themselves."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AliasChoices, Field, model_validator

from fabricmap.plugin import (
    BadInput,
    Credentials,
    Finding,
    Instance,
    Need,
    Needs,
    ProviderParams,
    Scope,
    Text,
    Transient,
    parse_json,
)
from fabricmap.plugin.hosts import HostList, SweepParams, expand, sweep
from fabricmap.plugin.http import JsonApi, Url
from fabricmap.plugin.listings import (
    UUID,
    Id,
    JsonPage,
    ListingProvider,
    Name,
    Page,
    Record,
    Secret,
    distinct,
    regions_of,
)


class NscaleParams(ProviderParams, SweepParams):
    radar_api_url: Annotated[Url | None, Need.HOST] = Field(None, description="Radar's address.")
    instance_api_url: Annotated[Url | None, Need.HOST] = Field(
        None, description="The instance API's address, which gives instances their names."
    )
    api_version: Literal["v1", "v2"] | None = Field(
        None, description="Radar's version: by default v1 with `instanceApiUrl`, and else v2."
    )
    regions: list[Id] = Field(
        [], description="Region ids to ask for; by default a request's, or the credentials' one."
    )
    hosts: HostList | None = Field(
        None,
        description="Hosts to ask for their server ids over pdsh or ssh, such as `gpu[01-64]`.",
    )
    imds_url: Annotated[Url | None, Need.HOST] = Field(
        None, description="With `hosts`: where each of them reads its own `meta_data.json`."
    )
    ca_file: Annotated[str | None, Need.READ] = Field(
        None, description="Trust only this file's certificate authorities."
    )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.radar_api_url or self.input):
            raise ValueError("give radarApiUrl")
        if self.hosts and not self.imds_url:
            raise ValueError(
                "hosts needs imdsUrl, which on Nscale is "
                "http://169.254.169.254/openstack/latest/meta_data.json"
            )
        return self

    @property
    def topology_path(self) -> str:
        return f"/{self.api_version or ('v1' if self.instance_api_url else 'v2')}/topology"

    def needs(self) -> Needs:
        yield from super().needs()
        yield from ((Need.HOST, host) for host in expand(self.hosts or ""))


class NscaleCredentials(Credentials):
    org: Id = Field(description="The organization's id.")
    token: Secret = Field(description="An API token that may read topology.")
    region: Id | None = Field(None, description="The region's id, unless others are named.")


__all__ = ["NscaleProvider"]

_PAGE_SIZE = 100


class _Placement(Record):
    id: Id = Field(validation_alias=AliasChoices("server_id", "instance_id"))
    network_node_path: list[Name | None] | None = None  # root first
    block_id: Name | None = None


class _Placements(JsonPage):
    listed_under = "results"
    results: list[_Placement] | None

    def instances(self, region: str = "") -> Iterator[Instance]:
        for record in self.results or ():
            path = tuple(switch or "" for switch in reversed(record.network_node_path or []))
            yield Instance(record.id, region, path, record.block_id or "")


class _Identity(Record):
    id: Id
    name: Name | None = None


class _Status(Record):
    private_ip: Name | None = Field(None, alias="privateIP")


class _Machine(Record):
    metadata: _Identity
    status: _Status | None = None


class _Machines(Record):
    machines: list[_Machine] | None


class _Server(Record):
    id: Id = Field(alias="serverID")
    region: Name = Field("", alias="regionID")


class _MetaData(Record):
    meta: _Server


class _Known(NamedTuple):
    names: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()


class NscaleProvider(ListingProvider[NscaleParams]):
    Params = NscaleParams
    Credentials = NscaleCredentials
    api = "the Nscale Radar API"
    id_pattern = UUID
    save_with = "Radar's GET /v1/topology or /v2/topology"

    def read_pages(self, text: Text) -> Iterator[Page]:
        return _Placements.saved(text, self.save_with)

    def fetch_pages(self, scope: Scope) -> Iterator[Page]:
        if self.credentials is None:
            raise BadInput("nscale needs credentials: org and token")
        servers, findings = self._ask_hosts() if self.params.hosts and not scope.nodes else ({}, [])
        configured = self.params.regions or distinct(self.credentials.region)
        regions = regions_of(scope, configured or [server.region for server in servers.values()])
        if not regions:
            raise BadInput("nscale needs a region: give `regions`, or `region` in its credentials")
        known: dict[str, _Known] = defaultdict(_Known)
        if self.params.instance_api_url and not scope.nodes:
            known.update(pair for region in regions for pair in self._catalogue(region))
        for host, server in servers.items():
            known[server.id] = known[server.id]._replace(
                names=distinct(host, *known[server.id].names)
            )
        yield Page(findings=findings)
        radar = self._api(self.api, self.params.radar_api_url)
        for region in regions:
            for page in self._placements(radar, region, scope.page_size or _PAGE_SIZE):
                yield Page([instance._replace(**known[instance.id]._asdict()) for instance in page])

    def _api(self, name: str, url: str | None) -> JsonApi:
        return JsonApi(
            name,
            url or "",
            self.context.deadline,
            headers={"Authorization": f"Bearer {self.credentials.token.get_secret_value()}"},
            ca_file=self.params.ca_file,
            denied="check that the token may read this organization's topology and instances",
        )

    def _placements(self, radar: JsonApi, region: str, size: int) -> Iterator[list[Instance]]:
        radar.headers.update({"X-Organization": self.credentials.org, "X-Region": region})
        offset, seen = 0, set[frozenset[str]]()
        # Read until an empty page, since a short one may only show the server's own limit.
        while True:
            answer = radar.get(self.params.topology_path, {"limit": size, "offset": offset})
            page = list(_Placements.answered(radar.name, answer).instances(region))
            ids = frozenset(instance.id for instance in page)
            if not ids:
                return
            if ids in seen:
                raise Transient(f"{radar.name} gave the same page twice, so its list never ends")
            seen.add(ids)
            offset += len(page)
            yield page

    def _catalogue(self, region: str) -> Iterator[tuple[str, _Known]]:
        api = self._api("the Nscale instance API", self.params.instance_api_url)
        query = {"organizationID": self.credentials.org, "regionID": region}
        page = _Machines.answered(api.name, {"machines": api.get("/v2/instances", query)})
        for machine in page.machines or ():
            addresses = distinct(machine.status.private_ip if machine.status else None)
            yield machine.metadata.id, _Known(distinct(machine.metadata.name), addresses)

    def _ask_hosts(self) -> tuple[dict[str, _Server], list[Finding]]:
        command = ["curl", "-fsSg", "--noproxy", "*", "--", self.params.imds_url or ""]
        hosts = expand(self.params.hosts or "")
        answers = sweep(hosts, command, self.params, self.context.deadline)
        servers = {}
        for host, output in answers.outputs.items():
            text = Text("its answer", output)
            try:
                servers[host] = _MetaData.read(parse_json(text), text.fault).meta
            except BadInput as error:
                answers.failures[host] = str(error)
        findings = answers.findings("the metadata service")
        if hosts and not servers:
            raise Transient(f"no host told its server id; {findings[0].without_advice}")
        return servers, findings
