"""NVLink domains, from the list of compute nodes."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from pydantic import Field

from fabricmap.backends.http import JsonApi, Refused
from fabricmap.errors import Permanent, Transient
from fabricmap.graph import Finding, Graph
from fabricmap.graph.join import Node, join
from fabricmap.limits import MAX_NODES
from fabricmap.providers.accelerator.cliques import NO_CLUSTER
from fabricmap.providers.records import Fault, Name, Record

COMPUTE_NODES = "/nmx/v1/compute-nodes"


class _ComputeNode(Record):
    name: Name | None = Field(None, alias="Name")
    hostname: Name | None = Field(None, alias="Hostname")  # since NetQ 5.1
    domain: Name | None = Field(alias="DomainUUID")


class ComputeNodes(Record):
    nodes: list[_ComputeNode] | None


def list_compute_nodes(api: JsonApi, fault: Fault) -> list[_ComputeNode]:
    """Asks again past the end of the list, in case the server has cut it into pages."""
    nodes: list[_ComputeNode] = []
    pages: list[Any] = []
    while len(nodes) <= MAX_NODES:
        try:
            answer = api.get(COMPUTE_NODES, {"offset": len(nodes) or None})
        except Refused as error:
            if len(pages) == 1 and error.status == 400:  # it knows no offset
                return nodes
            raise Permanent(str(error)) if pages else error from None
        page = ComputeNodes.read({"nodes": answer}, fault).nodes
        if not page or pages == [page]:  # the latter ignores the offset
            return nodes
        if page in pages:
            raise Transient(f"{api.name} gave the same page twice, so its list never ends")
        pages.append(page)
        nodes += page
    raise Permanent(f"{api.name} lists more than the limit of {MAX_NODES:,} compute nodes")


def with_domains(graph: Graph, listed: Iterable[_ComputeNode]) -> Graph:
    domains_of: dict[str, set[str]] = {}
    for each in listed:
        if (name := each.hostname or each.name) and each.domain and each.domain != NO_CLUSTER:
            domains_of.setdefault(name, set()).add(each.domain)
    sure = {name: min(domains) for name, domains in domains_of.items() if len(domains) == 1}
    matched = join(graph, list(map(Node, sure))).matched
    domains = {instance.id: sure[name] for name, instance in matched.items()}
    instances = tuple(each._replace(domain=domains.get(each.id, "")) for each in graph.instances)
    findings = graph.findings
    if unused := domains_of.keys() - matched.keys():
        problem = "NVLink compute nodes that match no cabled host, or are in two domains"
        findings += (Finding.about("unknown", problem, unused),)
    return replace(graph, instances=instances, findings=findings)
