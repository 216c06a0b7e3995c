"""Follows an API's page tokens to the last page."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from fabricmap.errors import Transient
from fabricmap.limits import MAX_NODES

T = TypeVar("T")


def pages(name: str, fetch: Callable[[str], tuple[T, str]]) -> Iterator[T]:
    """Yield every page of a list.

    `fetch(token)` returns a page and the next token. The first token is "", and an empty next token
    ends the list.
    """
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
