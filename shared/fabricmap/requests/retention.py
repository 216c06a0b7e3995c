"""Prunes what old requests left behind, and makes room in a full store."""

import sys
from functools import cache, partial
from random import Random

from fabricmap.backends.store import CanFill
from fabricmap.config.names import REQUEST_SOURCE, TEXT_TARGET
from fabricmap.publishing.status import target_names
from fabricmap.records.retention import best_effort, kept_history, prune_graphs, prune_publications
from fabricmap.records.runtime import Runtime
from fabricmap.records.store import target_key
from fabricmap.requests.records import (
    PATIENCE,
    StoredRequest,
    finish,
    pending,
    request_key,
    waiting,
)

_SWEEP_PERIOD = 3600
_BATCH = 6  # how many records of each kind one request examines; a request adds only one


def prune_when_full(runtime: Runtime) -> None:
    """Tell a store on a disk to prune and try again when a write finds no space."""
    if isinstance(runtime.store, CanFill):
        runtime.store.when_full(partial(_make_room, runtime))


def _make_room(runtime: Runtime) -> None:
    """Delete now what the next graph and publication would have pushed out."""
    config, records = runtime.config, runtime.records
    sources, targets = list(runtime.sources_here), list(runtime.targets_here)
    with best_effort():
        if not runtime.site:
            sources += [n for n in records.names("sources") if n.startswith(REQUEST_SOURCE)]
            targets += [n for n in target_names(config, records) if n not in config.targets]
        for name in targets:
            prune_publications(runtime, name, coming=1)
        for name in sources:
            with best_effort():
                if history := records.head(name).history:
                    prune_graphs(runtime, name, kept_history(runtime, name, history, coming=1))
    runtime.tidied.clear()
    runtime.unswept.clear()
    prune_requests(runtime, sys.maxsize)
    prune_request_sources(runtime, sys.maxsize)


def prune_requests(runtime: Runtime, most: int = _BATCH) -> None:
    """Delete old requests, and the targets that only returned text to them."""
    records, cutoff = runtime.records, runtime.clock() - runtime.config.retention.requests
    with best_effort():
        if requests := _next_to_examine(runtime, "requests", "", most):
            finish(runtime.store, pending(runtime.store), runtime.clock() - PATIENCE)
        for key in map(request_key, requests):
            with best_effort():
                if (asked := records.read(key, StoredRequest)) and asked.due < cutoff:
                    runtime.store.delete(key)
        for name in _next_to_examine(runtime, "targets", TEXT_TARGET, most):
            with best_effort():
                spec = records.requested_target(name)
                if spec and spec.asked < cutoff and records.state(name).lease is None:
                    _delete_all(runtime, f"v1/targets/{name}/", last=target_key(name, "spec"))


def prune_request_sources(runtime: Runtime, most: int = _BATCH) -> None:
    """Delete the sources that only old requests asked for, and that no publication names."""
    records, cutoff = runtime.records, runtime.clock() - runtime.config.retention.requests

    @cache
    def used() -> set[str]:
        published = {entry.source for entry in records.publications()}
        awaited = (marker.source for marker in waiting(runtime.store, runtime.clock()))
        return published.union(runtime.config.sources, awaited)

    with best_effort():
        for name in _next_to_examine(runtime, "sources", REQUEST_SOURCE, most):
            with best_effort():
                head = records.head(name)
                active = max(head.observed_at, head.failure.at if head.failure else 0)
                if active < cutoff and head.lease is None and name not in used():
                    _delete_all(runtime, f"v1/sources/{name}/")


def _delete_all(runtime: Runtime, prefix: str, last: str = "") -> None:
    for key in sorted(runtime.store.list(prefix), key=lambda key: key == last):
        runtime.store.delete(key)


def _next_to_examine(runtime: Runtime, folder: str, prefix: str, most: int) -> list[str]:
    """Return the next names in a folder to consider for pruning.

    The order is random, since a cloud's function may end before it finishes its list.
    """
    if runtime.site:  # a site may touch only its own records
        return []
    now, rest = runtime.clock(), runtime.unswept.get(folder, [])
    if not rest and now >= runtime.tidied.get(folder, 0) + _SWEEP_PERIOD:
        runtime.tidied[folder] = now
        rest = [name for name in runtime.records.names(folder) if name.startswith(prefix)]
        Random(now).shuffle(rest)
    runtime.unswept[folder] = rest[most:]
    return rest[:most]
