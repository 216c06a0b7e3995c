"""Prunes old graphs and publications. A failure is only logged, and a later step tries again."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

from fabricmap.backends.store import CanFill
from fabricmap.errors import FabricmapError
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Version
from fabricmap.records.store import MapFolder, graph_key

log = logging.getLogger(__name__)


def last_seq(runtime: Runtime, source: str) -> int:
    return max(_graph_keys(runtime, source).values(), default=0)


def last_number(runtime: Runtime, target: str) -> int:
    return max((published.number for published in runtime.records.publications(target)), default=0)


def still_stored(runtime: Runtime, source: str, history: list[Version]) -> list[Version]:
    """Return `history` without the graphs that are no longer in the store.

    A full store may have had graphs deleted while its head could not be written.
    """
    if isinstance(runtime.store, CanFill):
        with best_effort():
            stored = set(_graph_keys(runtime, source).values())
            return [version for version in history[:-2] if version.seq in stored] + history[-2:]
    return history


def kept_history(
    runtime: Runtime, source: str, history: list[Version], coming: int = 0
) -> list[Version]:
    """Return the versions of `history` to keep.

    The last two always stay, for a rollback, and so does any that a publication names.
    """
    expired = _expired(runtime, [version.at for version in history], coming, history[-1].size)
    if expired:
        with best_effort():
            used = _published_seqs(runtime, source)
            return [v for index, v in enumerate(history) if index >= expired or v.seq in used]
    return history


def unexpired(runtime: Runtime, versions: list[Version]) -> list[Version]:
    return versions[_expired(runtime, [version.at for version in versions], 0, versions[-1].size) :]


def prune_graphs(runtime: Runtime, source: str, history: list[Version]) -> None:
    """Delete the graphs that neither `history` nor a publication names.

    Graphs newer than the head stay, since a later worker may be about to move the head to one.
    """
    kept = {graph_key(source, version) for version in history}
    with best_effort():
        stored = _graph_keys(runtime, source).items()
        unlisted = {key: seq for key, seq in stored if seq < history[-1].seq and key not in kept}
        # A head that was deleted has forgotten graphs that publications still name.
        used = _published_seqs(runtime, source) if unlisted else set()
        for key, seq in unlisted.items():
            if seq not in used:
                runtime.store.delete(key)


def prune_publications(
    runtime: Runtime, target: str, coming: int = 0, size: int = 0, folder: MapFolder = "published"
) -> None:
    """Delete a target's expired publications, leaving room for `coming` new ones.

    `size` is the bytes of the latest publication plus those of the graph that it names.
    """
    with best_effort():
        publications = runtime.records.publications(target, folder)
        for expired in publications[
            : _expired(runtime, [published.at for published in publications], coming, size)
        ]:
            runtime.store.delete(expired.key)


def _expired(runtime: Runtime, times: list[float], coming: int, size: int) -> int:
    """Return how many of the oldest records may be deleted.

    A record's age counts from when the next record replaced it.
    """
    config, retention = runtime.config, runtime.config.retention
    most = retention.most
    if retention.megabytes and size:
        # An equal share for each target, and for each source's graphs and its cables.
        shares = max(1, len(config.targets) + 2 * len(config.sources))
        most = min(most, retention.megabytes * 2**20 // shares // size)
    cutoff = runtime.clock() - retention.history
    too_old = sum(replaced < cutoff for _, replaced in pairwise(times))
    return max(0, min(max(too_old, len(times) + coming - most), len(times) - 2))


def _published_seqs(runtime: Runtime, source: str) -> set[int]:
    return {
        published.seq for published in runtime.records.publications() if published.source == source
    }


def _graph_keys(runtime: Runtime, source: str) -> dict[str, int]:
    keys = runtime.store.list(f"v1/sources/{source}/graphs/")
    numbers = {key: key.rpartition("/")[2].partition("-")[0] for key in keys}
    return {key: int(number) for key, number in numbers.items() if number.isdigit()}


@contextmanager
def best_effort() -> Iterator[None]:
    try:
        yield
    except FabricmapError as error:
        log.warning("pruning was left for later, so old records stay for now: %s", error)
