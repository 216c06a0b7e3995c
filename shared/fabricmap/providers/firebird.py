"""Firebird's cloud: each node's path from its topology API."""

from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Field, model_validator

from fabricmap.plugin import (
    BadInput,
    Credentials,
    Instance,
    Need,
    ProviderParams,
    Scope,
    Text,
    pages,
)
from fabricmap.plugin.http import HttpsUrl, JsonApi
from fabricmap.plugin.listings import Id, JsonPage, ListingProvider, Name, Page, Record, Secret

_PAGE_SIZE = 100


class FirebirdParams(ProviderParams):
    api_url: Annotated[HttpsUrl | None, Need.HOST] = Field(None, description="The API's address.")
    ca_file: Annotated[str | None, Need.READ] = Field(
        None, description="Trust only this file's certificate authorities."
    )

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not (self.api_url or self.input):
            raise ValueError("give apiUrl")
        return self


class FirebirdCredentials(Credentials):
    client_id: Id = Field(description="The API client's id.")
    client_secret: Secret = Field(description="Its secret.")


class _Session(Record):
    token: Secret = Field(alias="accessToken")


class _Node(Record):
    id: Id = Field(alias="nodeId")
    path: list[Name | None] | None = Field(None, alias="networkPath")  # leaf first


class _Nodes(JsonPage):
    listed_under = "nodes"
    token_key = "nextPageToken"
    nodes: list[_Node] | None
    token: str | None = Field(None, alias="nextPageToken")

    def instances(self, region: str = "") -> Iterator[Instance]:
        for record in self.nodes or ():
            yield Instance(record.id, region, tuple(switch or "" for switch in record.path or ()))

    def next_token(self) -> str:
        return self.token or ""


class FirebirdProvider(ListingProvider[FirebirdParams]):
    Params = FirebirdParams
    Credentials = FirebirdCredentials
    api = "the Firebird API"
    save_with = "GET /topology/nodes"

    def read_pages(self, text: Text) -> Iterator[Page]:
        return _Nodes.saved(text, self.save_with)

    def fetch_pages(self, scope: Scope) -> Iterator[Page]:
        if self.credentials is None:
            raise BadInput("firebird needs credentials: clientId and clientSecret")
        params = self.params
        api = JsonApi(self.api, params.api_url or "", self.context.deadline, ca_file=params.ca_file)
        sign_in = {
            "grantType": "client_credentials",
            "clientId": self.credentials.client_id,
            "clientSecret": self.credentials.client_secret.get_secret_value(),
        }
        session = _Session.answered(api.name, api.post("/auth/token", sign_in))
        api.headers["Authorization"] = f"Bearer {session.token.get_secret_value()}"

        def fetch(token: str) -> tuple[Page, str]:
            query = {"pageSize": scope.page_size or _PAGE_SIZE, "pageToken": token or None}
            page = _Nodes.answered(api.name, api.get("/topology/nodes", query))
            return Page(page.instances()), page.next_token()

        return pages(api.name, fetch)
