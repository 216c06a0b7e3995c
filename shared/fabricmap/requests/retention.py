"""Prunes what old requests left behind, and makes room in a full store."""

from fabricmap.config.names import REQUEST_SOURCE, TEXT_TARGET
from fabricmap.pipeline.records import target_key
from fabricmap.pipeline.retention import best_effort, kept_history, prune_graphs, prune_publications
from fabricmap.pipeline.runtime import Runtime
from fabricmap.pipeline.status import target_names
from fabricmap.requests.records import (
    PATIENCE,
    RequestedTarget,
    StoredRequest,
    finish,
    pending,
    request_key,
    waiting,
)

_SWEEP_PERIOD = 3600


def make_room(runtime: Runtime) -> None:
    """For a full store: deletes now what the next graph and publication would have let go."""
    config, records = runtime.config, runtime.records
    sources = [name for name, each in config.sources.items() if each.run_on == runtime.site]
    targets = [name for name, each in config.targets.items() if each.run_on == runtime.site]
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
    prune_requests(runtime)
    prune_request_sources(runtime)


def prune_requests(runtime: Runtime) -> None:
    """Old requests, and their targets that write nowhere."""
    if not _sweep_is_due(runtime, "requests"):
        return
    records, cutoff = runtime.records, runtime.clock() - runtime.config.retention.requests
    with best_effort():
        finish(runtime.store, pending(runtime.store), runtime.clock() - PATIENCE)
        for key in map(request_key, records.names("requests")):
            with best_effort():
                if (asked := records.read(key, StoredRequest)) and asked.due < cutoff:
                    runtime.store.delete(key)
        for name in records.names("targets"):
            with best_effort():
                spec = name.startswith(TEXT_TARGET) and records.read(
                    target_key(name, "spec"), RequestedTarget
                )
                if spec and spec.asked < cutoff and records.state(name).lease is None:
                    _delete_all(runtime, f"v1/targets/{name}/", last=target_key(name, "spec"))


def prune_request_sources(runtime: Runtime) -> None:
    """Sources that only old requests asked for, and that no publication names."""
    if not _sweep_is_due(runtime, "sources"):
        return
    records, cutoff = runtime.records, runtime.clock() - runtime.config.retention.requests
    with best_effort():
        used = {each.source for each in records.publications()} | set(runtime.config.sources)
        used |= {marker.source for marker in waiting(runtime.store, runtime.clock())}
        for name in records.names("sources"):
            with best_effort():
                if name.startswith(REQUEST_SOURCE) and name not in used:
                    head = records.head(name)
                    active = max(head.observed_at, head.failure.at if head.failure else 0)
                    if active < cutoff and head.lease is None:
                        _delete_all(runtime, f"v1/sources/{name}/")


def _delete_all(runtime: Runtime, prefix: str, last: str = "") -> None:
    for key in sorted(runtime.store.list(prefix), key=lambda key: key == last):
        runtime.store.delete(key)


def _sweep_is_due(runtime: Runtime, sweep: str) -> bool:
    """A site may touch only its own prefixes, so sweeping is left to the others."""
    if runtime.site or runtime.clock() < runtime.tidied.get(sweep, 0) + _SWEEP_PERIOD:
        return False
    runtime.tidied[sweep] = runtime.clock()
    return True
