"""What a Node object says about its machine."""

import re
from collections.abc import Mapping

from fabricmap.backends.kubernetes.api import Object
from fabricmap.backends.kubernetes.params import MetadataSource, NodeMetadata
from fabricmap.graph.join import Node

_TYPE_LABELS = ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type")
_PRODUCT_LABEL = "nvidia.com/gpu.product"
_LABELS = (
    _PRODUCT_LABEL,
    "nvidia.com/gpu",
    "nvidia.com/gpu.present",
    "nvidia.com/gpu.clique",
    "feature.node.kubernetes.io/pci-10de.present",
    "feature.node.kubernetes.io/pci-0302_10de.present",
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-count",
    "eks.amazonaws.com/instance-gpu-count",
)
GPU_RESOURCE = re.compile(r"(nvidia|amd)\.com/(gpu|mig-)")
# The GPU families of AWS (and SageMaker), Google, Oracle and Azure.
_INSTANCE_TYPE = re.compile(
    r"(ml\.)?(u-)?(p|gr?)\d[a-z0-9-]*\.\d*(xlarge|metal)|a\d[a-z]*-[a-z]+gpu-"
    r"|g[24]-standard-|[BV]M\.GPU|Standard_N[CD]"
)


def gpu_type_of(item: Object) -> str:
    """Return a GPU node's instance type, or else its GPU model. Return "" without GPUs."""
    labels, status = item["metadata"].get("labels") or {}, item.get("status") or {}
    taints = (item.get("spec") or {}).get("taints") or ()
    instance_type: str = next(filter(None, map(labels.get, _TYPE_LABELS)), "")
    if (
        _INSTANCE_TYPE.match(instance_type)
        or any(labels.get(key, "") not in ("", "0", "false") for key in _LABELS)
        or has_gpus(status.get("capacity"))
        or has_gpus(status.get("allocatable"))
        or any(GPU_RESOURCE.match(each["key"]) for each in taints)
    ):
        return instance_type or labels.get(_PRODUCT_LABEL) or "gpu"
    return ""


def has_gpus(resources: Mapping[str, str] | None) -> bool:
    return any(
        GPU_RESOURCE.match(name) and amount != "0" for name, amount in (resources or {}).items()
    )


INSTANCE_ANNOTATION = "topograph.run/instance"
REGION_ANNOTATION = "topograph.run/region"
REGION_LABEL = "topology.kubernetes.io/region"
HOSTNAME_LABEL = "kubernetes.io/hostname"

_GKE_ID_ANNOTATION = "container.googleapis.com/instance_id"
_POWERED_OFF_TAINTS = {
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.kubernetes.io/out-of-service",
}
_EC2_ID = re.compile(r"/(?:hyperpod-[^/]*-)?(i-[^/]+)$")


def labels_of(item: Object) -> Mapping[str, str]:
    return item["metadata"].get("labels") or {}


def annotations_of(item: Object) -> Mapping[str, str]:
    return item["metadata"].get("annotations") or {}


def node_of(item: Object, metadata: NodeMetadata) -> Node:
    """Convert a Node object to what the join needs. `metadata` is `context.node_metadata`."""
    name, spec, annotations = item["metadata"]["name"], item.get("spec") or {}, annotations_of(item)
    provider_id = spec.get("providerID") or ""
    instance_id = (
        _named(item, metadata.instance_id)
        if metadata.instance_id
        else annotations.get(INSTANCE_ANNOTATION, "").strip()
        or annotations.get(_GKE_ID_ANNOTATION, "").strip()
        or _instance_in(provider_id)
    )
    hostnames, addresses = [labels_of(item).get(HOSTNAME_LABEL)], []
    if provider_id.startswith("gce://"):  # it ends in the instance's name, not its id
        hostnames.append(provider_id.rpartition("/")[2])
    for address in (item.get("status") or {}).get("addresses") or ():
        if address["type"] == "InternalIP":
            addresses.append(address["address"])
        elif address["type"] in ("Hostname", "InternalDNS"):
            hostnames.append(address["address"])
    return Node(
        name,
        instance_id,
        tuple(dict.fromkeys(each for each in hostnames if each and each != name)),
        tuple(addresses),
        running=not any(taint["key"] in _POWERED_OFF_TAINTS for taint in spec.get("taints") or ()),
        gpu_type=gpu_type_of(item),
        down=_readiness(item) == "Unknown",  # its kubelet has stopped reporting
    )


def region_of(item: Object, metadata: NodeMetadata) -> str:
    if metadata.region:
        return _named(item, metadata.region)
    annotated = annotations_of(item).get(REGION_ANNOTATION, "").strip()
    return annotated or labels_of(item).get(REGION_LABEL, "")


def is_ready(item: Object) -> bool:
    """Return whether a node or a pod has the condition Ready."""
    return _readiness(item) == "True"


def is_leaving(item: Object) -> bool:
    """Return whether an object is deleted, and only waits for finalizers or a grace period."""
    return bool(item["metadata"].get("deletionTimestamp"))


def _readiness(item: Object) -> str:
    conditions = (item.get("status") or {}).get("conditions") or ()
    return next((each.get("status") for each in conditions if each.get("type") == "Ready"), "")


def _named(item: Object, source: MetadataSource) -> str:
    values = labels_of(item) if source.type == "label" else annotations_of(item)
    return values.get(source.key, "").strip()


def _instance_in(provider_id: str) -> str:
    scheme, _, rest = provider_id.strip().rpartition("://")
    if scheme == "aws":
        found = _EC2_ID.search(f"/{rest}")
        return found[1] if found else ""
    # A longer path, such as Azure's, ends in a name or number that is only locally unique.
    id_ = rest.lstrip("/")
    return "" if "/" in id_ else id_
