"""Replays what NetBox 4.7.3 and Nautobot 3.3.0 really answered, trimmed of links and labels.

Each had gpu1 to gpu4 on two leaves under a spine; gpu4 behind two patch panels; gpu5 on a planned
cable; and the leaves' management ports on oob1. A changed query needs a new recording.
Nautobot's recorded devices are served by a stand-in, which applies the query's filters.
"""

import json
from pathlib import Path

import pytest
from werkzeug import Request, Response

from fabricmap.errors import BadInput, FabricmapError, Permanent
from tests.graph.shapes import tiers
from tests.providers.cabling import discovered, parsed
from tests.rigs.tls import make_certificate
from tests.standins.server import serving

ROLES = {"deviceRole": ["gpu"], "switchRoles": ["leaf", "spine"]}
PLACES = {"netbox": {"site": ["hall"]}, "nautobot": {"location": ["Hall"]}}
TOKENS = {"netbox": "Bearer nbt_key.t0ken", "nautobot": "Token t0ken"}
GROUPS = [["gpu[1-2]", "gpu[3-4]"], ["gpu[1-4]"]]
both = pytest.mark.parametrize("name", PLACES)


def recording(name):
    return list(map(json.loads, (Path(__file__).parent / f"{name}.jsonl").read_text().splitlines()))


def nautobot_reply(body):
    """Both leaves are in Hall, leaf1 in its Row1, and the spine is elsewhere."""
    locations = {"leaf1": ["Hall", "Row1"], "leaf2": ["Hall"], "spine1": ["Core"]}
    recorded, asked = recording("nautobot"), body["variables"]
    assert body["query"] in [call["body"]["query"] for call in recorded]
    devices = [
        device
        for call in recorded
        for device in call["reply"]["data"]["devices"]
        if device["id"] in asked.get("id", ())
        or (
            device["role"]["name"] in asked.get("role", ())
            and asked["location"][0] in locations.get(device["name"], ())
        )
    ]
    return {"data": {"devices": devices[asked["offset"] :][: asked["limit"]]}}


@pytest.mark.fault("E30")
def test_nautobots_filters_select_switches_whose_hosts_then_count():
    app = Request.application(lambda request: Response(json.dumps(nautobot_reply(request.json))))
    with serving(app) as url:
        graph = discovered("nautobot", {"token": "t"}, 1, endpoint=url, **ROLES, location=["Row1"])
    assert tiers(graph) == [["gpu[1-2]"], ["gpu[1-2]"]]


@both
def test_live_through_panels_and_without_planned_cables(name, tmp_path):
    @Request.application
    def app(request):
        if request.headers["Authorization"] != TOKENS[name]:
            return Response('{"detail": "Invalid token"}', 403)
        if name == "nautobot":
            return Response(json.dumps(nautobot_reply(request.json)))
        asked = request.full_path.rstrip("?"), request.get_json(silent=True)
        (reply,) = (e["reply"] for e in recording(name) if (e["call"], e["body"]) == asked)
        return Response(json.dumps(reply))

    certificate, creds = make_certificate(tmp_path), {"token": TOKENS[name].split()[1]}
    with serving(app, ssl_context=certificate) as url:
        params = {"endpoint": url, **ROLES, **PLACES[name]}
        graph = discovered(name, creds, 4, **params, caFile=certificate[0])
        with pytest.raises(FabricmapError, match="certificate"):
            discovered(name, creds, 4, **params)
        with pytest.raises(Permanent, match="may view devices"):
            discovered(name, {"token": "other"}, 4, **params, caFile=certificate[0])
    assert tiers(graph) == GROUPS and len(graph.cables.cables) == 6


@both
def test_saved_pages(name):
    pages = [each["reply"] for each in recording(name) if "/devices/" not in each["call"]]
    roles = {"switches": "leaf|spine"} if name == "netbox" else ROLES
    assert tiers(parsed(name, json.dumps(pages), **roles)) == GROUPS


def test_an_incomplete_answer_is_refused():
    with pytest.raises(BadInput, match="lacks its later pages"):
        parsed("netbox", json.dumps(recording("netbox")[0]["reply"]))
    with pytest.raises(BadInput, match="the query failed: too deep"):
        parsed("nautobot", '{"data": {"devices": []}, "errors": [{"message": "too deep"}]}')
