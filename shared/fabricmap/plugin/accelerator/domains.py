"""Reads accelerator domains from a second source, and puts them in place of the provider's."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from fabricmap.backends.context import Context
from fabricmap.backends.kubernetes import connect
from fabricmap.backends.kubernetes.api import NODES, Object
from fabricmap.backends.kubernetes.nodes import annotations_of, labels_of, node_of
from fabricmap.backends.kubernetes.params import ClusterParams
from fabricmap.backends.shell.sweep import sweep
from fabricmap.errors import BadInput, FabricmapError, Permanent, Transient
from fabricmap.graph import Finding, Graph
from fabricmap.graph.join import Node, join
from fabricmap.inputs.text import read_text
from fabricmap.plugin.accelerator.nvidia_smi import QUERY, clique_of, live_rows, saved_rows
from fabricmap.plugin.accelerator.params import ANNOTATION, AcceleratorParams
from fabricmap.plugin.placeholders import Placeholders

_NO_GPU = (6, 127)  # The exit statuses when nvidia-smi finds no device, or is not installed.

_KEEPS_DOMAIN = (
    "A host that had an NVLink domain keeps it for the grace period, so jobs are placed as before "
    "until then"
)


class _Reported(NamedTuple):
    """What the second source reported.

    Attributes:
        domains: The domain of each instance id. It is "" for an instance that is known to have
            none.
    """

    domains: dict[str, str]
    findings: list[Finding]


def add_domains(
    graph: Graph, params: AcceleratorParams, context: Context, ignore_values: Iterable[str] = ()
) -> Graph:
    """Return the graph with each instance's domain replaced by the second source's.

    Only the graph's own hosts are contacted. Those that do not answer get an "unanswered" finding.
    """
    placeholders = Placeholders(ignore_values)
    if params.source == "none" or not graph.instances:
        reported = _Reported({}, [])
    elif params.source == "kubernetes-label" or params.reads_cluster:
        reported = _from_nodes(graph, params, context, placeholders)
    elif params.input:
        reported = _from_saved(graph, params.input)
    else:
        reported = _from_hosts(graph, params, context)
    domains = {id_: placeholders.domain(domain) for id_, domain in reported.domains.items()}
    instances = tuple(
        instance._replace(domain=domains.get(instance.id, ""), subdomain="")
        for instance in graph.instances
    )
    return replace(
        graph, instances=instances, findings=(*graph.findings, *sorted(reported.findings))
    )


def _from_hosts(graph: Graph, params: AcceleratorParams, context: Context) -> _Reported:
    ids = {graph.node_name(instance): instance.id for instance in graph.instances}
    answers = sweep(ids, QUERY, params, context.deadline, accept=(0, *_NO_GPU))
    outputs = {
        host: output
        for host, output in answers.outputs.items()
        if output.strip() and "No devices were found" not in output
    }
    if not outputs:
        error = Permanent("no host that answered has a GPU, and nvidia-smi in its PATH")
        return _Reported({}, [_raise_unless_empty(graph, error), *answers.findings("nvidia-smi")])
    rows, unread = live_rows(outputs)
    by_id = {ids[host]: host_rows for host, host_rows in rows.items()}
    return _read_cliques(graph, by_id, [*answers.findings("nvidia-smi"), *unread])


def _from_saved(graph: Graph, path: str) -> _Reported:
    text = read_text(path)
    saved, unread = saved_rows(text)
    joined = join(graph, [Node(host, addresses=(host,)) for host in saved])
    if not joined.matched:
        raise text.fault(f"names none of the source's hosts; its first is {min(saved)!r}")
    outputs = {instance.id: saved[host] for host, instance in joined.matched.items()}
    silent = [graph.node_name(host) for host in graph.instances if host.id not in outputs]
    findings = []
    if silent:
        problem = f"{text.origin} has no row for these hosts"
        advice = f"{_KEEPS_DOMAIN}. Save the file again, with every GPU host"
        findings.append(Finding.about("unanswered", problem, silent, advice))
    if joined.unmatched:
        problem = f"{text.origin} has rows that match no single host of the source"
        advice = "The rows are not used. If they are for this cluster's hosts, correct their names"
        findings.append(Finding.about("unknown", problem, joined.unmatched, advice))
    return _read_cliques(graph, outputs, [*findings, *unread])


def _read_cliques(graph: Graph, outputs: dict[str, str], findings: list[Finding]) -> _Reported:
    domains = {}
    hosts_with: dict[str, list[str]] = {}
    for id_, output in outputs.items():
        try:
            domains[id_] = clique_of(output)
        except BadInput as error:
            hosts_with.setdefault(str(error), []).append(graph.node_name(graph.by_id[id_]))
    for cause, hosts in hosts_with.items():
        problem = f"these hosts have no NVLink domain, because {cause}"
        advice = (
            "Jobs are not placed by NVLink domain on a host without one. Check nvidia-smi and the "
            "fabric manager there"
        )
        findings.append(Finding.about("no-clique", problem, hosts, advice))
    if not any(domains.values()):
        message = (
            "nvidia-smi reports no NVLink clique on any host, so it gives no domains to place "
            "jobs by. That is normal unless NVLink connects several hosts; if it does, check the "
            "fabric manager"
        )
        findings.append(Finding("no-clique", message))
    return _Reported(domains, findings)


def _from_nodes(
    graph: Graph, params: AcceleratorParams, context: Context, placeholders: Placeholders
) -> _Reported:
    # These are imported here so that a source which reads no Nodes does not load them.
    from fabricmap.plugin.kubernetes.saved_nodes import COMMAND, saved_nodes
    from fabricmap.plugin.listings.provider import one_page_only

    label = params.kubernetes_label if params.source == "kubernetes-label" else None
    pages: Iterable[Iterable[Object]]
    findings = []
    if params.input:
        nodes, more = saved_nodes(text := read_text(params.input))
        pages, findings = [nodes], [one_page_only(text, more, COMMAND)] if more else []
    else:
        pages = connect(params.cluster or ClusterParams(), context).pages(NODES)
    values = {
        node_of(item, context.node_metadata): (
            labels_of(item).get(label.key) if label else annotations_of(item).get(ANNOTATION)
        )
        for page in pages
        for item in page
    }
    matched = join(graph, list(values)).matched
    ours = [(matched[node.name], value) for node, value in values.items() if node.name in matched]
    domains = {
        instance.id: placeholders.domain(value.strip())
        for instance, value in ours
        if value is not None
    }
    among = f"none of the {len(ours):,} Kubernetes nodes that match the source's hosts"
    if label:
        if not any(domains.values()):
            problem = f"{among} has a domain in the label {label.key}"
            if params.input:
                raise BadInput(f"{params.input}: {problem}")
            findings.append(_raise_unless_empty(graph, Permanent(problem)))
    elif not domains:
        problem = f"{among} has the annotation {ANNOTATION} yet; does the node agent run?"
        findings.append(_raise_unless_empty(graph, Transient(problem)))
    elif silent := [graph.node_name(instance) for instance, value in ours if value is None]:
        problem = f"the node agent has not written {ANNOTATION} on these nodes"
        advice = f"{_KEEPS_DOMAIN}. Check that the agent's pod runs there"
        findings.append(Finding.about("unanswered", problem, silent, advice))
    return _Reported(domains, findings)


def _raise_unless_empty(graph: Graph, error: FabricmapError) -> Finding:
    """Raise the error for a missing domain, or return it as a finding if the graph has no topology.

    A graph without topology may mean that no GPU instance is running, which is not a failure.
    """
    if graph.has_topology:
        raise error
    return Finding(
        "no-clique", f"there are no NVLink domains, as is normal while no GPU node runs: {error}"
    )
