"""What NetBox and Nautobot share: the server, its token, and devices that go by their names."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Self

from pydantic import Field, model_validator

from fabricmap.plugin import BadInput, Context, Credentials, Need
from fabricmap.plugin.cables import Cable, CabledParams, Wiring, device_ids
from fabricmap.plugin.http import JsonApi, Url
from fabricmap.plugin.listings import Id, Secret


class InventoryParams(CabledParams):
    endpoint: Annotated[Url | None, Need.HOST] = Field(None, description="The server's address.")
    ca_file: Annotated[str | None, Need.READ] = Field(
        None, description="Trust only this file's certificate authorities."
    )
    device_role: list[Id] = Field([], description="The roles of the hosts.")
    switch_roles: list[Id] = Field([], description="The roles of the fabric's switches.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.endpoint or self.input):
            raise ValueError("give endpoint, the server's address")
        if both := set(self.device_role) & set(self.switch_roles):
            raise ValueError(f"{min(both)} is in both deviceRole and switchRoles")
        return self


class TokenCredentials(Credentials):
    token: Secret = Field(description="An API token that may view devices, interfaces and cables.")


def open_api(
    name: str, url: str, params: InventoryParams, context: Context, given: TokenCredentials | None
) -> JsonApi:
    if given is None:
        raise BadInput(f"{name.lower()} needs credentials: a token")
    token = given.token.get_secret_value()
    scheme = "Bearer" if token.startswith("nbt_") else "Token"
    return JsonApi(
        f"the {name} API",
        url,
        context.deadline,
        headers={"Authorization": f"{scheme} {token}"},
        ca_file=params.ca_file,
        denied="check that the token may view devices, interfaces and cables",
    )


@dataclass
class Inventory:
    """Devices and cables by the inventory's own keys, since two sites may use one name."""

    names: dict[str, str] = field(default_factory=dict)
    cables: list[Cable] = field(default_factory=list)

    def wiring(self, switches: Iterable[str], hosts: Iterable[str]) -> Wiring:
        ids = device_ids(self.names)
        return Wiring(
            [cable._replace(a=ids[cable.a], b=ids[cable.b]) for cable in self.cables],
            {ids[key] for key in switches if key in ids},
            {ids[key] for key in hosts if key in ids},
            {ids[key]: name or key for key, name in self.names.items()},
        )
