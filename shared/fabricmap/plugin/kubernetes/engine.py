"""The base classes of engines that write to a Kubernetes cluster."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

from pydantic import Field, field_validator

from fabricmap.backends.kubernetes import connect
from fabricmap.backends.kubernetes.api import CONFIG_MAPS, Cluster, Object, Write
from fabricmap.backends.kubernetes.nodes import labels_of
from fabricmap.backends.kubernetes.params import (
    ClusterParams,
    NodeMetadata,
    NodeSelector,
    is_namespace,
    selector_text,
)
from fabricmap.backends.kubernetes.watching import ClusterWatch, Watches, Watching, machine_view
from fabricmap.graph.names import is_object_name, label_value
from fabricmap.inputs.params import Need, Needs
from fabricmap.plugin.engine import (
    Capacity,
    Change,
    Check,
    Engine,
    EngineParams,
    L,
    O,
    Plan,
    S,
    Workload,
)
from fabricmap.plugin.kubernetes.workloads import Pods

MANAGED_BY = "app.kubernetes.io/managed-by"


class ClusterEngineParams(EngineParams, Watching):
    cluster: ClusterParams = Field(
        default_factory=ClusterParams, description="The Kubernetes cluster to publish to."
    )
    node_selector: NodeSelector = Field(
        default_factory=dict, description="Only the nodes that have all of these labels."
    )
    status_config_map: str | None = Field(
        None,
        description="`NAMESPACE/NAME` of a ConfigMap in which to keep this target's status, "
        "under the key `TARGET.json`.",
    )

    read_pods: bool = Field(
        False,
        description="Make the chart or the Terraform module grant the right to list all "
        "pods and DRA claims. `explain --pods`, `fit` and `report` need it with "
        "`--remote`.",
    )

    @field_validator("status_config_map")
    @classmethod
    def _names_a_config_map(cls, text: str) -> str:
        namespace, _, name = text.partition("/")
        if not (is_namespace(namespace) and is_object_name(name)):
            raise ValueError("should be NAMESPACE/NAME, in lower case")
        return text

    def watches(self, metadata: NodeMetadata) -> Watches:
        view = partial(machine_view, metadata=metadata)
        yield ClusterWatch(self.cluster, view, self.node_selector, rediscover=True)

    def needs(self) -> Needs:
        yield from super().needs()
        if self.read_pods:
            yield from Pods.needs()
        if self.status_config_map:
            namespace = self.status_config_map.partition("/")[0]
            yield from CONFIG_MAPS.needs("get", "create", "patch", "delete", namespace=namespace)


C = TypeVar("C", bound=ClusterEngineParams)


class ClusterEngine(Engine[C, S, O, L]):
    """The base of an engine for a cluster, which finds pods and keeps the status ConfigMap."""

    workloads = "pods"

    @cached_property
    def cluster(self) -> Cluster:
        return connect(self.params.cluster, self.context)

    def post_status(self, status: str | None) -> None:
        if not self.params.status_config_map:
            return
        namespace, _, name = self.params.status_config_map.partition("/")
        key = f"{label_value(self.context.name or 'status')}.json"
        current = self.cluster.get(CONFIG_MAPS, name, namespace) or {}
        data = current.get("data") or {}
        if data.get(key) == status:
            return
        if not current:
            metadata = {"name": name, "namespace": namespace, "labels": {MANAGED_BY: "fabricmap"}}
            body = {"metadata": metadata, "data": {key: status}}
            write = Write("create", CONFIG_MAPS, name, body, namespace)
        elif status is None and _holds_only(current, key):
            write = Write("delete", CONFIG_MAPS, name, namespace=namespace)
        else:
            write = Write("patch", CONFIG_MAPS, name, {"data": {key: status}}, namespace)
        self.cluster.write_all([write])

    def find_workload(self, query: str) -> Workload:
        return self._pods().find(query)

    def list_workloads(self, since: float, pool: str) -> Iterable[Workload]:
        return self._pods().by_owner(since, pool)

    def read_capacity(self, pool: str) -> Capacity:
        return self._pods().capacity(pool)

    def diagnose(self, output: O, state: S) -> Iterator[Check]:
        """Check that the cluster grants the RBAC rules that the parameters need.

        Extend this method to check what the scheduler must have to act on the output.
        """
        rules = sorted({rule for need, rule in self.params.needs() if need is Need.RBAC})
        if lacking := [rule for rule in rules if not self.cluster.allows(rule)]:
            remedy = "upgrade the chart, or apply the module, with this configuration"
            yield Check("access", "fail", f"the cluster denies {', '.join(lacking)}", remedy)

    def _pods(self) -> Pods:
        return Pods(self.cluster, selector_text(self.params.node_selector))


def is_ours(item: Object) -> bool:
    """Return whether the object is labelled as managed by fabricmap."""
    return labels_of(item).get(MANAGED_BY) == "fabricmap"


def _holds_only(config_map: Object, key: str) -> bool:
    """Return whether the ConfigMap is fabricmap's, and has nothing in it but `key`."""
    return (
        is_ours(config_map)
        and config_map["data"].keys() == {key}
        and not config_map.get("binaryData")
    )


@dataclass(frozen=True, kw_only=True)
class WritePlan(Plan):
    """A plan that consists of writes to a cluster.

    Attributes:
        stages: The writes, in groups. Each group is finished before the next begins.
    """

    stages: Sequence[Sequence[Write]] = ()


class WritingEngine(ClusterEngine[C, S, O, WritePlan]):
    """The base of an engine whose plans are `WritePlan`s, which it applies."""

    def apply(self, plan: WritePlan) -> None:
        self.cluster.write_all(*plan.stages)


def change_of(kind: str, name: str, before: str, after: str) -> Change:
    """Return an addition if `before` is empty, a removal if `after` is, and otherwise a change."""
    return Change(
        "add" if not before else "change" if after else "remove", kind, name, before, after
    )


def merge_patch(current: Mapping[str, Any], wanted: Mapping[str, Any]) -> Object:
    """Return the smallest JSON merge patch that gives `current` everything in `wanted`.

    A None in `wanted` means that the key must be absent.
    """
    patch: Object = {}
    for key, value in wanted.items():
        present = current.get(key)
        if isinstance(value, dict) and isinstance(present, dict):
            if inner := merge_patch(present, value):
                patch[key] = inner
        elif value != present:
            patch[key] = value
    return patch
