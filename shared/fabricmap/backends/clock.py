"""Time: a clock that a simulation can own, deadlines, and a limit for calls that have none."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TypeVar

from fabricmap.errors import OutOfTime

T = TypeVar("T")


def within(seconds: float, work: Callable[[], T]) -> T:
    """Raises TimeoutError, and leaves the work to end by itself."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result(seconds)


@contextmanager
def repeating(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    """Call `action` from another thread at this interval, for as long as the block runs."""
    ended = threading.Event()

    def run() -> None:
        while not ended.wait(seconds):
            action()

    threading.Thread(target=run, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


Clock = Callable[[], float]
WORST_SKEW = 60  # seconds; a stored time further ahead came from a wrong clock, and proves nothing


class Deadline:
    """When a step must stop. Its lease lasts longer, so a late step writes nothing."""

    def __init__(self, seconds: float, clock: Clock = time.time) -> None:
        self._clock = clock
        self._end = self._last_end = clock() + seconds
        self.check_lease: Callable[[], None] = lambda: None  # raises once the lease is lost
        self.has_progress = False  # the scheduler has acknowledged a write

    def now(self) -> float:
        """Return the time by the step's clock, in Unix seconds."""
        return self._clock()

    def remaining(self, most: float = float("inf")) -> float:
        """Seconds left, up to `most`: the timeout for the next call. Raises when none are."""
        left = self._end - self._clock()
        if left <= 0:
            raise OutOfTime("the step ran past its deadline")
        return min(left, most)

    def allows(self, seconds: float) -> bool:
        """Whether any time would be left after a pause this long."""
        return self._clock() + seconds < self._end

    def allow(self, seconds: float) -> None:
        """Leaves at least this much, out of the margin by which the lease lasts longer."""
        self._end = max(self._end, min(self._clock(), self._last_end) + seconds)

    def before_write(self) -> None:
        """Raise if the deadline has passed or the lease is lost. Call it before each write."""
        self.remaining()
        self.check_lease()

    def after_write(self) -> None:
        """Note that a write was acknowledged, so that a step that runs out of time goes on."""
        self.has_progress = True


def timestamp(seconds: float | None) -> str | None:
    """Return Unix seconds as a time in UTC, such as 2026-01-31T08:00:00Z."""
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
