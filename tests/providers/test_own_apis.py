"""`http` and `firebird`, against stand-ins that speak TLS."""

import json
from contextlib import contextmanager

import pytest
from werkzeug import Request, Response

from fabricmap.errors import BadInput, FabricmapError, Permanent
from fabricmap.plugin.provider import Scope
from tests.graph.shapes import tiers
from tests.providers.cabling import discovered, parsed, provider
from tests.rigs.tls import make_certificate
from tests.standins.server import serving

PATHS = {f"n{n}": [f"leaf{n // 3}", "spine"] for n in range(1, 6)}
ITEMS = [{"instance_id": name, "network_path": path} for name, path in PATHS.items()]
GROUPS = [["n[1-2]", "n[3-5]"], ["n[1-5]"]]


@pytest.fixture
def api(tmp_path):
    certificate = make_certificate(tmp_path)

    @contextmanager
    def serve(answer):
        @Request.application
        def app(request):
            said = answer(request)
            return said if isinstance(said, Response) else Response(json.dumps(said))

        with serving(app, ssl_context=certificate) as url:
            yield url, {"caFile": certificate[0]}

    return serve


@pytest.mark.parametrize(
    "paging",
    [
        {"mode": "page"},
        {"mode": "page", "completion": "short"},
        {"mode": "offset"},
        {"mode": "cursor"},
        pytest.param({}, marks=pytest.mark.fault("E20")),
    ],
    ids=str,
)
def test_http_follows_each_kind_of_pages(api, paging):
    def answer(request):
        given = {key: int(value) for key, value in request.args.items()}
        first = given.get("offset", given.get("cursor", 2 * given.get("page", 1) - 2))
        end = first + given["size"]
        return {"items": ITEMS[first:end], "next_cursor": str(end) if ITEMS[end:] else None}

    with api(answer) as (url, trust):
        params = {"request": {"url": url}, "pagination": paging | {"sizeParam": "size"}, **trust}
        assert tiers(discovered("http", None, 2, **params)) == GROUPS
        params["pagination"]["maxPages"] = 2
        with pytest.raises(Permanent, match="maxPages"):
            discovered("http", None, 2, **params)


CLIENT = {"clientId": "me", "clientSecret": "pw"}


@pytest.mark.parametrize(
    ("auth", "creds"),
    [
        ({"type": "basic"}, {"username": "me", "password": "pw"}),
        ({"type": "apiKey", "headerName": "X-Key"}, {"apiKey": "pw"}),
        ({"type": "oauth2", "oauth2": {"tokenUrl": "URL/token"}}, CLIENT),
        ({"type": "oauth2", "oauth2": {"tokenUrl": "URL/token", "authStyle": "form"}}, CLIENT),
        ({"type": "bearer", "bearer": {"url": "URL/token", "tokenPointer": "/a/0"}}, {"key": "pw"}),
    ],
    ids=str,
)
def test_http_signs_in_each_way(api, auth, creds):
    def answer(request):
        shown = (
            request.authorization
            and (request.authorization.token or request.authorization.password),
            request.headers.get("X-Key"),
            request.form.get("client_secret"),
            (request.get_json(silent=True) or {}).get("key"),
        )
        if not {"pw", "t0ken"} & set(shown):
            return Response(status=401)
        return {
            "access_token": "t0ken",
            "a": ["t0ken"],
            "items": ITEMS * (request.path == "/nodes"),
        }

    with api(answer) as (url, trust):
        params = {"request": {"url": f"{url}/nodes"}, **trust}
        params["auth"] = json.loads(json.dumps(auth).replace("URL", url))
        assert tiers(discovered("http", creds, **params)) == GROUPS
        with pytest.raises(Permanent, match="401"):
            discovered("http", dict.fromkeys(creds, "wrong"), **params)


def test_http_refuses_another_host_an_unknown_server_and_a_missing_node(api):
    def answer(request):
        moved = Response(status=302, headers={"Location": "https://localhost:9/"})
        return moved if request.path == "/old" else {"items": ITEMS}

    with api(answer) as (url, trust):
        with pytest.raises(Permanent, match="redirects to"):
            discovered("http", request={"url": f"{url}/old"}, **trust)
        with pytest.raises(FabricmapError, match="certificate"):
            discovered("http", request={"url": url})
        strict, scope = provider("http", request={"url": url}, **trust), Scope({"": {"n9": "n9"}})
        with pytest.raises(Permanent, match="set missingNodes: warn"):
            strict.narrow(strict.discover(Scope()), scope)


def test_http_maps_another_shape():
    fields = {"identity": "/id", "networkPath": "/a~1b", "acceleratorDomain": "/gpu/domain"}
    parsing = {"type": "mapping", "itemsPointer": "/data/nodes", "fields": fields}
    nodes = [{"id": "n1", "a/b": ["leaf"], "gpu": {"domain": "d"}}]
    (instance,) = parsed("http", json.dumps({"data": {"nodes": nodes}}), parsing=parsing).instances
    assert (instance.id, instance.path, instance.domain) == ("n1", ("leaf",), "d")
    with pytest.raises(BadInput, match="has no list at /data/nodes"):
        parsed("http", "{}", parsing=parsing)


def test_firebird_signs_in_and_goes_on_past_an_empty_page(api):
    nodes = [{"nodeId": name, "networkPath": path} for name, path in PATHS.items()]
    pages = {"": (nodes[:2], "a"), "a": ([], "b"), "b": (nodes[2:], "")}

    def answer(request):
        if request.path == "/auth/token":
            assert request.json == {"grantType": "client_credentials", **CLIENT}
            return {"accessToken": "t0ken"}
        assert (request.path, request.authorization.token) == ("/topology/nodes", "t0ken")
        listed, following = pages[request.args.get("pageToken", "")]
        return {"nodes": listed, "nextPageToken": following}

    with api(answer) as (url, trust):
        assert tiers(discovered("firebird", CLIENT, apiUrl=url, **trust)) == GROUPS
    assert tiers(parsed("firebird", json.dumps({"nodes": nodes}))) == GROUPS
