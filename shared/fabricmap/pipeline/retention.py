"""Pruning. It never fails a step: what stays today goes next time."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

from fabricmap.backends.store import CanFill
from fabricmap.config.request import REQUEST_SOURCE, TEXT_TARGET
from fabricmap.errors import FabricmapError
from fabricmap.pipeline.pending import PATIENCE, finish, pending, waiting
from fabricmap.pipeline.records import Asked, Spec, Version, graph_key, request_key, target_key
from fabricmap.pipeline.runtime import Runtime
from fabricmap.pipeline.status import target_names

log = logging.getLogger(__name__)
_SWEEP_PERIOD = 3600


def last_seq(runtime: Runtime, source: str) -> int:
    return max(_graph_keys(runtime, source).values(), default=0)


def last_number(runtime: Runtime, target: str) -> int:
    return max((each.number for each in runtime.records.publications(target)), default=0)


def make_room(runtime: Runtime) -> None:
    """For a full store: deletes now what the next graph and publication would have let go."""
    config, records = runtime.config, runtime.records
    sources = [name for name, each in config.sources.items() if each.run_on == runtime.site]
    targets = [name for name, each in config.targets.items() if each.run_on == runtime.site]
    with _best_effort():
        if not runtime.site:
            sources += [n for n in records.names("sources") if n.startswith(REQUEST_SOURCE)]
            targets += [n for n in target_names(config, records) if n not in config.targets]
        for name in targets:
            prune_publications(runtime, name, coming=1)
        for name in sources:
            with _best_effort():
                if history := records.head(name).history:
                    prune_graphs(runtime, name, kept_history(runtime, name, history, coming=1))
    runtime.tidied.clear()
    prune_requests(runtime)
    prune_request_sources(runtime)


def still_stored(runtime: Runtime, source: str, history: list[Version]) -> list[Version]:
    """Without the graphs that `make_room` deleted while the head could not be written."""
    if isinstance(runtime.store, CanFill):
        with _best_effort():
            stored = set(_graph_keys(runtime, source).values())
            return [each for each in history[:-2] if each.seq in stored] + history[-2:]
    return history


def kept_history(
    runtime: Runtime, source: str, history: list[Version], coming: int = 0
) -> list[Version]:
    """The last two always stay, for a rollback, and so does any that a publication names."""
    expired = _expired(runtime, [version.at for version in history], coming)
    if expired:
        with _best_effort():
            used = _published_seqs(runtime, source)
            return [v for index, v in enumerate(history) if index >= expired or v.seq in used]
    return history


def prune_graphs(runtime: Runtime, source: str, history: list[Version]) -> None:
    """Only below the head's seq: a later worker may be about to move the head to one above."""
    kept = {graph_key(source, version) for version in history}
    with _best_effort():
        stored = _graph_keys(runtime, source).items()
        unlisted = {key: seq for key, seq in stored if seq < history[-1].seq and key not in kept}
        # A head that was deleted has forgotten graphs that publications still name.
        used = _published_seqs(runtime, source) if unlisted else set()
        for key, seq in unlisted.items():
            if seq not in used:
                runtime.store.delete(key)


def prune_publications(runtime: Runtime, target: str, coming: int = 0) -> None:
    with _best_effort():
        publications = runtime.records.publications(target)
        for each in publications[: _expired(runtime, [each.at for each in publications], coming)]:
            runtime.store.delete(each.key)


def prune_requests(runtime: Runtime) -> None:
    """Old requests, and their targets that write nowhere."""
    if not _sweep_is_due(runtime, "requests"):
        return
    records, cutoff = runtime.records, runtime.clock() - runtime.config.retention.requests
    with _best_effort():
        finish(runtime.store, pending(runtime.store), runtime.clock() - PATIENCE)
        for key in map(request_key, records.names("requests")):
            with _best_effort():
                if (asked := records.read(key, Asked)) and asked.due < cutoff:
                    runtime.store.delete(key)
        for name in records.names("targets"):
            with _best_effort():
                spec = name.startswith(TEXT_TARGET) and records.read(target_key(name, "spec"), Spec)
                if spec and spec.asked < cutoff and records.state(name).lease is None:
                    _delete_all(runtime, f"v1/targets/{name}/", last=target_key(name, "spec"))


def prune_request_sources(runtime: Runtime) -> None:
    """Sources that only old requests asked for, and that no publication names."""
    if not _sweep_is_due(runtime, "sources"):
        return
    records, cutoff = runtime.records, runtime.clock() - runtime.config.retention.requests
    with _best_effort():
        used = {each.source for each in records.publications()} | set(runtime.config.sources)
        used |= {marker.source for marker in waiting(runtime.store, runtime.clock())}
        for name in records.names("sources"):
            with _best_effort():
                if name.startswith(REQUEST_SOURCE) and name not in used:
                    head = records.head(name)
                    active = max(head.observed_at, head.failure.at if head.failure else 0)
                    if active < cutoff and head.lease is None:
                        _delete_all(runtime, f"v1/sources/{name}/")


def _expired(runtime: Runtime, times: list[float], coming: int) -> int:
    """How many of the oldest may go: each counts from when the next one replaced it."""
    retention = runtime.config.retention
    cutoff = runtime.clock() - retention.history
    too_old = sum(replaced < cutoff for _, replaced in pairwise(times))
    return max(0, min(max(too_old, len(times) + coming - retention.most), len(times) - 2))


def _published_seqs(runtime: Runtime, source: str) -> set[int]:
    return {each.seq for each in runtime.records.publications() if each.source == source}


def _graph_keys(runtime: Runtime, source: str) -> dict[str, int]:
    keys = runtime.store.list(f"v1/sources/{source}/graphs/")
    numbers = {key: key.rpartition("/")[2].partition("-")[0] for key in keys}
    return {key: int(number) for key, number in numbers.items() if number.isdigit()}


def _delete_all(runtime: Runtime, prefix: str, last: str = "") -> None:
    for key in sorted(runtime.store.list(prefix), key=lambda key: key == last):
        runtime.store.delete(key)


def _sweep_is_due(runtime: Runtime, sweep: str) -> bool:
    """A site may touch only its own prefixes, so sweeping is left to the others."""
    if runtime.site or runtime.clock() < runtime.tidied.get(sweep, 0) + _SWEEP_PERIOD:
        return False
    runtime.tidied[sweep] = runtime.clock()
    return True


@contextmanager
def _best_effort() -> Iterator[None]:
    try:
        yield
    except FabricmapError as error:
        log.warning("pruning was left for later: %s", error)
