"""Accepts hosts and switches as they are, for `cables --accept` and for the API."""

from collections.abc import Iterable
from math import inf

from pydantic import BaseModel, Field

from fabricmap.errors import unknown
from fabricmap.graph.cables import short_name
from fabricmap.graph.hostlist import expand
from fabricmap.inputs.params import Params
from fabricmap.records.acceptances import accept
from fabricmap.records.schema import StoredCables
from fabricmap.reports.archive import Archive, NotFound
from fabricmap.reports.cables import cabled_sources, cables_at, scheduler_names


class AcceptRequest(Params):
    name: str = Field(
        min_length=1, max_length=10_000, description="A host, a switch, or a host list of them."
    )
    source: str | None = Field(None, description="By default every source that knows the name.")


class Accepted(BaseModel):
    """What an acceptance did.

    Attributes:
        names: The accepted devices as their source spells them, by source.
        closed: The faults that are closed.
        still_open: The faults that affect an accepted host, but are about another device.
    """

    names: dict[str, list[str]] = {}
    closed: list[str] = []
    still_open: list[str] = []


def accept_devices(archive: Archive, request: AcceptRequest) -> Accepted:
    """Store the acceptance, or raise NotFound and store nothing if a name is unknown."""
    kept = cabled_sources(archive, request.source)
    if not kept:
        raise NotFound(
            f"no cables of {request.source or 'any source'} are stored, so there is no fault to "
            "accept"
        )
    records = {name: cables_at(archive, name, versions, inf) for name, versions in kept.items()}
    spellings = {name: _spellings(archive, name, record) for name, record in records.items()}

    def owners(typed: str) -> dict[str, str]:
        exact = {name: known[typed] for name, known in spellings.items() if typed in known}
        short = short_name(typed)
        return exact or {name: known[short] for name, known in spellings.items() if short in known}

    accepted = Accepted()
    is_one_name = any(request.name in known for known in spellings.values())
    for typed in [request.name] if is_one_name else expand(request.name):
        if not (found := owners(typed)):
            devices = {device for known in spellings.values() for device in known.values()}
            raise NotFound(unknown("host or switch", typed, sorted(devices)))
        for source, device in found.items():
            accepted.names.setdefault(source, []).append(device)
    for source, names in accepted.names.items():
        accept(archive.records, source, names, archive.now)
        chosen = set(names)
        for fault in records[source].faults:
            if not chosen.isdisjoint(fault.devices):
                accepted.closed.append(f"{fault.kind}: {fault.message}")
            elif not chosen.isdisjoint(fault.nodes):
                accepted.still_open.append(f"{fault.kind}: {fault.message}")
    return accepted


def _spellings(archive: Archive, source: str, record: StoredCables) -> dict[str, str]:
    """Map each name that an operator may type to the device that it means."""
    devices = record.fabric.devices()
    devices.update(gone.cable.a for gone in record.gone)
    devices.update(device for fault in record.faults for device in fault.devices)
    nodes = {
        node: host for host, node in scheduler_names(archive, source).items() if host in devices
    }
    guids = {id_: name for name, id_ in record.ids.items()}
    return _by_short_name(devices) | guids | nodes | {device: device for device in devices}


def _by_short_name(devices: Iterable[str]) -> dict[str, str]:
    """Map short names to devices.

    A name that two devices share is left out, so that neither is accepted by mistake.
    """
    alike: dict[str, list[str]] = {}
    for device in devices:
        alike.setdefault(short_name(device), []).append(device)
    return {short: names[0] for short, names in alike.items() if len(names) == 1}
