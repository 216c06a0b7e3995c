"""The `accelerator` parameter, which chooses a second source of accelerator domains."""

from collections.abc import Hashable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from fabricmap.backends.kubernetes.api import NODES, Object
from fabricmap.backends.kubernetes.nodes import annotations_of, labels_of
from fabricmap.backends.kubernetes.params import (
    ClusterParams,
    LabelKey,
    Namespace,
    NodeMetadata,
    ObjectName,
)
from fabricmap.backends.kubernetes.watching import ClusterWatch, Watches, Watching, machine_view
from fabricmap.backends.shell.sweep import SweepParams
from fabricmap.inputs.params import Need, Needs, Params

# The node agent writes this on its Node. The value is empty if the GPUs are in no clique.
ANNOTATION = "topograph.run/cluster-id"


class KubernetesLabel(Params):
    key: LabelKey = Field(description="Node label whose value is the domain.")


class NvidiaSmi(Params):
    """Where the node agent runs `nvidia-smi`: in the device plugin's pod on its own node."""

    gpu_operator_namespace: Namespace = Field("gpu-operator", description="That pod's namespace.")
    device_plugin_daemon_set: ObjectName = Field(
        "nvidia-device-plugin-daemonset", description="That pod's DaemonSet."
    )


class AcceleratorParams(SweepParams, Watching):
    """A second source of accelerator domains. An empty section means `source: none`."""

    source: Literal["nvidia-smi", "kubernetes-label", "none"] = Field(
        description="Where the domains come from."
    )
    input: Annotated[str | None, Need.READ] = Field(
        None, description="Saved output: of nvidia-smi under pdsh, or `kubectl get nodes -o json`."
    )
    cluster: ClusterParams | None = Field(
        None,
        description="The cluster whose Nodes are read. With it, `nvidia-smi` reads the node "
        "agent's annotation and signs in to no host.",
    )
    kubernetes_label: KubernetesLabel | None = Field(None, description="For `kubernetes-label`.")
    nvidia_smi: NvidiaSmi = Field(default_factory=NvidiaSmi, description="For the node agent.")

    @model_validator(mode="before")
    @classmethod
    def _empty_is_none(cls, data: Any) -> Any:
        return {"source": "none"} if data == {} else data

    @field_validator("source", mode="before")
    @classmethod
    def _any_case(cls, source: Any) -> Any:
        return source.strip().lower() if isinstance(source, str) else source

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.source == "kubernetes-label" and self.kubernetes_label is None:
            raise ValueError("the source kubernetes-label needs kubernetesLabel.key")
        if self.ssh and self.cluster:
            raise ValueError("give one of ssh and cluster")
        return self

    @property
    def reads_cluster(self) -> bool:
        """Return whether the domains are read from the Nodes of a live cluster."""
        wanted = self.source == "kubernetes-label" or self.cluster is not None
        return wanted and self.source != "none" and self.input is None

    def watches(self, metadata: NodeMetadata) -> Watches:
        label = self.kubernetes_label if self.source == "kubernetes-label" else None

        def view(node: Object) -> Hashable:
            value = (
                labels_of(node).get(label.key) if label else annotations_of(node).get(ANNOTATION)
            )
            return None if value is None else (value, machine_view(node, metadata))

        if self.reads_cluster:
            yield ClusterWatch(self.cluster or ClusterParams(), view)

    def needs(self) -> Needs:
        if self.reads_cluster:
            if self.source == "nvidia-smi":
                yield Need.AGENT, self.source
            yield from (self.cluster or ClusterParams()).needs()
            yield from NODES.needs("list")
        elif self.source != "none" and self.input is not None:
            yield Need.READ, self.input
        elif self.source != "none" and self.ssh:
            yield from self.ssh.needs()


def inherit_cluster(params: Any) -> Any:
    """Give a provider's `accelerator` section the provider's own cluster, unless it has one.

    `params` are the provider's parameters before validation. A section with `ssh` is left alone.
    """
    section = params.get("accelerator") if isinstance(params, dict) else None
    if not section or not isinstance(section, dict):
        return params
    if section.get("cluster") is not None or section.get("ssh") is not None:
        return params
    return {**params, "accelerator": {**section, "cluster": params.get("cluster") or {}}}
