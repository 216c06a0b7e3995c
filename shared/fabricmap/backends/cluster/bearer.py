"""The token for each call. Getting one may run a credential plugin, which may hang."""

import math
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from fabricmap.backends.bounded import within
from fabricmap.backends.clock import Deadline
from fabricmap.errors import Permanent, Transient

T = TypeVar("T")

_SIGN_IN_SECONDS = 180
# Asked for each call, the client's check of its token is a third of the call's CPU time.
_REUSE_SECONDS = 1


def signing_in(deadline: Deadline, work: Callable[[], T]) -> T:
    try:
        return within(deadline.remaining(_SIGN_IN_SECONDS), work)
    except TimeoutError:
        raise Transient(
            "signing in to the cluster hangs; does a credential plugin wait for a person?"
        ) from None


class Bearer:
    def __init__(self, settings: Any, deadline: Deadline) -> None:
        self._settings, self._deadline = settings, deadline
        self._lock = threading.Lock()
        self._value, self._asked_at = "", -math.inf

    def header(self) -> str:
        """Empty for a user who has no token."""
        with self._lock:
            if time.monotonic() - self._asked_at >= _REUSE_SECONDS:
                self._value = signing_in(self._deadline, self._ask)
                self._asked_at = time.monotonic()
            return self._value

    def _ask(self) -> str:
        value: str = (self._settings.get_api_key_with_prefix("BearerToken") or "").strip()
        if not value.isprintable():
            raise Permanent("the cluster's token holds a line break or a control character")
        return value
