"""Nautobot: the switches, and the hosts that their cables lead to, by GraphQL."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from pydantic import AliasChoices, Field, model_validator

from fabricmap.plugin import (
    BadInput,
    FabricmapError,
    Graph,
    Permanent,
    Scope,
    Text,
    pages,
    parse_json,
)
from fabricmap.plugin.cables import Cable, CabledProvider, Wiring, device_ids
from fabricmap.plugin.http import JsonApi
from fabricmap.plugin.listings import Fault, Id, Name, Record, distinct, unexpected
from fabricmap.providers.inventories.base import (
    Inventory,
    InventoryParams,
    TokenCredentials,
    open_api,
)

_PAGE_SIZE = 100
_DEVICE = "id name serial role { name } status { name }"
# `connected_interface` follows patch panels, at which `cable_peer_interface` is null.
_PEER = f"connected_interface {{ name device {{ {_DEVICE} }} }}"
_INTERFACES = f"interfaces(has_cable: true) {{ name cable {{ status {{ name }} }} {_PEER} }}"
_NOT_IN_USE = ("planned", "decommissioning")  # Nautobot traces these too


class NautobotParams(InventoryParams):
    location: list[Id] = Field([], description="Only the hosts on switches at these locations.")
    platform: list[Id] = Field([], description="Only the hosts on switches of these platforms.")
    exclude_statuses: list[Id] = Field(
        ["Deleted"], description="Leave out devices with these statuses; `null` leaves out none."
    )

    @model_validator(mode="before")
    @classmethod
    def _null_is_none(cls, data: Any) -> Any:
        is_null = isinstance(data, dict) and data.get("excludeStatuses", []) is None
        return {**data, "excludeStatuses": []} if is_null else data

    @model_validator(mode="after")
    def _has_roles(self) -> Self:
        if not (self.input or (self.device_role and self.switch_roles)):
            raise ValueError("give deviceRole and switchRoles, each a list of role names")
        return self


class _Named(Record):
    name: Name = ""


class _Device(Record):
    id: Id
    name: Name | None = None
    serial: Name | None = None
    role: _Named | None = None
    status: _Named | None = None

    def has_role(self, roles: Iterable[str]) -> bool:
        return self.role is not None and self.role.name.lower() in map(str.lower, roles)


class _Peer(Record):
    name: Name
    device: _Device | None = None  # null where the token may not see it


class _Cable(Record):
    status: _Named | None = None


class _Interface(Record):
    name: Name
    cable: _Cable | None = None
    peer: _Peer | None = Field(
        None, validation_alias=AliasChoices("connected_interface", "cable_peer_interface")
    )


class _Listed(_Device):
    interfaces: list[_Interface] = Field(default_factory=list)

    def peers(self) -> Iterator[tuple[str, str, _Device]]:
        for interface in self.interfaces:
            status = interface.cable and interface.cable.status
            if (
                interface.peer
                and interface.peer.device
                and not (status and status.name.lower() in _NOT_IN_USE)
            ):
                yield interface.name, interface.peer.name, interface.peer.device


class _Data(Record):
    devices: list[_Listed]


class _Problem(Record):
    message: str


class _Answer(Record):
    data: Any = None
    errors: list[_Problem] | None = None

    @classmethod
    def devices(cls, document: Any, fault: Fault) -> list[_Listed]:
        answer = cls.read(document, fault)
        if answer.errors:
            raise fault(f"the query failed: {answer.errors[0].message[:300]}")
        return _Data.read(answer.data, fault).devices


class NautobotProvider(CabledProvider[NautobotParams]):
    """Asks Nautobot's GraphQL API. It takes Topograph's parameters."""

    Params = NautobotParams
    Credentials = TokenCredentials
    absence = "Nautobot has no cable from it to a switch"
    # The other names of each host, from the last read.
    _other_names: Mapping[str, tuple[str, ...]] = {}

    def parse_cables(self, text: Text) -> Wiring:
        def fault(problem: str) -> BadInput:
            return text.fault(f"not Nautobot's answer to a query for devices: {problem}")

        data = parse_json(text)
        answers = data if isinstance(data, list) else [data]
        return self._wiring([device for page in answers for device in _Answer.devices(page, fault)])

    def scan(self, scope: Scope) -> Wiring:
        params, size = self.params, scope.page_size or _PAGE_SIZE
        filters = {
            "role": params.switch_roles,
            "location": params.location,
            "platform": params.platform,
        }
        listed = last = list(self._devices(filters, size))
        if not listed:
            raise Permanent(
                f"{self._api.name} shows no device with one of switchRoles; check them, and "
                "`location` and `platform`, which select switches"
            )
        hosts = {
            peer.id
            for switch in filter(self._counts, listed)
            for _, _, peer in switch.peers()
            if peer.has_role(params.device_role)
        }
        seen = {switch.id for switch in listed}
        # Follow the cables to further switches, since a spine may be outside the filters.
        while last:
            peers = (
                peer for device in last if self._counts(device) for _, _, peer in device.peers()
            )
            ids = sorted({p.id for p in peers if p.has_role(params.switch_roles)} - seen)
            seen.update(ids)
            batches = (ids[first : first + size] for first in range(0, len(ids), size))
            last = [
                device for batch in batches for device in self._devices({"id": batch}, size + 1)
            ]
            listed = [*listed, *last]
        return self._wiring(listed, hosts)

    def fold(self, wiring: Wiring, fault: Callable[[str], FabricmapError]) -> Graph:
        graph = super().fold(wiring, fault)
        named = (
            instance._replace(names=self._other_names.get(instance.id, ()))
            for instance in graph.instances
        )
        return replace(graph, instances=tuple(named))

    @cached_property
    def _api(self) -> JsonApi:
        url = (self.params.endpoint or "").rstrip("/").removesuffix("/api/graphql")
        return open_api("Nautobot", url, self.params, self.context, self.credentials)

    def _devices(self, filters: Mapping[str, list[str]], size: int) -> Iterator[_Listed]:
        given = {key: values for key, values in filters.items() if values}
        declared = "".join(f", ${key}: [String]" for key in given)
        used = "".join(f", {key}: ${key}" for key in given)
        query = (
            f"query ($limit: Int, $offset: Int{declared}) "
            f"{{ devices(limit: $limit, offset: $offset{used}) {{ {_DEVICE} {_INTERFACES} }} }}"
        )

        def fetch(token: str) -> tuple[list[_Listed], str]:
            offset = int(token or 0)
            body = {"query": query, "variables": {**given, "limit": size, "offset": offset}}
            page = _Answer.devices(
                self._api.post("/api/graphql/", body), unexpected(self._api.name)
            )
            return page, str(offset + size) if len(page) == size else ""

        return (device for page in pages(self._api.name, fetch) for device in page)

    def _counts(self, device: _Device) -> bool:
        excluded = map(str.lower, self.params.exclude_statuses)
        return not (device.status and device.status.name.lower() in excluded)

    def _wiring(self, listed: list[_Listed], asked_for: set[str] | None = None) -> Wiring:
        params, inventory = self.params, Inventory()
        devices: dict[str, _Device] = {
            device.id: device for device in listed if self._counts(device)
        }
        for near in filter(self._counts, listed):
            for port, far_port, peer in near.peers():
                if self._counts(peer):
                    devices.setdefault(peer.id, peer)
                    inventory.cables.append(Cable(near.id, port, peer.id, far_port))
        inventory.names = {key: device.name or "" for key, device in devices.items()}
        ids = device_ids(inventory.names)
        self._other_names = {
            ids[key]: distinct(device.name, key, device.serial) for key, device in devices.items()
        }
        hosts = {key for key, device in devices.items() if device.has_role(params.device_role)}
        switches = (key for key, device in devices.items() if device.has_role(params.switch_roles))
        return inventory.wiring(switches, hosts if asked_for is None else asked_for)
