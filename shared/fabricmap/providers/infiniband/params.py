"""Where and how `ibnetdiscover` runs."""

import os
from functools import partial
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from fabricmap.plugin import Duration, Need, Needs
from fabricmap.plugin.cables import CountingParams
from fabricmap.plugin.hosts import Ssh
from fabricmap.plugin.kubernetes import (
    EXEC_VERBS,
    NODES,
    POD_EXEC,
    PODS,
    ClusterParams,
    ClusterWatch,
    Namespace,
    NodeMetadata,
    NodeSelector,
    ObjectName,
    PodSelector,
    Watches,
    Watching,
    inherit_cluster,
    machine_view,
)

AGENT_LABELS = {"app.kubernetes.io/component": "fabricmap-agent"}

Adapter = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}(:[0-9]{1,3})?$")]


class ScanParams(CountingParams):
    node_name_map: Annotated[str | None, Need.READ] = Field(
        None, description="File of GUIDs and names, which replace the fabric's own descriptions."
    )
    adapters: list[Adapter] = Field(
        [],
        max_length=64,
        description="The adapters to scan from, such as `mlx5_0` or `mlx5_0:1`. By default "
        "the fabric that has most of the host's active ports is scanned, or "
        "with `switchSelector` every fabric.",
    )
    timeout: Duration = Field(120.0, description="How long one run of `ibnetdiscover` may take.")

    @field_validator("adapters", "ssh", mode="before", check_fields=False)
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if isinstance(value, list) else [value]

    @field_validator("timeout")
    @classmethod
    def _long_enough(cls, seconds: float) -> float:
        if seconds < 1:
            raise ValueError("should be at least 1s")
        return seconds

    def needs(self) -> Needs:
        if self.input:  # nothing is contacted
            yield from ((Need.READ, file) for file in (self.input, self.node_name_map) if file)
            yield from self.accelerator.needs() if self.accelerator else ()
            yield from self.counters.needs() if self.counters else ()
        else:
            yield from super().needs()


class InfinibandParams(ScanParams):
    ssh: list[Ssh] = Field(
        [],
        description="Scan from these hosts and not from this machine. Give at least one on "
        "each fabric. A host that an earlier scan has already seen is skipped.",
    )
    sudo: bool = Field(False, description="Run `ibnetdiscover` and `ibqueryerrors` with `sudo -n`.")
    ibnetdiscover_file_name: str | None = Field(None, description="Topograph's name for `input`.")

    @model_validator(mode="before")
    @classmethod
    def _file_name_is_input(cls, data: Any) -> Any:
        if isinstance(data, dict) and "modelFileName" in data:
            raise ValueError("give saved output of ibnetdiscover as `input`; models are for `test`")
        if isinstance(data, dict) and data.get("input") is None:
            return {**data, "input": data.get("ibnetdiscoverFileName")}
        return data


class InfinibandKubernetesParams(ScanParams, Watching):
    cluster: ClusterParams = Field(
        default_factory=ClusterParams, description="The Kubernetes cluster whose Nodes are read."
    )
    node_selector: NodeSelector = Field({}, description="Use only nodes with all these labels.")
    namespace: Namespace | None = Field(
        None,
        description="The namespace of the agent's pods. The default is `POD_NAMESPACE`, the "
        "runner's own.",
    )
    pod_selector: PodSelector = Field(
        default_factory=lambda: PodSelector.parse({"matchLabels": AGENT_LABELS}),
        description="The pods that have `ibnetdiscover`; by default the node agent's.",
    )
    container: ObjectName | None = Field(
        None, description="The container to run in. The default is the pod's first."
    )

    @model_validator(mode="before")
    @classmethod
    def _domains_from_the_same_cluster(cls, data: Any) -> Any:
        return inherit_cluster(data)

    @model_validator(mode="after")
    def _selects_some(self) -> Self:
        if not self.pod_selector.text:
            raise ValueError(
                "podSelector is empty, so ibnetdiscover could be run in any pod; give "
                "the labels of the pods that have it"
            )
        return self

    @property
    def agent_namespace(self) -> str:
        return self.namespace or os.environ.get("POD_NAMESPACE", "")

    def watches(self, metadata: NodeMetadata) -> Watches:
        if not self.input:
            view = partial(machine_view, metadata=metadata)
            yield ClusterWatch(self.cluster, view, self.node_selector)

    def needs(self) -> Needs:
        yield from super().needs()
        if self.pod_selector.match_labels == AGENT_LABELS and not self.input:
            yield Need.AGENT, "infiniband"
        if self.node_selector and not self.input:
            yield from NODES.needs("list")
        # Without a namespace, this would be the right to exec into every pod.
        if self.agent_namespace and not self.input:
            yield from PODS.needs("list", namespace=self.agent_namespace)
            yield from POD_EXEC.needs(*EXEC_VERBS, namespace=self.agent_namespace)
