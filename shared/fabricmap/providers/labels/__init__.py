"""Providers that read topology from existing node labels, one for each kind of cluster."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from itertools import count, dropwhile

from pydantic import Field, field_validator

from fabricmap.plugin import MAX_TIERS, Graph, Scope, Transient
from fabricmap.plugin.kubernetes import LabelKey
from fabricmap.providers.labels.base import LabelParams, LabelProvider, Place, Row, Tiers

CLIQUE = "nvidia.com/gpu.clique"
_CRUSOE = ("crusoe.ai/pod.id", "crusoe.ai/ib.partition.id")
_COREWEAVE = tuple(
    tuple(f"{prefix}.coreweave.cloud/{tier}" for tier in ("leafgroup", "superpod", "fabric"))
    for prefix in ("ib", "backend")
)
_AWS_LAYERS = tuple(f"topology.k8s.aws/network-node-layer-{layer}" for layer in range(1, 7))
_ULTRASERVER = "topology.k8s.aws/ultraserver-id"
_DATA_HALL = "node.coreweave.cloud/datahall"
_NVLINK_DOMAIN = "ds.coreweave.com/nvlink.domain"


class KubernetesParams(LabelParams):
    topology_labels: list[LabelKey] = Field(
        min_length=1, max_length=MAX_TIERS, description="Label keys of the tiers, closest first."
    )

    @field_validator("topology_labels")
    @classmethod
    def _distinct(cls, keys: list[str]) -> list[str]:
        if len(set(keys)) < len(keys):
            raise ValueError("names a label twice")
        return keys

    def read_labels(self) -> Sequence[str]:
        return self.topology_labels


class KubernetesProvider(LabelProvider[KubernetesParams]):
    Params = KubernetesParams

    def place(self, labels: Mapping[str, str]) -> Place:
        keys = self.params.topology_labels
        # A node without the closest labels has fewer tiers, as an AWS p5 has fewer than a B200.
        own = list(dropwhile(lambda key: key not in labels, keys))
        return Place(_values(labels, own), lacks=_first_unknown(labels, keys))


class NodeLabelsProvider(LabelProvider[KubernetesParams]):
    """Topograph's `k8s-node-labels`, with its ids and rules, so that migrating changes no label."""

    Params = KubernetesParams

    def is_placeholder(self, value: str) -> bool:
        return value in self.params.ignore_values

    def place(self, labels: Mapping[str, str]) -> Place:
        keys = self.params.topology_labels
        lacks = _first_unknown(labels, keys)
        return Place(lacks=lacks) if lacks else Place(_values(labels, keys))

    def paths(self, rows: list[Row]) -> Mapping[Tiers, Tiers]:
        instance_ids = {row.instance.id for row in rows}

        def switch_id(values: Tiers) -> str:
            prefix = f"switch_{values[0][:23].rstrip('-_.')}-"
            texts = (f"{'/'.join(values)}#{attempt}" for attempt in count())
            digests = (sha256(text.encode(errors="surrogatepass")).hexdigest() for text in texts)
            return next(id_ for d in digests if (id_ := prefix + d[:32]) not in instance_ids)

        return {
            tiers: tuple(switch_id(tiers[tier:]) for tier in range(len(tiers)))
            for tiers in {row.place.tiers for row in rows}
        }

    def discover(self, scope: Scope) -> Graph:
        graph = super().discover(scope)
        if graph.instances and not graph.has_topology:
            keys = ", ".join(self.params.topology_labels)
            raise Transient(f"no selected node has all of the labels {keys}, so nothing is changed")
        return graph


class AwsLabelsParams(LabelParams):
    def read_labels(self) -> Sequence[str]:
        return (*_AWS_LAYERS, _ULTRASERVER, CLIQUE)


class AwsLabelsProvider(LabelProvider[AwsLabelsParams]):
    """Gives the switches that the `aws` provider gives, without calling AWS."""

    Params = AwsLabelsParams

    def place(self, labels: Mapping[str, str]) -> Place:
        # Layer 1 is the top, and the instance type decides how many layers there are.
        keys = list(dropwhile(lambda key: key not in labels, reversed(_AWS_LAYERS)))
        domain = labels.get(_ULTRASERVER) or labels.get(CLIQUE, "")
        return Place(_values(labels, keys), domain, _first_unknown(labels, keys))

    def paths(self, rows: list[Row]) -> Mapping[Tiers, Tiers]:
        return {row.place.tiers: row.place.tiers for row in rows}  # AWS's ids are unique already


class CrusoeParams(LabelParams):
    def read_labels(self) -> Sequence[str]:
        return (*_CRUSOE, CLIQUE)


class CrusoeProvider(LabelProvider[CrusoeParams]):
    Params = CrusoeParams
    bare_ids = True

    def place(self, labels: Mapping[str, str]) -> Place:
        # Nodes without InfiniBand also have a pod label, so only a partition without a pod is
        # reported.
        pod, partition = _values(labels, _CRUSOE)
        on_fabric = partition and _CRUSOE[0] in labels
        tiers = (pod, partition) if on_fabric else ("cpu-pod", "cpu-partition")
        lacks = _CRUSOE[0] if partition and not pod else ""
        return Place((*tiers, "crusoe"), labels.get(CLIQUE, ""), lacks)


class CoreWeaveParams(LabelParams):
    def read_labels(self) -> Sequence[str]:
        return (*_COREWEAVE[0], *_COREWEAVE[1], _DATA_HALL, _NVLINK_DOMAIN, CLIQUE)


class CoreWeaveProvider(LabelProvider[CoreWeaveParams]):
    Params = CoreWeaveParams

    def place(self, labels: Mapping[str, str]) -> Place:
        keys = max(_COREWEAVE, key=lambda keys: (bool(labels.get(keys[0])), keys[0] in labels))
        leaf_group, superpod, fabric = _values(labels, keys)
        domain = labels.get(_NVLINK_DOMAIN) or labels.get(CLIQUE, "")
        needed = (keys[0], keys[2])
        if absent := [key for key in needed if key not in labels]:
            return Place((), domain, absent[0])
        # Leaf groups are numbered anew in each hall.
        if leaf_group and (hall := labels.get(_DATA_HALL)):
            leaf_group = f"{leaf_group}..{hall}"
        return Place((leaf_group, superpod, fabric), domain, _first_unknown(labels, needed))


class DraParams(LabelParams):
    def read_labels(self) -> Sequence[str]:
        named = self.accelerator and self.accelerator.kubernetes_label
        return (named.key if named else CLIQUE,)


class DraProvider(LabelProvider[DraParams]):
    Params = DraParams

    def place(self, labels: Mapping[str, str]) -> Place:
        (key,) = self.params.read_labels()
        domain = labels.get(key, "")
        told_elsewhere = self.params.accelerator and self.params.accelerator.source == "nvidia-smi"
        return Place((), domain, "" if domain or told_elsewhere else key)


def _values(labels: Mapping[str, str], keys: Sequence[str]) -> tuple[str, ...]:
    return tuple(labels.get(key, "") for key in keys)


def _first_unknown(labels: Mapping[str, str], keys: Sequence[str]) -> str:
    return next((key for key in keys if not labels.get(key)), "")
