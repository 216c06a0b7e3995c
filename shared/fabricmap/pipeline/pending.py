"""Requests that wait: one marker for each target and slot. Its key says all."""

from collections.abc import Iterable
from typing import NamedTuple

from fabricmap.backends.store import Store

PATIENCE = 1800  # seconds after which a request is given up
_PREFIX = "v1/requests/pending/"


class Marker(NamedTuple):
    source: str
    target: str
    request: str
    due: float

    @property
    def key(self) -> str:
        return f"{_PREFIX}{self.source}/{self.target}/{self.request}/{round(self.due * 1000)}"


def pending(store: Store) -> list[Marker]:
    parts = (key.removeprefix(_PREFIX).split("/") for key in store.list(_PREFIX))
    return [
        Marker(each[0], each[1], each[2], int(each[3]) / 1000)
        for each in parts
        if len(each) == 4 and each[3].isdigit()
    ]


def waiting(store: Store, now: float) -> list[Marker]:
    """Those that are not given up yet."""
    return [marker for marker in pending(store) if now - marker.due < PATIENCE]


def finish(store: Store, markers: Iterable[Marker], covered: float) -> None:
    for marker in markers:
        if marker.due <= covered:
            store.delete(marker.key)
