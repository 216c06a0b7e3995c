"""Follows an API's page tokens to an end."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from fabricmap.errors import Transient
from fabricmap.limits import MAX_NODES

T = TypeVar("T")


def pages(name: str, fetch: Callable[[str], tuple[T, str]]) -> Iterator[T]:
    """Calls `fetch(token)`, first with "", for a page and the next token, until there is none."""
    token, seen = "", set[str]()
    while True:
        page, token = fetch(token)
        if token in seen:
            raise Transient(f"{name} gave the same page token twice, so its list never ends")
        if len(seen) > MAX_NODES:
            raise Transient(f"{name} gave more than {MAX_NODES:,} pages")
        yield page
        if not token:
            return
        seen.add(token)
