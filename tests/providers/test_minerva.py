"""`minerva`, against a stand-in that speaks TLS, and Topograph's newer `-sim` names."""

import json

import pytest
from werkzeug import Request, Response

from fabricmap.errors import BadInput, FabricmapError, Permanent
from fabricmap.graph.reach import KnownFabric
from fabricmap.plugin.provider import Scope
from tests.providers.cabling import discovered, parsed, provider
from tests.rigs.tls import make_certificate
from tests.standins.server import serving

COLLECTIONS = {"east-west": "eastWest", "nvlink": "nvlink"}


def device(name, role=None, **fields):
    return {"type": "device", "name": name, "role": role, **fields}


def link(near, far, kind="layer2"):
    return {
        "type": "neighbor",
        "neighborType": kind,
        "from": {"device": near},
        "to": {"device": far},
    }


def rack(name, parent, *devices):
    children = [{"type": "device", "name": child} for child in devices]
    return {"type": "rack", "name": name, "parent": parent, "children": children}


LEAVES = {
    f"{unit}-leaf{rail}": hosts for unit, hosts in (("u1", "ab"), ("u2", "cd")) for rail in "12"
}
EAST_WEST = [
    *(device(leaf, "leaf") for leaf in LEAVES),
    *(device(f"spine{number}", "spine") for number in "12"),
    device("a", "server"),
    device("u1-leaf1"),  # repeated, without its role
    device("a-storage", "leaf", fabricType="north-south"),
    device("firewall", "Custom"),
    *(link(leaf, host) for leaf, hosts in LEAVES.items() for host in hosts),
    *(link(f"spine{number}", leaf) for number in "12" for leaf in LEAVES),
    *(link("a-storage", host) for host in "abcd"),
    link("firewall", "u1-leaf1"),
    link("u1-leaf1", "u2-leaf1"),
    link("a", "u2-leaf1", "bgp"),
    {"type": "component", "name": "gpu0"},
]
NVLINK = [
    device("a", rack="r1"),
    device("b", parent="r2"),
    device("c", rack="r2"),
    device("d", parent="u2"),
    device("nvswitch", rack="r1"),
    rack("r2", "u1", "b"),
    rack("r2", "u2", "c"),
]
PATHS = {
    host: (f"{unit}-leaf1", "spine1")
    for unit, hosts in (("u1", "ab"), ("u2", "cd"))
    for host in hosts
}
DOMAINS = {"a": "r1", "b": "u1.r2", "c": "u2.r2", "d": ""}


@pytest.fixture
def minerva(tmp_path):
    """Discovers from a stand-in. A layer is its records, an HTTP status, or one fixed page."""
    certificate = make_certificate(tmp_path)

    def discover(layers=None, key="key", scope=None, **params):
        layers = {"east-west": EAST_WEST, "nvlink": NVLINK} | (layers or {})

        @Request.application
        def app(request):
            assert (request.method, request.path) == ("POST", "/api/v2/export-topology")
            (layer,), limit = request.json["layers"], request.json["deviceLimit"]
            content = layers[layer] if request.headers["X-Api-Key"] == "key" else 403
            if limit > 500 or isinstance(content, int):
                return Response("{}", 400 if limit > 500 else content)
            if isinstance(content, list):
                start = request.json.get("cursor", {"after": [0]})["after"][0]
                content = {
                    "complete": start + limit >= len(content),
                    "nextCursor": {"after": [start + limit]},
                    COLLECTIONS[layer]: {"records": content[start : start + limit]},
                }
            return Response(json.dumps(content))

        with serving(app, ssl_context=certificate) as url:
            params |= {"apiUrl": f"{url}/api", "caFile": certificate[0]}
            return provider("minerva", {"apiKey": key}, **params).discover(scope or Scope())

    return discover


def places(graph):
    return {i.id: i.path for i in graph.instances}, {i.id: i.domain for i in graph.instances}


@pytest.mark.parametrize("page_size", [None, 5, 9000])
def test_switches_have_their_names_and_racks_are_domains(minerva, page_size):
    graph = minerva(scope=Scope(page_size=page_size))
    assert places(graph) == (PATHS, DOMAINS) and graph.findings == ()


def test_a_request_says_which_devices_without_a_role_are_hosts(minerva):
    scope = Scope({"local": {"i-1": "a", "i-2": "c"}})
    assert minerva(scope=scope).by_id.keys() == {"a", "c"}


@pytest.mark.parametrize("trouble", [400, []])
def test_one_layer_is_enough_unless_the_other_is_required(minerva, trouble):
    without_racks = minerva({"nvlink": trouble})
    assert places(without_racks) == (PATHS, dict.fromkeys(PATHS, "")) and without_racks.findings
    only_racks = minerva({"east-west": trouble, "nvlink": [device("a", "server", rack="r1")]})
    assert places(only_racks) == ({"a": ()}, {"a": "r1"}) and only_racks.findings
    for layer in COLLECTIONS:
        with pytest.raises(Permanent):
            minerva({layer: trouble}, failOnEmpty=layer)
    with pytest.raises(Permanent):
        minerva(dict.fromkeys(COLLECTIONS, trouble))


def test_a_failure_costs_no_known_switch_or_domain(minerva):
    with pytest.raises(Permanent, match="400"):
        minerva({"east-west": 400}, scope=Scope(known=KnownFabric({"spine1": "spine1"})))
    findings = minerva({"nvlink": 400}).findings
    assert [f.nodes for f in findings if f.kind == "unanswered"] == [tuple(PATHS)]


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ({"complete": True}, "without the east-west layer"),
        ({"eastWest": {}}, "no nextCursor"),
        ({"eastWest": {}, "nextCursor": 0}, "same page token twice"),
        ({"eastWest": {"records": [{}]}}, r"records\[0\].type"),
        (403, "check apiKey"),
    ],
)
def test_a_broken_export_fails_with_its_cause(minerva, page, cause):
    with pytest.raises(FabricmapError, match=cause):
        minerva({"east-west": page}, failOnEmpty="east-west")


def test_saved_pages_give_the_same_graph_if_none_is_missing():
    saved = [
        {"eastWest": {"records": EAST_WEST[:9]}, "nextCursor": "x"},
        {"nvlink": {"records": NVLINK}, "complete": True},
        {"eastWest": {"records": EAST_WEST[9:]}, "complete": True},
    ]
    assert places(parsed("minerva", json.dumps(saved))) == (PATHS, DOMAINS)
    with pytest.raises(BadInput, match="lacks the last page of the east-west layer"):
        parsed("minerva", json.dumps(saved[:2]))


def test_firebird_sim_has_the_models_switches_and_no_domains():
    model, firebird = (
        discovered(name, modelFileName="nvl72") for name in ("dsx-sim", "firebird-sim")
    )
    assert places(firebird)[0] == places(model)[0] and all(places(model)[1].values())
    assert not any(places(firebird)[1].values())
    with pytest.raises(Permanent, match="api_error is 2"):
        discovered("firebird-sim", api_error=2)
