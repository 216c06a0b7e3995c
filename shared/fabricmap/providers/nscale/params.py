"""What the `nscale` provider takes."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fabricmap.backends.shell.sweep import SweepParams
from fabricmap.backends.urls import Url
from fabricmap.graph.hostlist import expand
from fabricmap.inputs.hosts import HostList
from fabricmap.inputs.params import Need, Needs
from fabricmap.providers.base import Credentials, ProviderParams
from fabricmap.providers.records import Id, Secret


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
