"""Reads Slurm's pods: which Slurm node runs on which Kubernetes Node, and what `scontrol` says."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fabricmap.engines.slinky.params import SlinkyParams
from fabricmap.engines.slurm.reading import host_names, read_loaded, read_partitions
from fabricmap.engines.slurm.topology import Topologies
from fabricmap.plugin import Context, Node, OutOfTime, Transient
from fabricmap.plugin.kubernetes import (
    NODES,
    PODS,
    Cluster,
    Object,
    annotations_of,
    has_labels,
    is_ready,
    labels_of,
    node_of,
)

_COMPONENT = "app.kubernetes.io/component"
_CONTAINERS = {"controller": "slurmctld", "login": "login"}  # a controller always exists
_MOST_PODS = 4


class Scontrol:
    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._cluster, self._namespace = cluster, namespace
        selector = f"{_COMPONENT} in ({','.join(_CONTAINERS)})"
        found = []
        for pod in cluster.list(PODS, namespace, selector=selector):
            if pod["status"]["phase"] == "Running":
                component = labels_of(pod)[_COMPONENT]
                names = [container["name"] for container in pod["spec"]["containers"]]
                container = _CONTAINERS[component] if _CONTAINERS[component] in names else names[0]
                found.append((component, pod["metadata"]["name"], container))
        self._pods = sorted(found)[:_MOST_PODS]

    def partitions(self) -> dict[str, list[str]]:
        found = read_partitions(self._run("--all", "--oneliner", "show", "partition"))
        return {name: host_names(keys.get("Nodes")) for name, keys in found.items()}

    def loaded(self, names: Iterable[str], *, yaml: bool) -> Topologies:
        return {
            name: read_loaded(name, self._run("show", "topology", *[name] * yaml)) for name in names
        }

    def _run(self, *words: str) -> str:
        failures = []
        for _, pod, container in self._pods:
            try:
                command = ["scontrol", *words]
                done = self._cluster.exec(self._namespace, pod, command, container=container)
            except OutOfTime:
                raise
            except Transient as error:
                failures.append(str(error))
                continue
            if done.status == 0:
                return done.out
            failures.append(f"{pod}: {done.err.strip()[-200:] or f'exit status {done.status}'}")
        why = "; ".join(failures) or "no controller or login pod is running"
        raise Transient(f"cannot run scontrol in namespace {self._namespace}: {why}")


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
    """Read all Nodes, since one that no longer matches `nodeSelector` may have our annotation."""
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
    """Return the slurmd pods by Slurm name, and the names of the pods that have no Slurm name."""
    selectors = {name: spec.pod_selector for name, spec in params.topologies.items()}
    found, nameless = [], []
    for page in cluster.pages(PODS, params.namespace, selector=params.pod_selector.text):
        for pod in page:
            host, metadata = hosts.get(pod["spec"].get("nodeName", "")), pod["metadata"]
            if not host or not host.selected or pod["status"]["phase"] in ("Succeeded", "Failed"):
                continue
            if name := slurm_name(pod, host):
                labels = labels_of(pod)
                matched = frozenset(
                    key for key, selector in selectors.items() if selector.matches(labels)
                )
                worker = Worker(host.node.name, is_ready(pod), matched)
                # If two pods have the same Slurm name, the newer one that is not being deleted
                # counts.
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
        # The operator sets the host name when it creates the pod. A later override takes effect
        # only with the next pod.
        return hostname or host.daemon_name
    if spec.get("hostNetwork"):
        return host.node.name
    from_operator = any(key.startswith(_NODESET) for key in labels)
    return hostname or (pod["metadata"]["name"] if from_operator else "")
