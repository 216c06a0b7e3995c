"""How to ask a site's own API, and where its answer has each field. The keys are Topograph's."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, SecretStr, model_validator

from fabricmap.plugin import MAX_INPUT_BYTES, Credentials, Duration, Need, Params, ProviderParams
from fabricmap.plugin.http import HttpsUrl

Pointer = Annotated[str, Field(pattern=r"^(/.*)?$", max_length=1000)]
Header = Annotated[str, Field(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]{1,100}$")]


class Call(Params):
    url: Annotated[HttpsUrl, Need.HOST] = Field(description="Where the nodes are listed.")
    method: Literal["GET"] = Field("GET", description="Only GET.")
    headers: dict[Header, str] = Field({}, description="Sent with each call. Not for secrets.")
    query: dict[str, str | int] = Field({}, description="Added to the URL.")


class OAuth2(Params):
    token_url: Annotated[HttpsUrl, Need.HOST] = Field(description="Where a token is asked for.")
    scopes: list[str] = Field([], description="The OAuth scopes to ask for.")
    auth_style: Literal["basic", "form"] = Field(
        "basic", description="How `clientId` and `clientSecret` are sent."
    )


class Bearer(Params):
    url: Annotated[HttpsUrl, Need.HOST] = Field(
        description="The sign-in URL, which is sent the credentials as its body."
    )
    token_pointer: Pointer = Field(description="JSON Pointer to the token in its answer.")
    method: Literal["POST", "PUT"] = Field("POST", description="The HTTP method of that call.")
    encoding: Literal["json", "form"] = Field(
        "json", description="How the body of that call is encoded."
    )


class Auth(Params):
    type: Literal["none", "basic", "apiKey", "oauth2", "bearer"] = Field(
        "none", description="How to sign in."
    )
    header_name: Header | None = Field(None, description="For `apiKey`: the header that holds it.")
    oauth2: OAuth2 | None = Field(None, alias="oauth2", description="For `oauth2`.")
    bearer: Bearer | None = Field(None, description="For `bearer`.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        parts = {"apiKey": self.header_name, "oauth2": self.oauth2, "bearer": self.bearer}
        if not parts.get(self.type, True):
            needed = "headerName" if self.type == "apiKey" else self.type
            raise ValueError(f"type {self.type} needs the key {needed}")
        return self


class Pagination(Params):
    mode: Literal["none", "page", "offset", "cursor"] = Field(
        "none",
        description="How later pages are asked for. With `none`, a"
        " cursor in the answer is still followed.",
    )
    size_param: str | None = Field(None, description="Query key that takes `pageSize`.")
    page_param: str = Field("page", description="Query key of the page's number.")
    offset_param: str = Field("offset", description="Query key of the offset.")
    cursor_param: str = Field("cursor", description="Query key of the cursor.")
    initial_page: int = Field(1, ge=0, description="The first page's number.")
    initial_offset: int = Field(0, ge=0, description="The first offset.")
    completion: Literal["empty", "short"] = Field(
        "empty",
        description="Whether the list ends at the first empty page, or at the first page "
        "that is not full.",
    )
    max_pages: int = Field(
        1000, ge=1, le=100_000, description="The most pages to read. A longer list is an error."
    )


class Fields(Params):
    identity: Pointer = Field(description="The instance's id, or the node's name.")
    network_path: Pointer | None = Field(None, description="A list of switches, leaf first.")
    accelerator_domain: Pointer | None = Field(None, description="Its accelerator domain.")
    region: Pointer | None = Field(None, description="Its region.")
    next_cursor: Pointer | None = Field(
        None, description="The next page's cursor. This pointer starts at the answer's root."
    )


class Mapping(Params):
    items_pointer: Pointer = Field("", description="JSON Pointer to the list of nodes.")
    fields: Fields = Field(description="JSON Pointers to the fields of each node.")


class Parsing(Params):
    type: Literal["default", "mapping"] = Field("default", description="The answer's shape.")
    items_pointer: Pointer | None = Field(None, description="JSON Pointer to the list of nodes.")
    fields: Fields | None = Field(None, description="JSON Pointers to the fields of each node.")
    mapping: Mapping | None = Field(
        None, description="Another place to give `itemsPointer` and `fields`."
    )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.type == "mapping") != bool(self.fields or self.mapping):
            raise ValueError("give both `type: mapping` and `fields`, or neither")
        return self

    @property
    def pointers(self) -> Mapping:
        usual = {
            "identity": "/instance_id",
            "networkPath": "/network_path",
            "acceleratorDomain": "/accelerator_domain",
            "region": "/region",
            "nextCursor": "/next_cursor",
        }
        items = (self.items_pointer or "") if self.fields else "/items"
        return self.mapping or Mapping.parse(
            {"itemsPointer": items, "fields": self.fields or usual}
        )


class HttpParams(ProviderParams):
    request: Call | None = Field(None, description="The call that lists the nodes.")
    auth: Auth = Field(default_factory=Auth, description="How it signs in.")
    pagination: Pagination = Field(default_factory=Pagination, description="How it is paged.")
    parsing: Parsing = Field(default_factory=Parsing, description="How its answer is read.")
    missing_nodes: Literal["error", "warn"] = Field(
        "error",
        description="Whether it is an error or a warning when the API lacks a node that a "
        "request names.",
    )
    timeout: Duration = Field(
        300, description="The time limit for all pages together. `deadline` also applies."
    )
    max_response_bytes: int = Field(
        32 * 2**20, ge=1, le=MAX_INPUT_BYTES, description="The longest answer that is read."
    )
    ca_file: Annotated[str | None, Need.READ] = Field(
        None, description="Trust only this file's certificate authorities."
    )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.request or self.input):
            raise ValueError("give request.url")
        if self.pagination.mode == "cursor" and self.parsing.pointers.fields.next_cursor is None:
            raise ValueError("paging by cursor needs parsing.fields.nextCursor")
        if self.pagination.completion == "short" and not self.pagination.size_param:
            raise ValueError("`completion: short` needs pagination.sizeParam")
        return self


class HttpCredentials(Credentials):
    """The keys are `username` and `password`, `apiKey`, or `clientId` and `clientSecret`.

    A `bearer` sign-in takes any keys.
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, SecretStr]

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: SecretStr(v) if isinstance(v, str) else v for key, v in data.items()}

    def values(self, *keys: str) -> dict[str, str]:
        """Return the values of these keys, or of all keys if none is given."""
        return {key: secret.get_secret_value() for key, secret in self if key in keys or not keys}
