"""What the cluster has, with restarting slurmd pods counted as still there."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fabricmap.engines.slinky.params import SlinkyParams
from fabricmap.engines.slinky.workers import Host, Scontrol, Worker, read_hosts, read_workers
from fabricmap.engines.slurm.ownership import Owner, owner_of
from fabricmap.engines.slurm.params import OTHER_FILE
from fabricmap.engines.slurm.reading import read_file
from fabricmap.engines.slurm.topology import Topologies
from fabricmap.plugin import Context, Node, OutOfTime, State, Text, Transient
from fabricmap.plugin.kubernetes import CONFIG_MAPS, Cluster, Object, annotations_of

_MANAGED_BY = ("topograph.run/topology-managed-by", "topograph.nvidia.com/topology-managed-by")


class OtherFile(NamedTuple):
    """The topology.yaml that hides our topology.conf, or the reverse."""

    key: str
    owner: Owner
    written: Topologies


@dataclass(frozen=True, kw_only=True)
class SlinkyState(State):
    """`owned` has `adopted` (the key's former value), `annotated` (Nodes), `labels` (switch ids
    by name), and by Slurm name `hosts` and `missing` (since when it has no pod).
    """

    hosts: Mapping[str, Host] = field(default_factory=dict)
    workers: Mapping[str, Worker] = field(default_factory=dict)  # by Slurm name
    missing: Mapping[str, float] = field(default_factory=dict)  # within the grace period
    host_of: Mapping[str, str] = field(default_factory=dict)  # for both of those, where known
    nameless: Sequence[str] = ()
    config_map: Object | None = None
    text: str | None = None
    owner: Owner = "nobody"
    written: Topologies = field(default_factory=dict)
    other: OtherFile | None = None
    partitions: Mapping[str, Sequence[str]] | None = None
    loaded: Topologies | None = None
    unasked: str = ""  # why `loaded` could not be read
    now: float = 0


def observe(
    cluster: Cluster, params: SlinkyParams, context: Context, owned: Mapping[str, Any]
) -> SlinkyState:
    now, yaml = time.time(), bool(params.topologies)
    config_map = cluster.get(CONFIG_MAPS, params.topology_configmap_name, params.namespace)
    text = (config_map or {}).get("data", {}).get(params.topology_config_path)
    owner = _owner(config_map, text or "")
    written = _read_key(config_map, params.topology_config_path, yaml=yaml)
    other = _other_file(config_map, params)
    hosts = read_hosts(cluster, params, context)
    bound, nameless = read_workers(cluster, params, hosts)

    last_host = owned.get("hosts", {})
    in_use = written or (other.written if other else {})
    published = {*last_host, *(node for topology in in_use.values() for node in topology.places)}
    workers = {name: pod for name, pod in bound.items() if pod.ready or name in published}
    selected = {name for name, host in hosts.items() if host.selected}
    missing = {
        name: since
        for name in sorted(published - workers.keys())
        if name not in last_host or last_host[name] in selected
        if now - (since := owned.get("missing", {}).get(name, now)) < params.pod_grace_period
    }
    partitions, loaded, unasked = None, None, ""
    if params.partitions_to_ask() or params.check_loaded:
        scontrol = Scontrol(cluster, params.namespace)
        partitions = scontrol.partitions() if params.partitions_to_ask() else None
        try:
            loaded = scontrol.loaded(params.plugins(), yaml=yaml) if params.check_loaded else None
        except OutOfTime:
            raise
        except Transient as error:  # a new slurmctld may be waiting for the file
            unasked = str(error)
    return SlinkyState(
        nodes=(
            *(_slurm_node(name, hosts[worker.host].node) for name, worker in workers.items()),
            *(Node(name, running=False) for name in missing),
        ),
        hosts=hosts,
        workers=workers,
        missing=missing,
        host_of={name: last_host[name] for name in missing if name in last_host}
        | {name: worker.host for name, worker in workers.items()},
        nameless=nameless,
        config_map=config_map,
        text=text,
        owner=owner,
        written=written,
        other=other,
        partitions=partitions,
        loaded=loaded,
        unasked=unasked,
        now=now,
    )


def _slurm_node(name: str, host: Node) -> Node:
    """Its Kubernetes Node's machine, under Slurm's name."""
    return host._replace(name=name, hostnames=(host.name, *host.hostnames), running=True)


def _other_file(config_map: Object | None, params: SlinkyParams) -> OtherFile | None:
    key = OTHER_FILE.get(params.topology_config_path, "")
    text = (config_map or {}).get("data", {}).get(key)
    if text is None or params.config_update_mode == "none":
        return None
    written = _read_key(config_map, key, yaml=key == "topology.yaml")
    return OtherFile(key, _owner(config_map, text), written)


def _read_key(config_map: Object | None, key: str, *, yaml: bool) -> Topologies:
    """The other keys are mounted in the same folder, so they are what it can include."""
    data = (config_map or {}).get("data", {})

    def included(path: str) -> Text | None:
        name = path.removeprefix("/etc/slurm/").removeprefix("./")
        return Text(name, data[name]) if name in data else None

    text = data.get(key, "")
    return {} if owner_of(text) == "nobody" else read_file(text, yaml=yaml, includes=included)


def _owner(config_map: Object | None, text: str) -> Owner:
    owner = owner_of(text)
    if owner == "other" and config_map:
        annotations = annotations_of(config_map)
        if any(annotations.get(key) == "topograph" for key in _MANAGED_BY):
            return "topograph"
    return owner
