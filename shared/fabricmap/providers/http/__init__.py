"""A site's own HTTP API that lists each node's path."""

from base64 import b64encode
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote_plus, urlsplit

from fabricmap.plugin import (
    BadInput,
    Deadline,
    Graph,
    Instance,
    Permanent,
    Scope,
    Text,
    pages,
    parse_json,
)
from fabricmap.plugin.http import Form, JsonApi
from fabricmap.plugin.listings import Fault, Id, ListingProvider, Name, Page, Record, unexpected
from fabricmap.providers.http.params import HttpCredentials, HttpParams

_PAGE_SIZE = 100


class _Node(Record):
    identity: Id
    network_path: list[Name | None] | None = None
    accelerator_domain: Name | None = None
    region: Name | None = None


class HttpProvider(ListingProvider[HttpParams]):
    """Asks any JSON API for each node's path. It takes Topograph's parameters."""

    Params = HttpParams
    Credentials = HttpCredentials
    api = "the topology API"
    save_with = "the API's own call"

    def read_pages(self, text: Text) -> Iterator[Page]:
        instances, cursor = self._read(parse_json(text), text.fault)
        yield Page(instances, more="nextCursor" if cursor else "")

    def fetch_pages(self, scope: Scope) -> Iterator[Page]:
        request, paging = self.params.request, self.params.pagination
        assert request
        deadline = Deadline(self.context.deadline.remaining(self.params.timeout))
        api, path = self._api(request.url, deadline)
        api.headers |= request.headers | self._sign_in(deadline)
        size = scope.page_size or _PAGE_SIZE
        query = request.query | ({paging.size_param: size} if paging.size_param else {})
        key, first = {
            "page": (paging.page_param, paging.initial_page),
            "offset": (paging.offset_param, paging.initial_offset),
        }.get(paging.mode, (paging.cursor_param, None))

        def fetch(token: str) -> tuple[Page, str]:
            at = token or first
            answer = api.get(path, query if at is None else query | {key: at})
            instances, cursor = self._read(answer, unexpected(api.name))
            # Follow a cursor even in the mode `none`, since it shows that nodes are missing.
            if first is None:
                following = cursor
            elif len(instances) < (size if paging.completion == "short" else 1):
                following = ""
            else:
                following = str(int(at or 0) + (1 if paging.mode == "page" else len(instances)))
            return Page(instances), following

        for number, page in enumerate(pages(api.name, fetch), 1):
            if number > paging.max_pages:
                raise Permanent(f"{api.name} has more pages than pagination.maxPages allows")
            yield page

    def narrow(self, graph: Graph, scope: Scope) -> Graph:
        graph = super().narrow(graph, scope)
        for finding in graph.findings if self.params.missing_nodes == "error" else ():
            if finding.kind == "unknown":
                raise Permanent(
                    f"{finding.without_advice}; to go on without them, set missingNodes: warn"
                )
        return graph

    def _api(self, url: str, deadline: Deadline) -> tuple[JsonApi, str]:
        """Return a client for a URL's host, and its exact path, whose last slash may matter."""
        params, parts = self.params, urlsplit(url)
        root, limit = f"{parts.scheme}://{parts.netloc}", params.max_response_bytes
        return JsonApi(self.api, root, deadline, ca_file=params.ca_file, limit=limit), parts.path

    def _given(self, *keys: str) -> dict[str, str]:
        given: dict[str, str] = self.credentials.values(*keys) if self.credentials else {}
        if not given or len(given) < len(keys):
            wanted = " and ".join(keys) or "the keys of the sign-in's body"
            raise BadInput(f"auth.type {self.params.auth.type} needs credentials: {wanted}")
        return given

    def _sign_in(self, deadline: Deadline) -> dict[str, str]:
        auth = self.params.auth
        if auth.type == "basic":
            given = self._given("username", "password")
            return _basic(given["username"], given["password"])
        if auth.type == "apiKey" and auth.header_name:
            return {auth.header_name: self._given("apiKey")["apiKey"]}
        if auth.type == "oauth2" and (oauth := auth.oauth2):
            given, form = (
                self._given("clientId", "clientSecret"),
                Form(grant_type="client_credentials"),
            )
            api, path = self._api(oauth.token_url, deadline)
            form |= {"scope": " ".join(oauth.scopes)} if oauth.scopes else {}
            if oauth.auth_style == "basic":
                api.headers |= _basic(*map(quote_plus, (given["clientId"], given["clientSecret"])))
            else:
                form |= {"client_id": given["clientId"], "client_secret": given["clientSecret"]}
            return _bearer(api, api.post(path, form), "/access_token")
        if auth.type == "bearer" and (bearer := auth.bearer):
            api, path = self._api(bearer.url, deadline)
            body = Form(self._given()) if bearer.encoding == "form" else self._given()
            return _bearer(api, api.call(bearer.method, path, body=body), bearer.token_pointer)
        return {}

    def _read(self, answer: Any, fault: Fault) -> tuple[list[Instance], str]:
        pointers = self.params.parsing.pointers
        items = _at(answer, pointers.items_pointer)
        if not isinstance(items, list):
            where = pointers.items_pointer or "its root"
            raise fault(f"has no list at {where}; check `parsing`")
        instances = []
        for number, item in enumerate(items, 1):
            fields = {name: _at(item, pointer) for name, pointer in pointers.fields}
            node = _Node.read(fields, lambda problem: fault(f"item {number}: {problem}"))  # noqa: B023
            path = tuple(switch or "" for switch in node.network_path or ())
            instances.append(
                Instance(node.identity, node.region or "", path, node.accelerator_domain or "")
            )
        return instances, str(_at(answer, pointers.fields.next_cursor) or "")


def _at(document: Any, pointer: str | None) -> Any:
    """Return the value at an RFC 6901 JSON Pointer, or None if it is absent."""
    if pointer is None:
        return None
    for step in pointer.split("/")[1:]:
        if isinstance(document, list):
            document = {str(index): item for index, item in enumerate(document)}
        key = step.replace("~1", "/").replace("~0", "~")
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _basic(user: str, password: str) -> dict[str, str]:
    return {"Authorization": f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}"}


def _bearer(api: JsonApi, answer: Any, pointer: str) -> dict[str, str]:
    token = _at(answer, pointer)
    if not (token and isinstance(token, str)):
        raise unexpected(api.name)(f"its sign-in gave no token at {pointer}")
    return {"Authorization": f"Bearer {token}"}
