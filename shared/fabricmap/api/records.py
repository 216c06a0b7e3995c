"""Serves the records that `--remote` reads, so that each verb prints what it would locally."""

import re
from typing import Any

from fabricmap.config import Target
from fabricmap.config.names import TEXT_TARGET
from fabricmap.errors import BadInput
from fabricmap.records.origins import read_head
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Record, RequestedTarget
from fabricmap.records.store import encode

_NAME = rf"(?!{TEXT_TARGET})([A-Za-z0-9][A-Za-z0-9_-]{{0,62}})"
_FILE = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,200}"
_KEY = re.compile(
    rf"v1/sources/{_NAME}/(?:head\.json|accepted\.json|(?:graphs|cables)/{_FILE})"
    rf"|v1/targets/{_NAME}/(?:state\.json|spec\.json|(?:published|observed)/{_FILE})"
)
_PREFIX = re.compile(rf"v1/(?:sources/|targets/(?:{_NAME}/(?:published|observed)/)?)")


def outline(runtime: Runtime) -> dict[str, Any]:
    """Return the configuration's sources and targets, without their parameters."""
    config = runtime.config
    return {
        "sources": {
            name: {"provider": s.provider, "params": {"sources": s.inputs} if s.inputs else {}}
            for name, s in config.sources.items()
        },
        "targets": {
            name: _outlined(target).model_dump() for name, target in config.targets.items()
        },
    }


def read_record(runtime: Runtime, key: str) -> bytes | None:
    """Return a stored record, without parameters or the copies of the site's own files."""
    if not (found := _KEY.fullmatch(key)):
        raise BadInput("key should name a head, graph, cables, state, spec or publication")
    records, name = runtime.records, found[1] or found[2]
    record: Record | None
    if key.endswith("/head.json"):
        record = read_head(runtime.config, records, name).model_copy(update={"others": {}})
    elif key.endswith("/state.json"):
        record = records.state(name).model_copy(update={"owned": {}, "others": {}})
    elif key.endswith("/spec.json"):
        spec = records.read(key, RequestedTarget)
        record = spec and RequestedTarget(asked=spec.asked, target=_outlined(spec.target))
    else:
        stored = runtime.store.get(key)
        return stored.data if stored else None
    return encode(key, record) if record else None


def list_records(runtime: Runtime, prefix: str, *, folders: bool) -> list[str]:
    if not _PREFIX.fullmatch(prefix):
        raise BadInput("prefix should be v1/sources/, v1/targets/, or a target's publications")
    if folders:
        return [name for name in runtime.store.folders(prefix) if not name.startswith(TEXT_TARGET)]
    return list(filter(_KEY.fullmatch, runtime.store.list(prefix)))


def _outlined(target: Target) -> Target:
    return Target.parse({"source": target.source, "engine": target.engine})
