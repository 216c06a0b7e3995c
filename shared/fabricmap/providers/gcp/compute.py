"""Lists instances with google-cloud-compute, zone by zone.

An aggregated list would take fewer calls, but it leaves out a zone that it cannot reach.
"""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any

from google.cloud import compute_v1
from google.protobuf.json_format import MessageToDict

from fabricmap.backends.gcp import call, default_credentials, endpoint_override
from fabricmap.plugin import Deadline, Permanent, Scope, Transient, pages, unknown
from fabricmap.providers.gcp import ANY_VALUE, REGION, ZONE, GcpParams, last_part

_MAX_PAGE = 500
_ZONES_AT_ONCE = 8
_INCOMPLETE = ("UNREACHABLE", "PARTIAL_SUCCESS")
_INSTANCE_FIELDS = (
    "id",
    "name",
    "hostname",
    "zone",
    "status",
    "machineType",
    "labels",
    "networkInterfaces.networkIP",
    "networkInterfaces.ipv6Address",
    "resourceStatus.physicalHostTopology",
)


def list_instances(params: GcpParams, scope: Scope, deadline: Deadline) -> list[Any]:
    """Return the instances' records, in the form that gcloud prints."""
    credentials, own_project = default_credentials()
    project = params.project_id or own_project
    if not project:
        raise Permanent("the credentials belong to no project: set the parameter project_id")
    connection = {
        "credentials": credentials,
        "client_options": {"api_endpoint": endpoint_override("compute")},
    }

    def all_zones() -> list[str]:
        with compute_v1.ZonesClient(**connection) as client:
            what, request = f"the zones of {project}", {"project": project}
            zones = _items(what, "compute.zones.list", client, request, ("name",), deadline)
            return [zone["name"] for zone in zones]

    def in_zone(zone: str) -> list[Any]:
        request = {
            "project": project,
            "zone": zone,
            "max_results": min(scope.page_size or _MAX_PAGE, _MAX_PAGE),
            "filter": _label_filter(params) or None,
        }
        what, permission = f"the instances of {project} in {zone}", "compute.instances.list"
        with compute_v1.InstancesClient(**connection) as client:
            return list(_items(what, permission, client, request, _INSTANCE_FIELDS, deadline))

    with ThreadPoolExecutor(_ZONES_AT_ONCE) as pool:
        answers = pool.map(in_zone, _zones(params, scope, all_zones))
        return [record for records in answers for record in records]


def _zones(params: GcpParams, scope: Scope, all_zones: Callable[[], list[str]]) -> list[str]:
    places = {*params.zones, *params.regions} or set(map(last_part, scope.nodes))
    if not places or "" in places:
        return all_zones()
    for place in places:
        if not re.fullmatch(f"{ZONE}|{REGION}", place):
            raise Permanent(
                f"nodes: region {place[:100]!r} is not a zone or region of Compute Engine, such "
                "as us-central1-a or us-central1"
            )
    zones = {place for place in places if re.fullmatch(ZONE, place)}
    if regions := places - zones:
        region_of = {zone: zone.rpartition("-")[0] for zone in all_zones()}
        if absent := regions - set(region_of.values()):
            raise Permanent(unknown("region", min(absent), set(region_of.values())))
        zones |= {zone for zone, region in region_of.items() if region in regions}
    return sorted(zones)


def _label_filter(params: GcpParams) -> str:
    """Return a server-side filter that makes the answer smaller.

    It may let too much through, as for a list or an empty value, so `_in_scope` checks the labels
    again.
    """
    return " ".join(
        f"(labels.{key}:*)"
        if isinstance(value, list) or value in (ANY_VALUE, "")
        else f'(labels.{key} = "{value}")'
        for key, value in params.labels.items()
    )


def _items(
    what: str,
    permission: str,
    client: Any,
    request: dict[str, Any],
    fields: tuple[str, ...],
    deadline: Deadline,
) -> Iterator[Any]:
    """Yield the items of every page of a list.

    The SDK's pager is not used, because it neither retries within a deadline nor notices warnings
    about incomplete answers.
    """
    mask = ",".join(["nextPageToken", "warning", *(f"items.{field}" for field in fields)])

    def attempt(token: str, timeout: float) -> Any:
        pager = client.list(
            request | {"page_token": token or None},
            retry=None,
            timeout=timeout,
            metadata=[("x-goog-fieldmask", mask)],
        )
        page = next(pager.pages)
        return MessageToDict(type(page).pb(page))

    def fetch(token: str) -> tuple[list[Any], str]:
        page = call(f"list {what}", permission, partial(attempt, token), deadline)
        if (code := page.get("warning", {}).get("code")) in _INCOMPLETE:
            raise Transient(f"cannot list {what}: the answer is incomplete ({code})")
        return page.get("items", []), page.get("nextPageToken", "")

    return chain.from_iterable(pages("Compute Engine", fetch))
