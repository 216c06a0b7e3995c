"""The taint that keeps pods off a new node until it has its labels."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from pydantic import Field

from fabricmap.plugin import Duration, Params
from fabricmap.plugin.kubernetes import (
    NODES,
    Cluster,
    Conflict,
    LabelKey,
    Object,
    Resource,
    Write,
    labels_of,
    merge_patch,
)

EVENTS = Resource("", "v1", "events", "Event")
EVENT_NAMESPACE = "default"  # where Kubernetes keeps the Events about Nodes
KARPENTER_POOL = "karpenter.sh/nodepool"
_TYPE_LABEL = "node.kubernetes.io/instance-type"
# The first pattern matches the instance types of AWS, Google and Oracle. The second matches those
# of them that have a topology.
_CLOUD_TYPE = re.compile(
    r"(ml\.)?[a-z]+\d[a-z0-9-]*\.(\d*xlarge|large|medium|small|micro|nano|metal)|[a-z]\d[a-z]?-[a-z]+-|[BV]M\."
)
_WITH_TOPOLOGY = re.compile(r"(ml\.)?(p\d|g6e|g7|trn|hpc)|a\d[a-z]*-|h[34]d?-|BM\.")


class StartupTaint(Params):
    key: LabelKey = Field(description="The taint that new nodes start with.")
    give_up_after: Duration = Field(
        600, description="How long after its creation a node is released without a place."
    )


class Tainted(NamedTuple):
    """A node that has the startup taint."""

    uid: str
    version: str
    other_taints: list[Object]
    created: float
    is_registered: bool  # until the node is registered, Karpenter would put the taint back
    instance_type: str

    def release(self, name: str, labels: Object | None = None) -> Write:
        """Return the patch that removes the startup taint, and also sets `labels`.

        It replaces the whole list of taints, so it names the resourceVersion that was read.
        """
        metadata = {"labels": labels or {}, "resourceVersion": self.version}
        body = {"metadata": metadata, "spec": {"taints": self.other_taints or None}}
        return Write("patch", NODES, name, body, uid=self.uid)

    @property
    def may_have_topology(self) -> bool:
        """Return False only for a cloud instance type that is known to have no topology.

        Any other node may have one, because a new node does not show its GPUs yet.
        """
        kind = self.instance_type
        return bool(_WITH_TOPOLOGY.match(kind) or not _CLOUD_TYPE.match(kind))


def tainted(item: Object, key: str) -> Tainted | None:
    taints, labels = (item.get("spec") or {}).get("taints") or [], labels_of(item)
    others = [taint for taint in taints if taint["key"] != key]
    if len(others) == len(taints):
        return None
    is_karpenters = KARPENTER_POOL in labels or any(
        taint["key"] == "karpenter.sh/unregistered" for taint in taints
    )
    metadata = item["metadata"]
    return Tainted(
        metadata["uid"],
        metadata["resourceVersion"],
        others,
        datetime.fromisoformat(metadata["creationTimestamp"]).timestamp(),
        not is_karpenters or labels.get("karpenter.sh/registered") == "true",
        labels.get(_TYPE_LABEL, ""),
    )


def taint_view(item: Object, key: str) -> bool | None:
    found = tainted(item, key)
    return found.is_registered if found else None


_ATTEMPTS = 5


def write_releasing(cluster: Cluster, key: str, writes: Sequence[Write]) -> None:
    """Patch nodes, and retry a taint's removal after a conflict with the starting kubelet."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(Conflict):
            return cluster.write_all(writes)
        releases = {write.name: write for write in writes if "spec" in (write.body or {})}
        writes = []
        for item in (item for page in cluster.pages(NODES) for item in page):
            if write := releases.get(item["metadata"]["name"]):
                labels = (write.body or {})["metadata"].get("labels", {})
                if (now := tainted(item, key)) and now.uid == write.uid:
                    writes = [*writes, now.release(write.name, labels)]
                elif merge_patch(labels_of(item), labels):
                    writes = [*writes, write._replace(body={"metadata": {"labels": labels}})]
    return cluster.write_all(writes)


def tell_why(cluster: Cluster, nodes: Mapping[str, Tainted], reasons: Mapping[str, str]) -> None:
    """Create an Event on each node that says why it was released without labels.

    The Event's name is derived from the node, so that a second one is refused.
    """
    stamp = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    writes = []
    for name, reason in reasons.items():
        event = f"{name[:200].rstrip('.-')}.fabricmap-{nodes[name].uid[:8]}"
        body = {
            "metadata": {"name": event, "namespace": EVENT_NAMESPACE},
            "involvedObject": {"kind": "Node", "name": name, "uid": nodes[name].uid},
            "type": "Warning",
            "reason": "NoTopology",
            "message": f"Released without topology labels, because {reason}"[:1000],
            "source": {"component": "fabricmap"},
            "firstTimestamp": stamp,
            "lastTimestamp": stamp,
            "count": 1,
        }
        writes.append(Write("create", EVENTS, event, body, EVENT_NAMESPACE))
    with suppress(Conflict):
        cluster.write_all(writes)
