"""Defines the stored records of requests. docs/store.md describes their format."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

from fabricmap.backends.store import Store
from fabricmap.config import Source
from fabricmap.errors import Permanent
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Record

log = logging.getLogger(__name__)

PATIENCE = 1800  # seconds after which a request is given up
_PREFIX = "v1/requests/pending/"


class StoredRequest(Record):
    """A request, without its credentials."""

    due: float
    sources: dict[str, Source]  # those that are not configured
    providers: dict[str, str]  # of every source
    targets: dict[str, tuple[str, str]]  # name -> (source, engine)
    forced: float = 0  # the `due` at which it was last sent with force
    site: str | None = None  # where it was accepted: "" for the main installation, None if unknown


def request_key(key: str) -> str:
    return f"v1/requests/{key}/request.json"


class Marker(NamedTuple):
    """Shows that a request waits for a target in one time slot. All its data is in its key."""

    source: str
    target: str
    request: str
    due: float

    def is_given_up(self, now: float) -> bool:
        return now - self.due >= PATIENCE

    @property
    def key(self) -> str:
        return f"{_PREFIX}{self.source}/{self.target}/{self.request}/{round(self.due * 1000)}"


def pending(store: Store) -> list[Marker]:
    parts = (key.removeprefix(_PREFIX).split("/") for key in store.list(_PREFIX))
    return [
        Marker(fields[0], fields[1], fields[2], int(fields[3]) / 1000)
        for fields in parts
        if len(fields) == 4 and fields[3].isdigit()
    ]


def waiting(store: Store, now: float) -> list[Marker]:
    """List the markers of the requests that have not been given up yet."""
    return [marker for marker in pending(store) if not marker.is_given_up(now)]


def finish(store: Store, markers: Iterable[Marker], until: float) -> None:
    for marker in markers:
        if marker.due <= until:
            store.delete(marker.key)


def read_requests(runtime: Runtime, markers: list[Marker]) -> list[StoredRequest]:
    """Read the marked requests that name a source or target which is not configured.

    An unreadable request is logged and skipped, so that it holds up no other.
    """
    config, requests = runtime.config, []
    own = (m for m in markers if m.source not in config.sources or m.target not in config.targets)
    for key in sorted({marker.request for marker in own}):
        try:
            requests.append(runtime.records.read(request_key(key), StoredRequest))
        except Permanent as error:
            log.error("%s", error)
    return list(filter(None, requests))
