"""What the `nebius` provider takes."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from fabricmap.backends.urls import Url
from fabricmap.inputs.params import Need, Needs
from fabricmap.providers.base import Credentials, ProviderParams
from fabricmap.providers.records import Id, Secret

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
