"""NetQ's answers: the topology graph of one premises as cables, and NVLink domains."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import Field

from fabricmap.plugin import MAX_NODES, BadInput, Finding, Graph, Node, Permanent, Transient, join
from fabricmap.plugin.cables import Cable, Switch
from fabricmap.plugin.http import JsonApi, Refused
from fabricmap.plugin.listings import NIL_UUID, Fault, Id, Name, Record

COMPUTE_NODES = "/nmx/v1/compute-nodes"


class _ComputeNode(Record):
    name: Name | None = Field(None, alias="Name")
    hostname: Name | None = Field(None, alias="Hostname")  # since NetQ 5.1
    domain: Name | None = Field(alias="DomainUUID")


class ComputeNodes(Record):
    nodes: list[_ComputeNode] | None


def list_compute_nodes(api: JsonApi, fault: Fault) -> list[_ComputeNode]:
    """List the NVLink compute nodes.

    This asks again past the end of the list, in case the server has split it into pages.
    """
    nodes: list[_ComputeNode] = []
    pages: list[Any] = []
    while len(nodes) <= MAX_NODES:
        try:
            answer = api.get(COMPUTE_NODES, {"offset": len(nodes) or None})
        except Refused as error:
            if len(pages) == 1 and error.status == 400:  # the server takes no offset
                return nodes
            raise Permanent(str(error)) if pages else error from None
        page = ComputeNodes.read({"nodes": answer}, fault).nodes
        if not page or pages == [page]:  # a repeated first page means that the offset is ignored
            return nodes
        if page in pages:
            raise Transient(f"{api.name} gave the same page twice, so its list never ends")
        pages.append(page)
        nodes += page
    raise Permanent(f"{api.name} lists more than the limit of {MAX_NODES:,} compute nodes")


def with_domains(graph: Graph, listed: Iterable[_ComputeNode]) -> Graph:
    domains_of: dict[str, set[str]] = {}
    for record in listed:
        if (name := record.hostname or record.name) and record.domain and record.domain != NIL_UUID:
            domains_of.setdefault(name, set()).add(record.domain)
    sure = {name: min(domains) for name, domains in domains_of.items() if len(domains) == 1}
    matched = join(graph, list(map(Node, sure))).matched
    domains = {instance.id: sure[name] for name, instance in matched.items()}
    instances = tuple(
        instance._replace(domain=domains.get(instance.id, "")) for instance in graph.instances
    )
    findings = graph.findings
    if unused := domains_of.keys() - matched.keys():
        problem = (
            "these NVLink compute nodes get no domain, because they match no cabled host or are "
            "in two domains"
        )
        advice = (
            "Jobs are not placed by NVLink domain on a node without one. Check their host names "
            "and domains in NetQ"
        )
        findings += (Finding.about("unknown", problem, unused, advice),)
    return replace(graph, instances=instances, findings=findings)


_HOST_TIER = -1

R = TypeVar("R", bound=Record)


class _Device(Record):
    id: Id
    name: Name | None = None
    tier: int


class _Tier(Record):
    compounded_nodes: list[Any] | None = None  # read one by one, like the links


class _End(Record):
    node: Name = ""
    interface: Name | None = None


class _Strand(Record):
    interfaces: tuple[_End, ...] = ()


class _Link(Record):
    id: str
    size: int | None = Field(None, ge=0, le=1024)  # the number of cables
    compounded_links: Any = None  # the cables' ports, which the tree does not need

    def ports(self, near: str, far: str) -> list[tuple[str, str]]:
        """Return the two ports of each cable, which are "" where NetQ does not give them."""
        pairs = []
        strands = self.compounded_links if isinstance(self.compounded_links, list) else []
        for strand in _readable(_Strand, strands, []):
            port = {end.node: end.interface or "" for end in strand.interfaces}
            pairs.append((port.get(near, ""), port.get(far, "")))
        size = self.size or 1
        return (pairs + [("", "")] * size)[:size]


class Topology(Record):
    nodes: list[_Tier] | None
    links: list[Any] | None


def read_topology(answer: Any, fault: Fault) -> Topology:
    graphs = answer if isinstance(answer, list) else [answer]
    if len(graphs) > 1:
        raise fault(f"should be a list of one graph, not of {len(graphs):,} items")
    return Topology.read(graphs[0] if graphs else {"nodes": [], "links": []}, fault)


def add_cables(
    cabling: dict[str, Switch], cables: list[Cable], topology: Topology, prefix: str, fault: Fault
) -> tuple[Iterable[str], list[Finding]]:
    """Add one premises' switches and cables.

    Return the names of its hosts, and findings for the nodes and links that were left out.
    """
    listed = [device for tier in topology.nodes or () for device in tier.compounded_nodes or ()]
    odd_nodes: list[str] = []
    devices = list(_readable(_Device, listed, odd_nodes))
    hosts = {device.id: device.name or device.id for device in devices if device.tier == _HOST_TIER}
    switches = {
        device.id: Switch(device.name or device.id) for device in devices if device.id not in hosts
    }
    links = topology.links or []
    odd_links: list[str] = []
    for link in _readable(_Link, links, odd_links):
        ends = link.id.split("-*-")
        if len(ends) != 2 or not all(end in hosts or end in switches for end in ends):
            odd_links.append(f"{link.id[:100]!r} does not join two of the topology's nodes")
            continue
        a, b = (hosts.get(end, prefix + end) for end in ends)
        cables += [Cable(a, a_port, b, b_port) for a_port, b_port in link.ports(*ends)]
        for near, far in (ends, ends[::-1]):
            if near in switches and far in hosts:
                switches[near].hosts += [hosts[far]] * (link.size or 1)
            elif near in switches:
                switches[near].peers += [prefix + far] * (link.size or 1)
    cabling.update((prefix + id_, switch) for id_, switch in switches.items())
    return hosts.values(), [
        *_left_out("nodes", odd_nodes, len(listed), fault),
        *_left_out("links", odd_links, len(links), fault),
    ]


def _readable(model: type[R], items: list[Any], problems: list[str]) -> Iterator[R]:
    for item in items:
        try:
            yield model.read(item, BadInput)
        except BadInput as error:
            name = item.get("id") if isinstance(item, dict) else None
            problems.append(f"{name[:100]!r}: {error}" if isinstance(name, str) else str(error))


def _left_out(what: str, problems: list[str], total: int, fault: Fault) -> Iterator[Finding]:
    """Report the unusable records that were left out. Raise an error if most are unusable."""
    if not problems:
        return
    summary = f"{len(problems):,} of {total:,} {what} cannot be used (the first: {problems[0]})"
    if 2 * len(problems) > total:
        raise fault(summary)
    message = (
        f"in NetQ's topology, {summary}, and are left out. Jobs are placed by the rest. Check the "
        "NetQ agent and LLDP on those devices with `netq show agents`"
    )
    yield Finding("incomplete", message)
