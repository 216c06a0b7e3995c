"""The client-side rate limit that `KUBE_QPS` and `KUBE_BURST` ask for."""

import os
import threading
from time import monotonic, sleep

from fabricmap.backends.clock import Deadline
from fabricmap.errors import BadInput, OutOfTime

_DEFAULT_BURST = 10


class Throttle:
    """A token bucket. Without `KUBE_QPS` the server's own flow control sets the pace."""

    def __init__(self) -> None:
        self._rate = _setting("KUBE_QPS")
        self._burst = max(1.0, _setting("KUBE_BURST") or _DEFAULT_BURST)
        self._tokens = self._burst
        self._counted_at = monotonic()
        self._lock = threading.Lock()

    def delay(self) -> float:
        """Takes a turn, and says how many seconds away it is."""
        if not self._rate:
            return 0
        with self._lock:
            now = monotonic()
            earned = (now - self._counted_at) * self._rate
            self._tokens, self._counted_at = min(self._burst, self._tokens + earned) - 1, now
            return max(0, -self._tokens / self._rate)


def pause(seconds: float, deadline: Deadline, why: str) -> None:
    if seconds >= deadline.remaining():
        raise OutOfTime(f"the step ran out of time: {why}")
    if seconds:
        sleep(seconds)


def _setting(name: str) -> float:
    try:
        value = float(os.environ.get(name, "").strip() or 0)
    except ValueError:
        value = -1
    if not 0 <= value < 1e9:
        raise BadInput(f"{name} should be a positive number, or unset")
    return value
