"""Whether a Node has GPUs. A new one shows that minutes before its driver reports any."""

import re
from collections.abc import Mapping

from fabricmap.backends.cluster.api import Object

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
_RESOURCE = re.compile(r"(nvidia|amd)\.com/(gpu|mig-)")
# The GPU families of AWS (and SageMaker), Google, Oracle and Azure.
_INSTANCE_TYPE = re.compile(
    r"(ml\.)?(u-)?(p|gr?)\d[a-z0-9-]*\.\d*(xlarge|metal)|a\d[a-z]*-[a-z]+gpu-"
    r"|g[24]-standard-|[BV]M\.GPU|Standard_N[CD]"
)


def gpu_type_of(item: Object) -> str:
    """Its instance type, or on bare metal its GPUs' model; empty for a node without GPUs."""
    labels, status = item["metadata"].get("labels") or {}, item.get("status") or {}
    taints = (item.get("spec") or {}).get("taints") or ()
    instance_type: str = next(filter(None, map(labels.get, _TYPE_LABELS)), "")
    if (
        _INSTANCE_TYPE.match(instance_type)
        or any(labels.get(key, "") not in ("", "0", "false") for key in _LABELS)
        or _offers_gpus(status.get("capacity") or {})
        or _offers_gpus(status.get("allocatable") or {})
        or any(_RESOURCE.match(each["key"]) for each in taints)
    ):
        return instance_type or labels.get(_PRODUCT_LABEL) or "gpu"
    return ""


def _offers_gpus(resources: Mapping[str, str]) -> bool:
    return any(_RESOURCE.match(name) and amount != "0" for name, amount in resources.items())
