"""Reads the GPUs that Dynamic Resource Allocation (DRA) offers, and the claims that hold them."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from fabricmap.backends.kubernetes.api import Cluster, Forbidden, Object, Resource

CLAIMS = Resource("resource.k8s.io", "v1", "resourceclaims", "ResourceClaim")
SLICES = Resource("resource.k8s.io", "v1", "resourceslices", "ResourceSlice")
_VERSIONS = ("v1", "v1beta2", "v1beta1")
_GPU_DRIVER = "gpu."  # as in gpu.nvidia.com and gpu.amd.com


class DraDevices:
    """One cluster's DRA objects, each kind listed once when it is first needed."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def gpu_nodes(self) -> set[str]:
        """Return the nodes whose GPUs a DRA driver offers."""
        return set(self._node_of_pool.values())

    def claimed_nodes(self) -> set[str]:
        """Return the nodes with a GPU that a claim holds, which it can do with no pod running."""
        pools = set().union(*self._gpu_pools_of_claim.values())
        return {node for pool, node in self._node_of_pool.items() if pool in pools}

    def may_hold_gpus(self, pod: Object) -> bool:
        """Return whether a pod has a claim that is not known to be for other devices only."""
        generated = {
            status["name"]: status.get("resourceClaimName")
            for status in pod["status"].get("resourceClaimStatuses") or ()
        }
        for claim in pod["spec"].get("resourceClaims") or ():
            name = claim.get("resourceClaimName") or generated.get(claim["name"])
            pools = self._gpu_pools_of_claim.get(f"{pod['metadata']['namespace']}/{name}")
            if pools is None or pools:
                return True
        return False

    @cached_property
    def _node_of_pool(self) -> dict[tuple[str, str], str]:
        return {
            (spec["driver"], spec["pool"]["name"]): spec["nodeName"]
            for spec in (item["spec"] for item in self._listed(SLICES))
            if spec["driver"].startswith(_GPU_DRIVER) and spec.get("nodeName")
        }

    @cached_property
    def _gpu_pools_of_claim(self) -> dict[str, set[tuple[str, str]]]:
        """Map each allocated claim to its GPUs' pools. A monitor's admin access holds no GPU."""
        return {
            "{namespace}/{name}".format(**claim["metadata"]): {
                (device["driver"], device["pool"])
                for device in (allocation.get("devices") or {}).get("results") or ()
                if device["driver"].startswith(_GPU_DRIVER) and not device.get("adminAccess")
            }
            for claim in self._listed(CLAIMS)
            if (allocation := (claim.get("status") or {}).get("allocation"))
        }

    def _listed(self, resource: Resource) -> Iterator[Object]:
        """List the objects of a kind, or none if the cluster lacks the kind or forbids listing it.

        If claims cannot be listed, every pod that has a claim is assumed to hold a GPU.
        """
        versions = (resource._replace(version=version) for version in _VERSIONS)
        if served := next(filter(self._cluster.serves, versions), None):
            with suppress(Forbidden):
                for page in self._cluster.pages(served):
                    yield from page
