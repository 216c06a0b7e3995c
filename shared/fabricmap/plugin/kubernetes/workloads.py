"""Groups a cluster's pods into workloads, and finds the nodes that they leave free."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import NamedTuple

from fabricmap.backends.kubernetes.api import NODES, PODS, Cluster, Object
from fabricmap.backends.kubernetes.nodes import (
    GPU_RESOURCE,
    annotations_of,
    has_gpus,
    is_leaving,
    is_ready,
    labels_of,
)
from fabricmap.backends.kubernetes.params import has_labels, is_namespace, selector_text
from fabricmap.errors import BadInput
from fabricmap.inputs.params import Needs
from fabricmap.plugin.engine import Capacity, Workload
from fabricmap.plugin.kubernetes.devices import CLAIMS, SLICES, DraDevices

# These labels and annotations name a job whose pods have several owners.
_GANG_KEYS = (
    "scheduling.k8s.io/group-name",
    "jobset.sigs.k8s.io/jobset-name",
    "leaderworkerset.sigs.k8s.io/group-key",
    "kueue.x-k8s.io/pod-group-name",
)
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class Gang(NamedTuple):
    """The unfinished pods of one GPU job.

    Attributes:
        owners: A reference to each object that owns some of the pods, or else to the first pod.
        waiting: How many of the pods have no node yet.
        pool: The pods' node selector.
        eligible: The target's nodes that match that selector.
    """

    owners: Sequence[Object]
    nodes: frozenset[str]
    waiting: int
    pool: str
    eligible: frozenset[str]


class Pods:
    """Reads the pods of one cluster. `node_selector` is the target's, in the API's syntax."""

    def __init__(self, cluster: Cluster, node_selector: str) -> None:
        self._cluster, self._node_selector = cluster, node_selector
        self._devices = DraDevices(cluster)
        self._eligible = cache(self._nodes_with)
        self._node_labels = cache(self._read_node_labels)

    @staticmethod
    def needs() -> Needs:
        """Yield the RBAC rules for reading every pod, and the devices that pods claim."""
        for resource in (PODS, CLAIMS, SLICES):
            yield from resource.needs("list")

    def gangs(self) -> list[Gang]:
        """Return the GPU jobs that run or wait now. A DaemonSet is not a job."""
        members = defaultdict(list)
        for pod in (pod for page in self._cluster.pages(PODS, fields=_UNFINISHED) for pod in page):
            metadata, spec, owner = pod["metadata"], pod["spec"], _owner_of(pod)
            is_agent = owner.get("kind") in ("DaemonSet", "Node")
            if self._uses_gpus(pod) and not (is_agent or metadata.get("deletionTimestamp")):
                subject = owner or {"apiVersion": "v1", "kind": "Pod", **metadata}
                reference = {key: subject[key] for key in ("apiVersion", "kind", "name", "uid")}
                reference["namespace"] = metadata["namespace"]
                wanted = tuple(sorted((spec.get("nodeSelector") or {}).items()))
                key = metadata["namespace"], _gang_of(pod) or metadata["uid"]
                members[key].append((reference, spec.get("nodeName"), wanted))
        gangs = []
        for pods in members.values():
            references, nodes, selectors = zip(*pods, strict=True)
            owners = {owner["uid"]: owner for owner in references if owner["kind"] != "Pod"}
            # Pods of several roles may use whatever all of their selectors agree on.
            wanted = tuple(sorted(set(selectors[0]).intersection(*selectors)))
            bound = frozenset(filter(None, nodes))
            pool, eligible = selector_text(dict(wanted)), self._eligible(wanted)
            subjects = list(owners.values()) or references[:1]
            gangs.append(Gang(subjects, bound, nodes.count(None), pool, eligible))
        return gangs

    def find(self, query: str) -> Workload:
        """Return the pods that match `[NAMESPACE:]SELECTOR` as one workload."""
        pods = list(self._matching(query, required=True))
        if not any(map(_is_bound, pods)):
            state = "is on a node yet" if pods else "exists"
            raise BadInput(f"no pod that matches {query[:200]!r} {state}")
        return self._workload("", pods)

    def by_owner(self, since: float, query: str) -> list[Workload]:
        """Return a workload for each owner or gang whose pods ran after `since`.

        A Deployment counts only if it requests GPUs, because its pods need not talk to each other.
        """
        owned = defaultdict(list)
        for pod in self._matching(query, required=False):
            metadata, owner, gang = pod["metadata"], _owner_of(pod), _gang_of(pod)
            is_service = owner.get("kind") in ("DaemonSet", "Node", "ReplicaSet")
            if gang and (not is_service or self._uses_gpus(pod)):
                owned[f"{metadata['namespace']}/{gang}"].append(_slim(pod))
        started = {name: pods for name, pods in owned.items() if any(map(_is_bound, pods))}
        found = (self._workload(name, pods) for name, pods in started.items())
        recent = (workload for workload in found if (workload.ended or since) >= since)
        return sorted(recent, key=lambda workload: workload.started or 0)

    def capacity(self, selector: str) -> Capacity:
        """Return the GPU nodes that match `selector`, and those that could take a job now."""
        both = ",".join(filter(None, (self._node_selector, selector)))
        taints, ready, dra_nodes = {}, set(), self._devices.gpu_nodes()
        for node in (node for page in self._cluster.pages(NODES, selector=both) for node in page):
            name, spec = node["metadata"]["name"], node["spec"]
            if name in dra_nodes or has_gpus(node["status"].get("allocatable")):
                taints[name] = {
                    taint["key"]
                    for taint in spec.get("taints") or ()
                    if taint["effect"] != "PreferNoSchedule"
                    and not GPU_RESOURCE.match(taint["key"])
                }
                if is_ready(node) and not (spec.get("unschedulable") or is_leaving(node)):
                    ready.add(name)
        # Assume that a job for a pool tolerates the taints that every node of the pool has.
        own = set.intersection(*taints.values()) if selector and len(taints) > 1 else set()
        own = {key for key in own if "kubernetes.io/" not in key}
        busy = self._devices.claimed_nodes() | {
            pod["spec"].get("nodeName")
            for page in self._cluster.pages(PODS, fields=_UNFINISHED)
            for pod in page
            if self._uses_gpus(pod)
        }
        free = (name for name in ready - busy if taints[name] <= own)
        return Capacity(
            frozenset(taints), frozenset(free), f"the GPU nodes{' with ' * bool(both)}{both}"
        )

    def _uses_gpus(self, pod: Object) -> bool:
        return _requests_gpus(pod) or self._devices.may_hold_gpus(pod)

    def _matching(self, query: str, *, required: bool) -> Iterator[Object]:
        namespace, _, selector = (part.strip() for part in query.rpartition(":"))
        if (required and not selector) or (namespace and not is_namespace(namespace)):
            raise BadInput("pods are chosen by [NAMESPACE:]SELECTOR, such as train:app=llm")
        return (
            pod for page in self._cluster.pages(PODS, namespace, selector=selector) for pod in page
        )

    def _workload(self, name: str, pods: Sequence[Object]) -> Workload:
        # Pods of an earlier attempt stay listed; they count only when nothing runs now.
        live = [pod for pod in pods if pod["status"].get("phase") not in ("Succeeded", "Failed")]
        running = list(filter(_is_bound, live))
        chosen = running or list(filter(_is_bound, pods))
        ends = [
            container["state"].get("terminated", {}).get("finishedAt")
            for pod in chosen
            for container in pod["status"].get("containerStatuses", ())
        ]
        wanted = chosen[0]["spec"].get("nodeSelector") or {}
        return Workload(
            tuple(sorted({pod["spec"]["nodeName"] for pod in chosen})),
            min(_times([pod["metadata"]["creationTimestamp"] for pod in chosen]), default=None),
            min(_times([pod["status"].get("startTime") for pod in chosen]), default=None),
            None if running else max(_times(ends), default=None),
            name,
            selector_text(wanted),
            self._eligible(tuple(sorted(wanted.items()))),
            gpus=sum(pod.get("gpus", 0) for pod in chosen) or None,
            waiting=len(live) - len(running),
        )

    def _nodes_with(self, wanted: tuple[tuple[str, str], ...]) -> frozenset[str]:
        nodes = self._node_labels().items()
        return frozenset(name for name, labels in nodes if has_labels(labels, dict(wanted)))

    def _read_node_labels(self) -> dict[str, Mapping[str, str]]:
        pages = self._cluster.pages(NODES, selector=self._node_selector)
        return {node["metadata"]["name"]: labels_of(node) for page in pages for node in page}


def gpu_pod_view(pod: Object) -> str | None:
    """Return the node of an unfinished pod that may use GPUs, "" while it waits, or else None."""
    is_finished = (pod.get("status") or {}).get("phase") in ("Succeeded", "Failed")
    if is_finished or not (_requests_gpus(pod) or pod["spec"].get("resourceClaims")):
        return None
    return str(pod["spec"].get("nodeName") or "")


def _owner_of(pod: Object) -> Object:
    return next(iter(pod["metadata"].get("ownerReferences") or ()), {})


def _gang_of(pod: Object) -> str | None:
    keys = {**labels_of(pod), **annotations_of(pod)}
    return next(filter(None, map(keys.get, _GANG_KEYS)), _owner_of(pod).get("name"))


def _is_bound(pod: Object) -> bool:
    return bool(pod["spec"].get("nodeName"))


def _slim(pod: Object) -> Object:
    """Keep only the fields that are read, so that all pods fit in a function's memory."""
    return {
        "metadata": {"creationTimestamp": pod["metadata"]["creationTimestamp"]},
        "spec": {key: pod["spec"].get(key) for key in ("nodeName", "nodeSelector")},
        "status": pod["status"] | {"conditions": None},
        "gpus": sum(
            int(amount)
            for container in pod["spec"]["containers"]
            for name, amount in ((container.get("resources") or {}).get("requests") or {}).items()
            if name.endswith("/gpu") and amount.isdecimal()
        ),
    }


def _requests_gpus(pod: Object) -> bool:
    containers = (*pod["spec"]["containers"], *(pod["spec"].get("initContainers") or ()))
    resources = (container.get("resources") or {} for container in containers)
    return any(has_gpus(resource.get("requests")) for resource in resources)


def _times(stamps: list[str | None]) -> list[float]:
    return [datetime.fromisoformat(stamp).timestamp() for stamp in stamps if stamp]
