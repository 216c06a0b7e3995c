"""Finds providers and engines, the built-in ones too, by their entry points."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from fabricmap.errors import BadInput, unknown

Kind = Literal["provider", "engine"]


@cache
def installed(kind: Kind) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=f"fabricmap.{kind}s")}


def load(kind: Kind, name: str) -> Any:
    if name not in installed(kind):
        raise BadInput(unknown(kind, name, installed(kind)))
    return installed(kind)[name].load()
