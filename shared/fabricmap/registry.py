"""Finds providers and engines, the built-in ones too, by their entry points."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from fabricmap.errors import BadInput, unknown

Kind = Literal["provider", "engine"]

_entry_points = cache(entry_points)  # one scan of the installed packages serves both kinds


@cache
def installed(kind: Kind) -> dict[str, EntryPoint]:
    return {point.name: point for point in _entry_points().select(group=f"fabricmap.{kind}s")}


def load(kind: Kind, name: str) -> Any:
    if name not in installed(kind):
        raise BadInput(unknown(kind, name, installed(kind)))
    return installed(kind)[name].load()
