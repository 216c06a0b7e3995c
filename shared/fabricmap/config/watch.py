"""The `watch` setting of `serve`."""

from typing import Any, Self

from pydantic import Field, model_validator

from fabricmap.backends.cluster.params import ClusterParams
from fabricmap.backends.cluster.selectors import Namespace, NodeSelector, PodSelector
from fabricmap.inputs.params import Params


class Watch(Params):
    """Which changes in a Kubernetes cluster start a refresh. `false` watches nothing."""

    implied: bool = Field(
        True, description="Watch the nodes and pods that the sources and targets depend on."
    )
    node_selector: NodeSelector | None = Field(
        None, description="Also refresh everything when such a node comes or goes; `{}` is any."
    )
    pod_selector: PodSelector | None = Field(
        None, description="Also refresh everything when such a pod becomes ready, or ceases to be."
    )
    namespace: Namespace | None = Field(None, description="Of those pods; by default any.")
    cluster: ClusterParams = Field(
        default_factory=ClusterParams, description="Of those nodes and pods."
    )

    @model_validator(mode="before")
    @classmethod
    def _on_or_off(cls, data: Any) -> Any:
        if not isinstance(data, bool | dict | cls):
            raise ValueError("should be true, false, or a mapping such as {nodeSelector: {...}}")
        return {"implied": data} if isinstance(data, bool) else data

    @model_validator(mode="after")
    def _selects_some(self) -> Self:
        if self.pod_selector and not self.pod_selector.text:
            raise ValueError("podSelector is empty, so every pod would start a refresh")
        if self.namespace and not self.pod_selector:
            raise ValueError("namespace needs podSelector")
        return self
