"""Imports an adapter when it is first used."""

from importlib import import_module
from typing import Any

from fabricmap.errors import Permanent


def load_adapter(module: str, extra: str) -> Any:
    """Import an adapter's module. If its SDK is missing, name the extra to install."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise Permanent(
            f"module {error.name!r} is missing: install fabricmap with its [{extra}] extra"
        ) from error
