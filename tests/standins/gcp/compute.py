"""Compute Engine's lists: 500 to a page at most, label filters and field masks."""

import re

import flask

from tests.standins.gcp.errors import refuse

ZONES = ("europe-west4-b", "us-central1-a", "us-central1-b")
_TERM = re.compile(r'\(labels\.([\w-]+)(?::\*| = "([\w-]+)")\) ?')


def instance(number, place="", *, zone="us-central1-a", kind="a4x-highgpu-4g", **fields):
    """`place` is `CLUSTER/BLOCK/SUBBLOCK`. Ids lie above what a float can hold."""
    zone_url = f"https://www.googleapis.com/compute/v1/projects/demo-project/zones/{zone}"
    levels = zip(("cluster", "block", "subblock"), place.split("/"), strict=False)
    topology = {"host": f"host{number}"} | {level: id_ for level, id_ in levels if id_}
    return {
        "id": str(2**63 + number),
        "name": f"gpu-{number}",
        "zone": zone_url,
        "status": "RUNNING",
        "machineType": f"{zone_url}/machineTypes/{kind}",
        "networkInterfaces": [{"name": "nic0", "networkIP": f"10.0.{number >> 8}.{number & 255}"}],
        "metadata": {"items": [{"key": "startup-script", "value": "true"}]},
        "resourceStatus": {"physicalHostTopology": topology},
    } | fields


class Compute:
    def __init__(self, cloud):
        self._cloud = cloud
        self.instances = []
        self.unreachable = set()
        self.pages = []  # (zone, the answer)
        zones = "/compute/v1/projects/<project>/zones"
        cloud.app.add_url_rule(zones, view_func=self._zones)
        cloud.app.add_url_rule(f"{zones}/<zone>/instances", view_func=self._instances)

    def _zones(self, project):
        self._cloud.authorize("compute.zones.list", f"projects/{project}")
        return _page([{"name": zone, "status": "UP"} for zone in ZONES])

    def _instances(self, project, zone):
        self._cloud.authorize("compute.instances.list", f"projects/{project}")
        wanted = flask.request.args.get("filter", "")
        if zone not in ZONES:
            return refuse(400, f"Invalid value for field 'zone': '{zone}'. Unknown zone.")
        if _TERM.sub("", wanted):
            return refuse(400, "Invalid list filter expression.", "invalid")
        if zone in self.unreachable:
            return _masked({"warning": {"code": "UNREACHABLE", "message": "Try again later."}})
        found = [each for each in self.instances if each["zone"].endswith(f"/{zone}")]
        for key, value in _TERM.findall(wanted):
            found = [each for each in found if key in each.get("labels", {})]
            found = [each for each in found if value in ("", each["labels"][key])]
        self.pages.append((zone, page := _page(found)))
        return page


def _page(items):
    size = flask.request.args.get("maxResults", 500, int)
    start = flask.request.args.get("pageToken", 0, int)
    if not 0 < size <= 500:
        flask.abort(refuse(400, "Invalid value for field 'maxResults'.", "invalid"))
    page = {"kind": "compute#list"} | ({"items": items[start : start + size]} if items else {})
    if start + size < len(items):
        page["nextPageToken"] = str(start + size)
    return _masked(page)


def _masked(answer):
    mask = flask.request.headers.get("X-Goog-FieldMask")
    return _keep(answer, [path.split(".") for path in mask.split(",")]) if mask else answer


def _keep(value, paths):
    if [] in paths:
        return value
    if isinstance(value, list):
        return [_keep(item, paths) for item in value]
    below = {key: [path[1:] for path in paths if path[0] == key] for key in value}
    return {key: _keep(value[key], rest) for key, rest in below.items() if rest}
