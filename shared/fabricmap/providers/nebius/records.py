"""ListInstancesResponse as JSON: snake_case from the `nebius` command, camelCase from protobuf."""

from collections.abc import Iterator

from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from fabricmap.graph import Instance
from fabricmap.providers.listings import JsonPage
from fabricmap.providers.records import Id, Name, Record, distinct

_RUNNING = ("RUNNING", "UPDATING", "")
_GONE = ("STOPPED", "DELETING")


class _Message(Record):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


class _Metadata(_Message):
    id: Id
    name: Name | None = None


class _Spec(_Message):
    hostname: Name | None = None
    nvl_instance_group_id: Name | None = None


class _Address(_Message):
    address: Name = ""


class _Interface(_Message):
    ip_address: _Address | None = None
    fqdn: Name | None = None


class _Path(_Message):
    path: list[Name] | None = None  # root first


class _Status(_Message):
    state: Name | None = None
    network_interfaces: list[_Interface] | None = None
    infiniband_topology_path: _Path | None = None


class _Instance(_Message):
    metadata: _Metadata
    spec: _Spec | None = None
    status: _Status | None = None


class InstanceList(JsonPage, _Message):
    listed_under = "items"
    token_key = "next_page_token"
    items: list[_Instance] | None = None  # protobuf leaves out an empty list
    next_page_token: str | None = None

    def next_token(self) -> str:
        return self.next_page_token or ""

    def instances(self, region: str = "") -> Iterator[Instance]:
        for each in self.items or ():
            spec, status = each.spec or _Spec(), each.status or _Status()
            state = (status.state or "").upper()
            fabric = status.infiniband_topology_path
            path = tuple(reversed((fabric and fabric.path) or []))
            if state in _GONE or not (any(path) or state in _RUNNING):
                continue
            interfaces = status.network_interfaces or ()
            cidrs = (
                interface.ip_address.address for interface in interfaces if interface.ip_address
            )
            fqdns = (interface.fqdn for interface in interfaces)
            yield Instance(
                each.metadata.id,
                region,
                path,
                spec.nvl_instance_group_id or "",
                names=distinct(spec.hostname, each.metadata.name, *fqdns),
                addresses=distinct(*(cidr.partition("/")[0] for cidr in cidrs)),
            )
