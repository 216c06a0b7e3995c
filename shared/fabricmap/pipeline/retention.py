"""Pruning. It never fails a step: what stays today goes next time."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

from fabricmap.config.request import REQUEST_SOURCE, TEXT_TARGET
from fabricmap.errors import FabricmapError
from fabricmap.pipeline.ledger import graph_key, request_key, target_key
from fabricmap.pipeline.pending import PATIENCE, finish, pending, waiting
from fabricmap.pipeline.records import Asked, Spec, Version
from fabricmap.pipeline.runtime import Runtime

log = logging.getLogger(__name__)
_SWEEP_PERIOD = 3600


def last_seq(runtime: Runtime, source: str) -> int:
    return max(_graph_keys(runtime, source).values(), default=0)


def last_number(runtime: Runtime, target: str) -> int:
    return max((each.number for each in runtime.ledger.publications(target)), default=0)


def kept_history(runtime: Runtime, source: str, history: list[Version]) -> list[Version]:
    """The last two always stay, for a rollback, and so does any that a publication names."""
    expired = _expired(runtime, [version.at for version in history])
    if expired:
        with _best_effort():
            used = {each.seq for each in runtime.ledger.publications() if each.source == source}
            return [v for index, v in enumerate(history) if index >= expired or v.seq in used]
    return history


def prune_graphs(runtime: Runtime, source: str, history: list[Version]) -> None:
    """Only below the head's seq: a later worker may be about to move the head to one above."""
    kept = {graph_key(source, version) for version in history}
    with _best_effort():
        for key, seq in _graph_keys(runtime, source).items():
            if seq < history[-1].seq and key not in kept:
                runtime.store.delete(key)


def prune_publications(runtime: Runtime, target: str) -> None:
    with _best_effort():
        publications = runtime.ledger.publications(target)
        for each in publications[: _expired(runtime, [each.at for each in publications])]:
            runtime.store.delete(each.key)


def prune_requests(runtime: Runtime) -> None:
    """Old requests, and their targets that write nowhere."""
    if not _sweep_is_due(runtime, "requests"):
        return
    ledger, cutoff = runtime.ledger, runtime.clock() - runtime.config.retention.requests
    with _best_effort():
        finish(runtime.store, pending(runtime.store), runtime.clock() - PATIENCE)
        for key in map(request_key, ledger.names("requests")):
            with _best_effort():
                if (asked := ledger.read(key, Asked)) and asked.due < cutoff:
                    runtime.store.delete(key)
        for name in ledger.names("targets"):
            with _best_effort():
                spec = name.startswith(TEXT_TARGET) and ledger.read(target_key(name, "spec"), Spec)
                if spec and spec.asked < cutoff and ledger.state(name).lease is None:
                    _delete_all(runtime, f"v1/targets/{name}/", last=target_key(name, "spec"))


def prune_request_sources(runtime: Runtime) -> None:
    """Sources that only old requests asked for, and that no publication names."""
    if not _sweep_is_due(runtime, "sources"):
        return
    ledger, cutoff = runtime.ledger, runtime.clock() - runtime.config.retention.requests
    with _best_effort():
        used = {each.source for each in ledger.publications()} | set(runtime.config.sources)
        used |= {marker.source for marker in waiting(runtime.store, runtime.clock())}
        for name in ledger.names("sources"):
            with _best_effort():
                if name.startswith(REQUEST_SOURCE) and name not in used:
                    head = ledger.head(name)
                    active = max(head.observed_at, head.failure.at if head.failure else 0)
                    if active < cutoff and head.lease is None:
                        _delete_all(runtime, f"v1/sources/{name}/")


def _expired(runtime: Runtime, times: list[float]) -> int:
    """How many of the oldest may go: each counts from when the next one replaced it."""
    retention = runtime.config.retention
    cutoff = runtime.clock() - retention.history
    too_old = sum(replaced < cutoff for _, replaced in pairwise(times))
    return max(0, min(max(too_old, len(times) - retention.most), len(times) - 2))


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
