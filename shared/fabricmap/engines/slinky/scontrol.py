"""Asks Slurm, through one of its own pods."""

from collections.abc import Iterable

from fabricmap.backends.cluster.api import PODS, Cluster
from fabricmap.backends.cluster.nodes import labels_of
from fabricmap.engines.slurm.reading import host_names, read_loaded, read_partitions
from fabricmap.engines.slurm.topology import Topologies
from fabricmap.errors import OutOfTime, Transient

_COMPONENT = "app.kubernetes.io/component"
_CONTAINERS = {"controller": "slurmctld", "login": "login"}  # a controller always exists
_MOST_PODS = 4


class Scontrol:
    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._cluster, self._namespace = cluster, namespace
        selector = f"{_COMPONENT} in ({','.join(_CONTAINERS)})"
        found = []
        for pod in cluster.list(PODS, namespace, selector=selector):
            if pod["status"]["phase"] == "Running":
                component = labels_of(pod)[_COMPONENT]
                names = [container["name"] for container in pod["spec"]["containers"]]
                container = _CONTAINERS[component] if _CONTAINERS[component] in names else names[0]
                found.append((component, pod["metadata"]["name"], container))
        self._pods = sorted(found)[:_MOST_PODS]

    def partitions(self) -> dict[str, list[str]]:
        found = read_partitions(self._run("--all", "--oneliner", "show", "partition"))
        return {name: host_names(keys.get("Nodes")) for name, keys in found.items()}

    def loaded(self, names: Iterable[str], *, yaml: bool) -> Topologies:
        return {
            name: read_loaded(name, self._run("show", "topology", *[name] * yaml)) for name in names
        }

    def _run(self, *words: str) -> str:
        failures = []
        for _, pod, container in self._pods:
            try:
                command = ["scontrol", *words]
                done = self._cluster.exec(self._namespace, pod, command, container=container)
            except OutOfTime:
                raise
            except Transient as error:
                failures.append(str(error))
                continue
            if done.status == 0:
                return done.out
            failures.append(f"{pod}: {done.err.strip()[-200:] or f'exit status {done.status}'}")
        why = "; ".join(failures) or "no controller or login pod is running"
        raise Transient(f"cannot run scontrol in namespace {self._namespace}: {why}")
