"""Parameters of the `slinky` engine."""

from collections.abc import Hashable
from typing import Literal, Self

from pydantic import Field, model_validator

from fabricmap.engines.slurm.params import OTHER_FILE, LayoutParams, TopologyParams
from fabricmap.plugin import Duration, Needs
from fabricmap.plugin.kubernetes import (
    CONFIG_MAPS,
    EXEC_VERBS,
    NODES,
    POD_EXEC,
    PODS,
    ClusterWatch,
    Namespace,
    NodeMetadata,
    Object,
    ObjectName,
    PlaceParams,
    PodSelector,
    Watches,
    is_leaving,
    is_ready,
    labels_of,
)


class SlinkyTopology(TopologyParams):
    members_by = "nodes, podSelector or partition"

    pod_selector: PodSelector = Field(
        default_factory=PodSelector,
        description="Selects this topology's slurmd pods, in place of `nodes`.",
    )

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.nodes is not None and self.pod_selector.text:
            raise ValueError("give nodes or podSelector, not both")
        return self

    def has_members(self) -> bool:
        return bool(self.pod_selector.text) or super().has_members()

    def partition_to_ask(self) -> str | None:
        return None if self.pod_selector.text else super().partition_to_ask()


class SlinkyParams(LayoutParams, PlaceParams):
    namespace: Namespace = Field(description="Where Slinky's pods and the ConfigMap are.")
    pod_selector: PodSelector = Field(description="Selects the slurmd pods.")
    topology_configmap_name: ObjectName = Field(
        description="The ConfigMap to write. It is created if absent."
    )
    topology_config_path: str = Field(
        pattern=r"^[A-Za-z0-9_-][A-Za-z0-9_.-]{0,252}$",
        description="The ConfigMap's key: `topology.conf`, or with `topologies`, `topology.yaml`.",
    )
    topologies: dict[str, SlinkyTopology] = Field(  # type: ignore[assignment]
        {}, description="Named topologies, for topology.yaml."
    )
    use_dynamic_nodes: bool = Field(
        False, description="Also annotate each Node with its place, for the operator to pass on."
    )
    config_update_mode: Literal["", "skeleton-only", "none"] = Field(
        "",
        description="`skeleton-only` writes top switches and blocks without their nodes; "
        "`none` leaves the ConfigMap alone. By default the whole file is written.",
    )
    pod_grace_period: Duration = Field(
        900.0, description="How long a Slurm node keeps its place after its pod has gone."
    )
    check_loaded: bool = Field(
        False, description="Run `scontrol` in a Slurm pod, and report what Slurm has not loaded."
    )
    adopt: bool = Field(False, description="Replace a value of the key that somebody else wrote.")
    reconfigure: bool = Field(False, description="Has no effect: the operator reconfigures.")

    @model_validator(mode="after")
    def _selects_some(self) -> Self:
        if not self.pod_selector.text:
            raise ValueError("podSelector must select the slurmd pods, and not every pod")
        return self

    @property
    def config_map(self) -> str:
        return f"{self.namespace}/{self.topology_configmap_name}"

    def destination(self) -> str:
        return self._key(self.topology_config_path)

    def rival_destination(self) -> str | None:
        other = OTHER_FILE.get(self.topology_config_path)
        return other and self._key(other)

    def _key(self, key: str) -> str:
        return f"key {key} of ConfigMap {self.config_map} in cluster {self.cluster.identity}"

    def watches(self, metadata: NodeMetadata) -> Watches:
        yield from super().watches(metadata)
        yield ClusterWatch(
            self.cluster,
            _slurmd_view,
            resource=PODS,
            namespace=self.namespace,
            selector=self.pod_selector.text,
        )

    def needs(self) -> Needs:
        yield from super().needs()
        yield from PODS.needs("list", namespace=self.namespace)
        yield from CONFIG_MAPS.needs("get", namespace=self.namespace)
        if self.config_update_mode != "none":
            yield from CONFIG_MAPS.needs("create", "patch", namespace=self.namespace)
        if self.use_dynamic_nodes:
            yield from NODES.needs("patch")
        if self.check_loaded or self.partitions_to_ask():
            yield from POD_EXEC.needs(*EXEC_VERBS, namespace=self.namespace)


def _slurmd_view(pod: Object) -> Hashable:
    host = pod["spec"].get("nodeName")
    if not host or pod["status"].get("phase") in ("Succeeded", "Failed"):
        return None
    return host, is_ready(pod), is_leaving(pod), frozenset(labels_of(pod).items())
