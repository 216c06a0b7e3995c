"""The node agent: writes on its own Node what only the machine itself can tell."""

import random
import time
from collections.abc import Callable
from functools import partial, reduce
from typing import Annotated, Any, Literal, NoReturn, Self

from pydantic import Field, model_validator

from fabricmap.backends.clock import Deadline
from fabricmap.backends.context import Context
from fabricmap.backends.http import JsonApi
from fabricmap.backends.kubernetes import connect
from fabricmap.backends.kubernetes.api import (
    DAEMON_SETS,
    EXEC_VERBS,
    NODES,
    POD_EXEC,
    PODS,
    Cluster,
    Object,
    Write,
)
from fabricmap.backends.kubernetes.nodes import (
    INSTANCE_ANNOTATION,
    REGION_ANNOTATION,
    annotations_of,
    labels_of,
    node_of,
    region_of,
)
from fabricmap.backends.kubernetes.params import (
    ClusterParams,
    NodeMetadata,
    ObjectName,
    has_labels,
    selector_text,
)
from fabricmap.backends.shell.process import LocalShell
from fabricmap.backends.urls import Url
from fabricmap.errors import FabricmapError, Permanent, Transient
from fabricmap.inputs.params import Need, Needs
from fabricmap.limits import MAX_NAME_LENGTH
from fabricmap.plugin.accelerator import nvidia_smi
from fabricmap.plugin.accelerator.params import ANNOTATION, NvidiaSmi
from fabricmap.providers.lldp import neighbours

Annotations = dict[str, str]

_NO_REGION = "local"
_SOURCE_SECONDS = 30
_FIRST_RETRY = 5.0
# The headers that each cloud's metadata service wants, and where it keeps the id and the region.
_METADATA = {
    "nebius": ({"Metadata": "true"}, "id", "region"),
    "nscale": ({}, "meta.serverID", "meta.regionID"),
}


class AgentParams(NvidiaSmi):
    node: ObjectName = Field(description="The name of this machine's Node.")
    cluster: ClusterParams = Field(
        default_factory=ClusterParams, description="The cluster that has this Node."
    )
    cloud: Literal["nebius", "nscale"] | None = Field(
        None, description="The cloud whose metadata service `imdsUrl` points to."
    )
    imds_url: Annotated[Url | None, Need.HOST] = Field(
        None, description="The URL of the metadata service's instance document."
    )
    nvidia_smi: Literal["none", "local", "device-plugin"] = Field(
        "none", description="Where nvidia-smi runs, to learn the NVLink clique."
    )

    lldp: bool = Field(False, description="Also keep the LLDP neighbours, from the host's lldpd.")

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if bool(self.cloud) != bool(self.imds_url):
            raise ValueError("give both --cloud and --imds-url, or neither")
        return self

    def needs(self) -> Needs:
        yield from super().needs()
        yield from NODES.needs("get", "patch")
        if self.nvidia_smi == "device-plugin":
            yield from DAEMON_SETS.needs("get", namespace=self.gpu_operator_namespace)
            yield from PODS.needs("list", namespace=self.gpu_operator_namespace)
            yield from POD_EXEC.needs(*EXEC_VERBS, namespace=self.gpu_operator_namespace)


class NodeAgent:
    def __init__(self, params: AgentParams, tell: Callable[[str], None]) -> None:
        self._params = params
        self._tell = tell
        self._told: list[str] = []
        self._plugin_pod: Object | None = None

    def keep_current(self, interval: float) -> NoReturn:
        pause = _FIRST_RETRY
        while True:
            if self.refresh():
                pause = _FIRST_RETRY
                wait = interval
            else:
                wait, pause = min(pause, interval), min(pause * 2, interval)
            time.sleep(wait * random.uniform(0.8, 1))  # a fleet starts together; spread it out

    def refresh(self) -> bool:
        """Update the Node's annotations, and return whether all of them are current.

        If one source of annotations fails, its annotations stay as they are.
        """
        problems: list[str] = []
        try:
            for key, value in self._annotate(problems).items():
                self._tell(f"node {self._params.node}: {key}={value}")
        except FabricmapError as error:
            problems.append(str(error))
        for problem in problems:
            if problem not in self._told:
                self._tell(f"warning: {problem}")
        self._told = problems
        return not problems

    def _annotate(self, problems: list[str]) -> Annotations:
        cluster = connect(self._params.cluster, Context(Deadline(5 * _SOURCE_SECONDS)))
        node = cluster.get(NODES, self._params.node)
        if node is None:
            raise Transient(f"the cluster has no node {self._params.node!r}")
        wanted: Annotations = {}
        for source in (self._identity, partial(self._clique, cluster), self._neighbours):
            try:
                wanted |= source(node)
            except FabricmapError as error:
                problems.append(str(error))
        changes = dict(sorted(wanted.items() - annotations_of(node).items()))
        if changes:
            patch = {"metadata": {"annotations": changes}}
            cluster.write_all([Write("patch", NODES, self._params.node, patch)])
        return changes

    def _identity(self, node: Object) -> Annotations:
        if not (self._params.cloud and self._params.imds_url):
            return _identity_on(node)
        headers, instance, region = _METADATA[self._params.cloud]
        name, deadline = f"the {self._params.cloud} metadata service", Deadline(_SOURCE_SECONDS)
        api = JsonApi(name, self._params.imds_url, deadline, headers=headers, direct=True)
        document = api.get("")
        found = {
            INSTANCE_ANNOTATION: _text_at(document, instance),
            REGION_ANNOTATION: _text_at(document, region),
        }
        if not found[INSTANCE_ANNOTATION]:
            raise Permanent(f"{api.name}: its answer has no {instance}")
        return {key: value for key, value in found.items() if value}

    def _neighbours(self, node: Object) -> Annotations:
        if not self._params.lldp:
            return {}
        status, out, err = LocalShell().run(neighbours.QUERY, timeout=_SOURCE_SECONDS)
        try:
            heard = neighbours.read_neighbours(err if status else out.decode(errors="replace"))
        except ValueError as error:
            raise Transient(f"lldpctl failed; is lldpd running on the host? {error}") from None
        return {neighbours.ANNOTATION: neighbours.encode_annotation(heard)}

    def _clique(self, cluster: Cluster, node: Object) -> Annotations:
        if self._params.nvidia_smi == "none":
            return {}
        if self._params.nvidia_smi == "local":
            status, stdout, err = LocalShell().run(nvidia_smi.QUERY, timeout=_SOURCE_SECONDS)
            out = stdout.decode(errors="replace")
        elif pod := self._pod(cluster, node):
            self._plugin_pod = None
            status, out, err = cluster.exec(
                self._params.gpu_operator_namespace,
                pod["metadata"]["name"],
                nvidia_smi.QUERY,
                container=pod["spec"]["containers"][0]["name"],
                seconds=_SOURCE_SECONDS,
            )
            self._plugin_pod = pod
        # The node has no GPU, or the GPU Operator has paused its plugin. Keep the known clique.
        else:
            return {ANNOTATION: annotations_of(node).get(ANNOTATION, "")}
        if status:
            words = " ".join((err or out).split())[:300]
            raise Transient(f"nvidia-smi ended with status {status}: {words}")
        return {ANNOTATION: nvidia_smi.clique_of(out)}

    def _pod(self, cluster: Cluster, node: Object) -> Object | None:
        """Return the device plugin's pod on this node, or None if the node should have none."""
        if self._plugin_pod:
            return self._plugin_pod
        namespace, name = self._params.gpu_operator_namespace, self._params.device_plugin_daemon_set
        daemon_set = cluster.get(DAEMON_SETS, name, namespace)
        if daemon_set is None:
            raise Permanent(f"there is no DaemonSet {namespace}/{name} to run nvidia-smi in")
        template = daemon_set["spec"]["template"]
        if not has_labels(labels_of(node), template["spec"].get("nodeSelector")):
            return None
        selector = selector_text(daemon_set["spec"]["selector"].get("matchLabels"))
        here = f"spec.nodeName={self._params.node},status.phase=Running"
        for page in cluster.pages(PODS, namespace, selector=selector, fields=here):
            for pod in page:
                return pod
        raise Transient(f"DaemonSet {namespace}/{name} has no running pod on this node")


def _identity_on(node: Object) -> Annotations:
    """Return the instance and region annotations that a Node should have.

    Only missing values and our own placeholders are replaced, since whoever wrote another value
    knew more.
    """
    name = node["metadata"]["name"]
    placeholders = {(INSTANCE_ANNOTATION, name), (REGION_ANNOTATION, _NO_REGION)}
    real = dict(annotations_of(node).items() - placeholders)
    bare = {**node, "metadata": {**node["metadata"], "annotations": real}}
    return {
        INSTANCE_ANNOTATION: node_of(bare, NodeMetadata()).instance_id or name,
        REGION_ANNOTATION: region_of(bare, NodeMetadata()) or _NO_REGION,
    }


def _text_at(document: Any, path: str) -> str:
    value = reduce(
        lambda at, key: at.get(key) if isinstance(at, dict) else None, path.split("."), document
    )
    return value.strip() if isinstance(value, str) and len(value) <= MAX_NAME_LENGTH else ""
