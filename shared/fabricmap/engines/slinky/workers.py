"""Which Slurm node runs on which Kubernetes Node."""

from collections.abc import Mapping
from typing import NamedTuple

from fabricmap.backends.cluster.api import NODES, PODS, Cluster, Object
from fabricmap.backends.cluster.nodes import annotations_of, is_ready, labels_of, node_of
from fabricmap.backends.cluster.selectors import has_labels
from fabricmap.backends.context import Context
from fabricmap.engines.slinky.params import SlinkyParams
from fabricmap.graph.join import Node

SPEC_ANNOTATION = "topology.slinky.slurm.net/spec"
_NODESET = "nodeset.slinky.slurm.net/"
_TOPOGRAPH_NAME_LABEL = "slurm.node.name"


class Host(NamedTuple):
    """A Kubernetes Node."""

    node: Node
    uid: str
    selected: bool
    domain: str  # from `acceleratorDomainSourceLabel`
    spec: str | None
    daemon_name: str  # of a slurmd that a NodeSet in DaemonSet mode puts here


class Worker(NamedTuple):
    """A slurmd pod that is bound to a Node."""

    host: str
    ready: bool
    topologies: frozenset[str]  # whose `podSelector` it matches


def read_hosts(cluster: Cluster, params: SlinkyParams, context: Context) -> dict[str, Host]:
    """All of them, since one that has left `nodeSelector` may still bear our annotation."""
    hosts = {}
    for page in cluster.pages(NODES):
        for item in page:
            node = node_of(item, context.node_metadata)
            labels, annotations = labels_of(item), annotations_of(item)
            hosts[node.name] = Host(
                node,
                item["metadata"]["uid"],
                has_labels(labels, params.node_selector),
                params.own_domain(labels),
                annotations.get(SPEC_ANNOTATION),
                annotations.get(f"{_NODESET}hostname-override") or node.name.partition(".")[0],
            )
    return hosts


def read_workers(
    cluster: Cluster, params: SlinkyParams, hosts: Mapping[str, Host]
) -> tuple[dict[str, Worker], list[str]]:
    """By Slurm name; and the pods that have no such name."""
    selectors = {name: spec.pod_selector for name, spec in params.topologies.items()}
    found, nameless = [], []
    for page in cluster.pages(PODS, params.namespace, selector=params.pod_selector.text):
        for pod in page:
            host, metadata = hosts.get(pod["spec"].get("nodeName", "")), pod["metadata"]
            if not host or not host.selected or pod["status"]["phase"] in ("Succeeded", "Failed"):
                continue
            if name := slurm_name(pod, host):
                labels = labels_of(pod)
                matched = frozenset(key for key, each in selectors.items() if each.matches(labels))
                worker = Worker(host.node.name, is_ready(pod), matched)
                # Of two pods with one name, the successor counts.
                rank = "deletionTimestamp" not in metadata, metadata["creationTimestamp"]
                found.append((rank, worker.host, name, worker))
            else:
                nameless.append(metadata["name"])
    return {name: worker for *_, name, worker in sorted(found)}, nameless


def slurm_name(pod: Object, host: Host) -> str:
    labels, spec = labels_of(pod), pod["spec"]
    if name := labels.get(_TOPOGRAPH_NAME_LABEL):
        return name
    hostname: str = spec.get("hostname", "")
    if labels.get(f"{_NODESET}scaling-mode") == "DaemonSet":
        # The operator fixes it when it makes the pod; a later override waits for the next pod.
        return hostname or host.daemon_name
    if spec.get("hostNetwork"):
        return host.node.name
    from_operator = any(key.startswith(_NODESET) for key in labels)
    return hostname or (pod["metadata"]["name"] if from_operator else "")
