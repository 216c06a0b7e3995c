"""NetBox: the connected interfaces of the switches."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import Field

from fabricmap.plugin import BadInput, Scope, Text, pages, parse_json
from fabricmap.plugin.cables import Cable, CabledProvider, Wiring
from fabricmap.plugin.http import JsonApi, Refused
from fabricmap.plugin.listings import Fault, Id, Name, Record, unexpected
from fabricmap.providers.inventories.base import (
    Inventory,
    InventoryParams,
    TokenCredentials,
    open_api,
)

_PAGE_SIZE = 1000
_FIELDS = "device,name,mgmt_only,connected_endpoints,connected_endpoints_type"


class NetboxParams(InventoryParams):
    site: list[Id] = Field([], description="Only devices at these sites. NetBox takes slugs.")


class _Device(Record):
    id: int
    name: Name | None = None

    @property
    def key(self) -> str:
        return f"device-{self.id}"


class _Endpoint(Record):
    device: _Device
    name: Name


class _Interface(_Endpoint):
    mgmt_only: bool = False
    connected_endpoints: list[dict[str, Any]] | None = None
    connected_endpoints_type: str | None = None


class _Page(Record):
    results: list[dict[str, Any]]
    next: str | None = None


class NetboxProvider(CabledProvider[NetboxParams]):
    """Asks NetBox's REST API for the interfaces of the devices with `switchRoles`."""

    Params = NetboxParams
    Credentials = TokenCredentials
    absence = "NetBox has no connected cable to it"

    def parse_cables(self, text: Text) -> Wiring:
        def fault(problem: str) -> BadInput:
            return text.fault(f"not NetBox's answer to /api/dcim/interfaces/: {problem}")

        data = parse_json(text)
        saved = [
            _Page.read(answer, fault) for answer in (data if isinstance(data, list) else [data])
        ]
        if saved and saved[-1].next:
            raise text.fault("lacks its later pages; save them all, as a JSON list of pages")
        inventory, _ = _read((record for page in saved for record in page.results), fault)
        return inventory.wiring((), ())

    def scan(self, scope: Scope) -> Wiring:
        params = self.params
        url = (params.endpoint or "").rstrip("/").removesuffix("/api")
        api = open_api("NetBox", url, params, self.context, self.credentials)
        fault, where = (
            unexpected(api.name),
            {"site": params.site, "limit": scope.page_size or _PAGE_SIZE},
        )
        query = {"connected": "true", "device_role": params.switch_roles, "fields": _FIELDS}
        inventory, owners = _read(_listed(api, "interfaces", query | where), fault)
        hosts = set()
        if params.device_role:
            devices = _listed(api, "devices", {"role": params.device_role, "fields": "id"} | where)
            hosts = {_Device.read(device, fault).key for device in devices}
            if hosts.isdisjoint(inventory.names):
                raise BadInput("no device with a role in deviceRole has a cable to a switch")
        return inventory.wiring(owners if params.switch_roles else (), hosts)


def _listed(api: JsonApi, kind: str, query: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield every record of a list.

    Pages are fetched by offset, because behind a proxy `next` may name another host.
    """

    def fetch(token: str) -> tuple[_Page, str]:
        offset = int(token or 0)
        try:
            answer = api.get(f"/api/dcim/{kind}/", {**query, "ordering": "id", "offset": offset})
        except Refused as error:
            if error.status != 400:
                raise
            raise BadInput(f"{error}; give roles and sites by their slugs") from None
        page = _Page.answered(api.name, answer)
        return page, str(offset + len(page.results)) if page.next else ""

    return (record for page in pages(api.name, fetch) for record in page.results)


def _read(records: Iterable[dict[str, Any]], fault: Fault) -> tuple[Inventory, set[str]]:
    """Return the cables of these interfaces, and the keys of the devices that have them."""
    inventory, owners = Inventory(), set()
    for record in records:
        near = _Interface.read(record, fault)
        if near.mgmt_only or near.connected_endpoints_type != "dcim.interface":
            continue
        owners.add(near.device.key)
        for far in (_Endpoint.read(endpoint, fault) for endpoint in near.connected_endpoints or ()):
            inventory.names |= {
                device.key: device.name or "" for device in (near.device, far.device)
            }
            inventory.cables.append(Cable(near.device.key, near.name, far.device.key, far.name))
    return inventory, owners
