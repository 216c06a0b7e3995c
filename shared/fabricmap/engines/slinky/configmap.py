"""Builds and writes our key of the ConfigMap, and the annotations that describe it."""

from collections.abc import Mapping
from datetime import UTC, datetime

import yaml

from fabricmap.engines.slinky.params import SlinkyParams
from fabricmap.engines.slinky.state import SlinkyState
from fabricmap.engines.slurm.ownership import BANNER
from fabricmap.engines.slurm.topology import CONF_NAME, Topologies
from fabricmap.engines.slurm.writing import write_file
from fabricmap.plugin import BadInput
from fabricmap.plugin.kubernetes import CONFIG_MAPS, Write

_CAPACITY = 2**20
_PREFIX = "topograph.run/"
_KEYS = ("engine", "topology-managed-by", "slurm-namespace", "plugin", "block-sizes")
_UPDATED = f"{_PREFIX}last-updated"

Annotations = Mapping[str, str | None]
NO_ANNOTATIONS: Annotations = dict.fromkeys((*(_PREFIX + key for key in _KEYS), _UPDATED))


def file_text(params: SlinkyParams, file: Topologies, state: SlinkyState) -> str:
    is_yaml, key = bool(params.topologies), state.file
    text = key.text_for(file) if key else write_file(file, yaml=is_yaml, banner=BANNER)
    present = state.config_map or {}
    values = present.get("data", {}) | {params.topology_config_path: text}
    size = sum(len(value.encode()) for value in values.values())
    size += sum(len(value) * 3 // 4 for value in present.get("binaryData", {}).values())
    if size > _CAPACITY:
        raise BadInput(
            f"ConfigMap {params.config_map} would hold {size:,} bytes, over Kubernetes' limit of "
            f"{_CAPACITY:,}; set `useDynamicNodes: true` and `configUpdateMode: skeleton-only`, "
            "or give the topology a ConfigMap of its own"
        )
    return text


def annotations(params: SlinkyParams, file: Topologies) -> Annotations:
    plugin = sizes = None
    if not params.topologies:
        plugin, sizes = file[CONF_NAME].plugin, ",".join(map(str, file[CONF_NAME].sizes))
    values = "slinky", "fabricmap", params.namespace, plugin, sizes or None
    return {_PREFIX + key: value for key, value in zip(_KEYS, values, strict=True)}


def manifest(params: SlinkyParams, file: Topologies, state: SlinkyState) -> str:
    """Return the ConfigMap as YAML. It has no timestamp, so it changes only with the topology."""
    metadata = {
        "name": params.topology_configmap_name,
        "namespace": params.namespace,
        "annotations": {key: value for key, value in annotations(params, file).items() if value},
    }
    head = {"apiVersion": CONFIG_MAPS.api_version, "kind": CONFIG_MAPS.kind, "metadata": metadata}
    lines = file_text(params, file, state).splitlines(keepends=True)
    body = f'data:\n  "{params.topology_config_path}": |+\n' + "".join(f"    {x}" for x in lines)
    return yaml.safe_dump(head, sort_keys=False) + body


def write_key(params: SlinkyParams, state: SlinkyState, text: str, notes: Annotations) -> Write:
    """Return the write that sets our key. It names no other key or annotation, so those stay."""
    stamp = datetime.fromtimestamp(state.now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    notes = {_UPDATED: stamp, **notes}
    name, data = params.topology_configmap_name, {params.topology_config_path: text}
    if state.config_map:
        patch = {"metadata": {"annotations": notes}, "data": data}
        return Write("patch", CONFIG_MAPS, name, patch, params.namespace)
    metadata = {
        "name": name,
        "namespace": params.namespace,
        "annotations": {key: value for key, value in notes.items() if value},
    }
    return Write(
        "create", CONFIG_MAPS, name, {"metadata": metadata, "data": data}, params.namespace
    )
