"""Lambda Cloud (lambda.ai): its topology API, with names from its list of instances."""

import os
from collections.abc import Iterator
from typing import Annotated, Any, Self, TypeVar

from pydantic import Field, SecretStr, model_validator

from fabricmap.plugin import (
    BadInput,
    Credentials,
    Finding,
    Instance,
    Need,
    ProviderParams,
    Scope,
    Text,
    pages,
    read_text,
)
from fabricmap.plugin.http import JsonApi, Refused, Url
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

TOPOLOGY = "/api/v1/topology/instance"
_TOKEN_FILE = "/var/run/secrets/lambda.ai/serviceaccount/token"
_DENIED = "check the token, and that its identity has COMPUTE_INSTANCE_READ in the workspace"


class LambdaParams(ProviderParams):
    url: Annotated[Url | None, Need.HOST] = Field(
        None, description="The API's address, such as `https://cloud.lambda.ai`."
    )
    regions: list[Id] = Field(
        [], description="Regions to ask for; by default a request's, or those that have instances."
    )
    ca_file: Annotated[str | None, Need.READ] = Field(
        None, description="Trust only this file's certificate authorities."
    )

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not (self.url or self.input):
            raise ValueError("give url, such as https://cloud.lambda.ai")
        return self


class LambdaCredentials(Credentials):
    workspace_id: Id = Field(description="The workspace whose instances are read.")
    token: Secret | None = Field(None, description="An API key. Omit it for workload identity.")


class _Hop(Record):
    id: Name | None


class _NvLink(Record):
    domain_id: Name | None = None
    clique_id: Name | None = None

    def domain(self) -> str:
        if not self.domain_id:
            return ""
        return ".".join(filter(None, (self.domain_id, self.clique_id)))


class _Placement(Record):
    id: Id
    path: list[_Hop] | None = Field(None, alias="networkPath")
    nvlink: _NvLink | None = None


class _Region(Record):
    name: Name


class _Machine(Record):
    id: Id
    name: str | None = None
    hostname: Name | None = None
    private_ip: Name | None = None
    region: _Region | None = None


class _Paged(Record):
    page_token: str | None = None

    def next_token(self) -> str:
        return self.page_token or ""


class _Machines(_Paged):
    data: list[_Machine] | None


class _Placements(_Paged, JsonPage):
    listed_under = "data"
    token_key = "page_token"
    data: list[_Placement] | None

    def instances(self, region: str = "") -> Iterator[Instance]:
        for record in self.data or ():
            path = tuple(hop.id or "" for hop in record.path or ())
            yield Instance(record.id, region, path, record.nvlink.domain() if record.nvlink else "")


class _Key(Record):
    access_token: Secret


class _Minted(Record):
    data: _Key


P = TypeVar("P", bound=_Paged)


class LambdaProvider(ListingProvider[LambdaParams]):
    Params = LambdaParams
    Credentials = LambdaCredentials
    api = "the Lambda API"
    id_pattern = UUID
    save_with = f"Lambda's GET {TOPOLOGY}"

    def read_pages(self, text: Text) -> Iterator[Page]:
        return _Placements.saved(text, self.save_with)

    def fetch_pages(self, scope: Scope) -> Iterator[Page]:
        if self.credentials is None:
            raise BadInput(
                "lambdai needs credentials: workspaceId, and a token or workload identity"
            )
        api = self._api(_DENIED)
        self._sign_in(api)
        regions = regions_of(scope, self.params.regions)
        machines: dict[str, _Machine] = {}
        if not (scope.nodes and regions):
            try:
                listed = self._list(api, _Machines, "/api/v1/instances", {})
                machines = {machine.id: machine for page in listed for machine in page.data or ()}
            except Refused as error:
                if error.status not in (400, 403, 404):
                    raise
                problem = (
                    "the instances' names and addresses cannot be read, so nodes match by "
                    "instance id alone. A node that does not know its id gets no place, and jobs "
                    f"are not placed on it by topology. The cause: {error}"
                )
                yield Page(findings=[Finding("unnamed", problem)])
        regions = regions or sorted({m.region.name for m in machines.values() if m.region})
        if not regions:
            raise BadInput(f"{api.name} lists no instance to learn a region from: give `regions`")
        query = {"page_size": scope.page_size or 200}
        for region in regions:
            for page in self._list(api, _Placements, TOPOLOGY, {**query, "region": region}):
                yield Page(
                    [
                        _named(instance, machines.get(instance.id))
                        for instance in page.instances(region)
                    ]
                )

    def _api(self, denied: str) -> JsonApi:
        url, deadline = self.params.url or "", self.context.deadline
        return JsonApi(self.api, url, deadline, ca_file=self.params.ca_file, denied=denied)

    def _list(self, api: JsonApi, kind: type[P], path: str, query: dict[str, Any]) -> Iterator[P]:
        def fetch(token: str) -> tuple[P, str]:
            asked = {"workspace_id": self.credentials.workspace_id, "page_token": token or None}
            try:
                answer = api.get(path, query | asked)
            except Refused as error:
                if error.status != 401 or self.credentials.token:
                    raise
                self._sign_in(api)  # a minted key may expire between two pages
                answer = api.get(path, query | asked)
            page = kind.answered(api.name, answer)
            return page, page.next_token()

        return pages(api.name, fetch)

    def _sign_in(self, api: JsonApi) -> None:
        key = self.credentials.token or self._mint_key()
        api.headers["Authorization"] = f"Bearer {key.get_secret_value()}"

    def _mint_key(self) -> SecretStr:
        """Exchange the pod's service account token, which the kubelet renews, for an API key."""
        identity = os.environ.get("LAMBDA_IDENTITY_LRN") or os.environ.get("LAMBDA_ROLE_LRN")
        if not identity:
            raise BadInput(
                "lambdai has a workspaceId but no token; for workload identity instead, annotate "
                "the service account with lambda.ai/identity-lrn and restart the pod, so that it "
                "gets LAMBDA_IDENTITY_LRN"
            )
        file = os.environ.get("LAMBDA_WORKLOAD_IDENTITY_TOKEN_FILE") or _TOKEN_FILE
        body = {"token": read_text(file, 2**20).content.strip(), "identity_lrn": identity}
        api = self._api(f"check that {identity} trusts this service account and has its role")
        return _Minted.answered(api.name, api.post("/api/v1/oidc/token", body)).data.access_token


def _named(instance: Instance, machine: _Machine | None) -> Instance:
    if machine is None:
        return instance
    # `name` is free text for people, so it comes second, and only if a host could have it.
    name = (machine.name or "").strip()
    names = distinct(machine.hostname, name if name.split() == [name] else None)
    return instance._replace(names=names, addresses=distinct(machine.private_ip))
