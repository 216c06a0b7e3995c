"""Reads Slinky's state from the cluster. A slurmd pod that is restarting counts as present."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from fabricmap.engines.slinky.params import SlinkyParams
from fabricmap.engines.slinky.workers import Host, Scontrol, Worker, read_hosts, read_workers
from fabricmap.engines.slurm.handover import is_stand_in
from fabricmap.engines.slurm.memory import Memory
from fabricmap.engines.slurm.ownership import Owner, owner_of
from fabricmap.engines.slurm.params import OTHER_FILE
from fabricmap.engines.slurm.reading import parse_file
from fabricmap.engines.slurm.site_file import SiteFile
from fabricmap.engines.slurm.topology import Topologies
from fabricmap.plugin import Context, Node, OutOfTime, State, Text, Transient
from fabricmap.plugin.kubernetes import CONFIG_MAPS, Cluster, Object, annotations_of

_MANAGED_BY = ("topograph.run/topology-managed-by", "topograph.nvidia.com/topology-managed-by")


class OtherFile(NamedTuple):
    """The topology.yaml that hides our topology.conf, or the reverse."""

    key: str
    owner: Owner
    written: Topologies
    problem: str  # why it cannot be read


@dataclass(frozen=True, kw_only=True)
class SlinkyState(State):
    """What the cluster has, with what the last publication remembered in `owned`.

    The keys of `owned` are `adopted` (the former value of our key), `file` (a `Memory`),
    `annotated` (the Nodes that we annotated), `labels` (switch ids by name), `hosts` (each Slurm
    node's Kubernetes Node) and `missing` (since when each Slurm node has had no pod).
    """

    hosts: Mapping[str, Host] = field(default_factory=dict)
    workers: Mapping[str, Worker] = field(default_factory=dict)  # by Slurm name
    missing: Mapping[str, float] = field(default_factory=dict)  # within the grace period
    # the Node of each worker and missing node, if known
    host_of: Mapping[str, str] = field(default_factory=dict)
    nameless: Sequence[str] = ()
    config_map: Object | None = None
    text: str | None = None
    file: SiteFile | None = None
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
    other = _other_file(config_map, params, owned)
    hosts = read_hosts(cluster, params, context)
    bound, nameless = read_workers(cluster, params, hosts)
    file = replace(
        _site_file(config_map, params, params.topology_config_path, owned, yaml=yaml),
        original=owned.get("adopted"),
        machines={name: hosts[pod.host].node.instance_id for name, pod in bound.items()},
        now=now,
    )
    if other and is_stand_in(file.found, other.written):
        file = replace(file, found_owner="nobody")
    written = file.topologies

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
        file=file,
        owner=file.owner,
        written=written,
        other=other,
        partitions=partitions,
        loaded=loaded,
        unasked=unasked,
        now=now,
    )


def _slurm_node(name: str, host: Node) -> Node:
    """Return a Kubernetes Node's machine as a node with Slurm's name."""
    return host._replace(name=name, hostnames=(host.name, *host.hostnames), running=True)


def _other_file(
    config_map: Object | None, params: SlinkyParams, owned: Mapping[str, Any]
) -> OtherFile | None:
    key = OTHER_FILE.get(params.topology_config_path, "")
    if key not in (config_map or {}).get("data", {}) or params.config_update_mode == "none":
        return None
    file = _site_file(config_map, params, key, owned, yaml=key == "topology.yaml")
    owner = "fabricmap" if file.memory.is_adopted else file.owner
    return OtherFile(key, owner, file.topologies, file.problem)


def _site_file(
    config_map: Object | None,
    params: SlinkyParams,
    key: str,
    owned: Mapping[str, Any],
    *,
    yaml: bool,
) -> SiteFile:
    """Return one key as a file. It can include the others, which are mounted beside it."""
    data = (config_map or {}).get("data", {})

    def included(path: str) -> Text | None:
        name = path.removeprefix("/etc/slurm/").removeprefix("./")
        return Text(name, data[name]) if name in data else None

    return SiteFile(
        found=data.get(key, ""),
        found_owner=_owner(config_map, data.get(key, "")),
        yaml=yaml,
        stored=Memory.recall(owned, f"{key} in ConfigMap {params.config_map}"),
        read=partial(parse_file, yaml=yaml, includes=included),
        is_mendable=not params.config_update_mode,  # a skeleton lists no nodes
    )


def _owner(config_map: Object | None, text: str) -> Owner:
    owner = owner_of(text)
    if owner == "other" and config_map:
        annotations = annotations_of(config_map)
        if any(annotations.get(key) == "topograph" for key in _MANAGED_BY):
            return "topograph"
    return owner
