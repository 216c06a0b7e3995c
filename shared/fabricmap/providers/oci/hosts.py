"""Reads compute hosts, in the forms of the API, the CLI and the metadata service."""

from collections.abc import Mapping
from sys import intern
from typing import Any

from fabricmap.plugin import MAX_NAME_LENGTH, MAX_NODES, Instance, Text, parse_json
from fabricmap.plugin.listings import Page

COMMAND = "`oci compute compute-host list --all`"
ID_PATTERN = r"ocid1\.instance\..+"

# Each value's key in the API, the CLI, a capacity topology's list and the metadata service.
_INSTANCE = ("instanceId", "instance-id")
_TIERS = (
    ("localBlockId", "local-block-id", "compute-local-block-id", "customerLocalBlock"),
    ("networkBlockId", "network-block-id", "compute-network-block-id", "customerNetworkBlock"),
    ("hpcIslandId", "hpc-island-id", "compute-hpc-island-id", "customerHPCIslandId"),
)
_FABRIC = ("gpuMemoryFabricId", "gpu-memory-fabric-id", "customerGpuMemoryFabric")
_HOST_KEYS = frozenset(_INSTANCE).union(*_TIERS)


def text_of(record: Mapping[str, Any], *keys: str) -> str:
    """Return the first of these keys' values that is set. Raise ValueError for an invalid id."""
    for key in keys:
        if (value := record.get(key)) is not None:
            if not isinstance(value, str) or len(value) > MAX_NAME_LENGTH:
                raise ValueError(f"{key} should be text of at most {MAX_NAME_LENGTH} characters")
            return value.strip()
    return ""


def instance_on(host: Mapping[str, Any]) -> Instance:
    """Return the instance on a host. Its id is "" if the host is idle, and any tier may be ""."""
    path = tuple(intern(text_of(host, *keys)) for keys in _TIERS)
    instance = Instance(text_of(host, *_INSTANCE), "", path, intern(text_of(host, *_FABRIC)))
    return in_rack(instance, rack_of(host))


def rack_of(host: Mapping[str, Any]) -> str:
    """Return a host's rack, or "".

    Only the record of a single host has it, in a part that Oracle does not document.
    """
    details = host.get("additionalData") or host.get("additional-data")
    location = details.get("locationDetails") if isinstance(details, dict) else None
    return text_of(location, "rack") if isinstance(location, dict) else ""


def in_rack(instance: Instance, rack: str) -> Instance:
    if rack and instance.domain:
        return instance._replace(subdomain=f"{instance.domain}.{rack}")
    return instance


def read_hosts(text: Text) -> Page:
    """Read the saved output of `oci compute compute-host list`."""
    document, instances = parse_json(text), []
    for number, host in enumerate(_records(document, text), 1):
        try:
            instance = instance_on(host)
        except ValueError as error:
            raise text.fault(f"host {number}: {error}") from None
        if instance.id:
            instances.append(instance)
    if not instances:
        raise text.fault("no compute host in it has an instance")
    has_more = isinstance(document, dict) and document.get("opc-next-page")
    return Page(instances, more="opc-next-page" if has_more else "")


def _records(found: Any, text: Text) -> list[dict[str, Any]]:
    for wrapper in ("data", "items"):
        found = found.get(wrapper, found) if isinstance(found, dict) else found
    records = found if isinstance(found, list) else [found]
    if len(records) > MAX_NODES:
        raise text.fault(f"{len(records):,} hosts are over the limit of {MAX_NODES:,}")
    if not all(isinstance(record, dict) for record in records) or (
        records and all(_HOST_KEYS.isdisjoint(record) for record in records)
    ):
        raise text.fault(f"is not the JSON that {COMMAND} prints")
    return records
