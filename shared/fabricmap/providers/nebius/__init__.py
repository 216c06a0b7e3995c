"""Nebius AI Cloud: the instances of a project, with their InfiniBand paths."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from fabricmap.plugin import (
    BadInput,
    Credentials,
    Instance,
    Need,
    Needs,
    ProviderParams,
    Scope,
    Text,
    load_adapter,
    pages,
    read_text,
)
from fabricmap.plugin.http import JsonApi, Url
from fabricmap.plugin.listings import (
    Id,
    JsonPage,
    ListingProvider,
    Name,
    Page,
    Record,
    Secret,
    distinct,
)

_RUNNING = ("RUNNING", "UPDATING", "")
_GONE = ("STOPPED", "DELETING")


class _Message(Record):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


class _Metadata(_Message):
    id: Id
    name: Name | None = None


class _Spec(_Message):
    hostname: Name | None = None
    nvl_instance_group_id: Name | None = None


class _Address(_Message):
    address: Name = ""


class _Interface(_Message):
    ip_address: _Address | None = None
    fqdn: Name | None = None


class _Path(_Message):
    path: list[Name] | None = None  # root first


class _Status(_Message):
    state: Name | None = None
    network_interfaces: list[_Interface] | None = None
    infiniband_topology_path: _Path | None = None


class _Instance(_Message):
    metadata: _Metadata
    spec: _Spec | None = None
    status: _Status | None = None


class InstanceList(JsonPage, _Message):
    listed_under = "items"
    token_key = "next_page_token"
    items: list[_Instance] | None = None  # protobuf leaves out an empty list
    next_page_token: str | None = None

    def next_token(self) -> str:
        return self.next_page_token or ""

    def instances(self, region: str = "") -> Iterator[Instance]:
        for record in self.items or ():
            spec, status = record.spec or _Spec(), record.status or _Status()
            state = (status.state or "").upper()
            fabric = status.infiniband_topology_path
            path = tuple(reversed((fabric and fabric.path) or []))
            if state in _GONE or not (any(path) or state in _RUNNING):
                continue
            interfaces = status.network_interfaces or ()
            cidrs = (
                interface.ip_address.address for interface in interfaces if interface.ip_address
            )
            fqdns = (interface.fqdn for interface in interfaces)
            yield Instance(
                record.metadata.id,
                region,
                path,
                spec.nvl_instance_group_id or "",
                names=distinct(spec.hostname, record.metadata.name, *fqdns),
                addresses=distinct(*(cidr.partition("/")[0] for cidr in cidrs)),
            )


API = "the Nebius API"


class NebiusParams(ProviderParams):
    endpoint: Annotated[Url | None, Need.HOST] = Field(
        None, description="One gRPC address for sign-in and compute, in place of Nebius's own."
    )
    ca_file: Annotated[str | None, Need.READ] = Field(
        None, description="Trust only this file's certificate authorities."
    )
    imds_url: Annotated[Url | None, Need.HOST] = Field(
        None,
        description="Ask this metadata service for a project and a token that the credentials "
        "lack: `http://metadata.nebius.internal/v1`.",
    )

    @model_validator(mode="after")
    def _encrypted(self) -> Self:
        if self.endpoint and not self.endpoint.lower().startswith("https:"):
            raise ValueError("endpoint should start with https://")
        return self

    def needs(self) -> Needs:
        yield from super().needs()
        if not self.input:
            yield Need.EXTRA, "nebius"


class NebiusCredentials(Credentials):
    project_id: Id | None = Field(None, description="The project whose instances are read.")
    service_account_id: Id | None = Field(None, description="The service account.")
    public_key_id: Id | None = Field(None, description="The id of its authorized key.")
    private_key: Secret | None = Field(None, description="That key's private half, as PEM.")

    @model_validator(mode="after")
    def _whole_key(self) -> Self:
        parts = {
            "serviceAccountId": self.service_account_id,
            "publicKeyId": self.public_key_id,
            "privateKey": self.private_key,
        }
        missing = [name for name, value in parts.items() if value is None]
        if 0 < len(missing) < len(parts):
            raise ValueError(f"a service account's key also needs {' and '.join(missing)}")
        return self


__all__ = ["NebiusProvider"]

METADATA_FOLDER = Path("/mnt/cloud-metadata")
_PAGE_SIZE = 200
_MAX_PAGE_SIZE = 999


class NebiusProvider(ListingProvider[NebiusParams]):
    Params = NebiusParams
    Credentials = NebiusCredentials
    api = API
    id_pattern = r"computeinstance-[0-9a-z]+"
    save_with = "`nebius compute instance list --all --format json`"

    def read_pages(self, text: Text) -> Iterator[Page]:
        return InstanceList.saved(text, self.save_with)

    def fetch_pages(self, scope: Scope) -> Iterator[Page]:
        credentials = self.credentials or NebiusCredentials()
        project = credentials.project_id or self._from_this_machine(
            "parent-id", "/instance-data/parent_id", "projectId in its credentials"
        )
        sign_in = credentials if credentials.private_key else self._token()
        size = min(scope.page_size or _PAGE_SIZE, _MAX_PAGE_SIZE)
        adapter = load_adapter(f"{__name__}.sdk", "nebius")
        with closing(adapter.Compute(self.params, sign_in, self.context.deadline)) as compute:
            # The API does not name a project's region, so take it from the request, if there is
            # one.
            region_of = {id_: region for region, names in scope.nodes.items() for id_ in names}
            for page in _list(compute, project, size):
                listed = page.instances()
                yield Page(
                    [
                        instance._replace(region=region_of.get(instance.id, ""))
                        for instance in listed
                    ]
                )

    def _token(self) -> str:
        token = os.environ.get("IAM_TOKEN") or os.environ.get("NEBIUS_IAM_TOKEN") or ""
        return token.strip() or self._from_this_machine(
            "token",
            "/iam/sa/token/access_token",
            "credentials (serviceAccountId, publicKeyId and privateKey), or IAM_TOKEN",
        )

    def _from_this_machine(self, file: str, path: str, otherwise: str) -> str:
        value = ""
        if url := self.params.imds_url:
            name, headers = "the Nebius metadata service", {"Metadata": "true"}
            api = JsonApi(name, url, self.context.deadline, headers=headers, direct=True)
            value = api.text(path)
        elif (METADATA_FOLDER / file).exists():
            value = read_text(str(METADATA_FOLDER / file), 2**20).content
        if not value.strip():
            raise BadInput(
                f"nebius needs {otherwise}; or, on a Nebius machine, the parameter "
                "imdsUrl: http://metadata.nebius.internal/v1"
            )
        return value.strip()


def _list(compute: Any, project: str, size: int) -> Iterator[InstanceList]:
    def fetch(token: str) -> tuple[InstanceList, str]:
        page = InstanceList.answered(API, compute.list_instances(project, size, token))
        return page, page.next_token()

    return pages(API, fetch)
