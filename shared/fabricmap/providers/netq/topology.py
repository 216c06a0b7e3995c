"""The topology graph of one premises, as cables."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field

from fabricmap.graph.fold import Switch
from fabricmap.providers.records import Fault, Id, Name, Record

_HOST_TIER = -1


class _Device(Record):
    id: Id
    name: Name | None = None
    tier: int


class _Tier(Record):
    compounded_nodes: list[_Device] | None = None


class _Link(Record):
    id: str
    size: int | None = Field(None, ge=0, le=1024)  # cables


class Topology(Record):
    nodes: list[_Tier] | None
    links: list[_Link] | None


def read_topology(answer: Any, fault: Fault) -> Topology:
    graphs = answer if isinstance(answer, list) else [answer]
    if len(graphs) > 1:
        raise fault(f"should be a list of one graph, not of {len(graphs):,} items")
    return Topology.read(graphs[0] if graphs else {"nodes": [], "links": []}, fault)


def add_cables(
    cabling: dict[str, Switch], topology: Topology, prefix: str, fault: Fault
) -> Iterable[str]:
    """Returns the names of the hosts."""
    devices = [device for tier in topology.nodes or () for device in tier.compounded_nodes or ()]
    hosts = {each.id: each.name or each.id for each in devices if each.tier == _HOST_TIER}
    switches = {each.id: Switch(each.name or each.id) for each in devices if each.id not in hosts}
    for link in topology.links or ():
        ends = link.id.split("-*-")
        if len(ends) != 2 or not all(end in hosts or end in switches for end in ends):
            raise fault(f"link {link.id[:100]!r} does not join two of the topology's nodes")
        for near, far in (ends, ends[::-1]):
            if near in switches and far in hosts:
                switches[near].hosts += [hosts[far]] * (link.size or 1)
            elif near in switches:
                switches[near].peers += [prefix + far] * (link.size or 1)
    cabling.update((prefix + id_, switch) for id_, switch in switches.items())
    return hosts.values()
