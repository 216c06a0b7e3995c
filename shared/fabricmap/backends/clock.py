"""A clock that a simulation can replace, deadlines, and a timeout for calls that have none."""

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
    """Run `work` in a thread, and raise TimeoutError if it is late. The thread is not stopped."""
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
# A stored time more than this many seconds ahead came from a wrong clock, and is not trusted.
WORST_SKEW = 60


class Deadline:
    """The time by which a step must stop.

    The step's lease lasts longer, so a step that keeps to its deadline never writes without the
    lease.
    """

    def __init__(self, seconds: float, clock: Clock = time.time) -> None:
        self._clock = clock
        self._end = self._last_end = clock() + seconds
        self.check_lease: Callable[[], None] = lambda: None  # raises once the lease is lost
        self.has_progress = False  # whether the scheduler has acknowledged a write

    def now(self) -> float:
        """Return the time by the step's clock, in Unix seconds."""
        return self._clock()

    def remaining(self, most: float = float("inf")) -> float:
        """Return the seconds left, at most `most`, as the timeout for the next call.

        Raise OutOfTime if the deadline has passed.
        """
        left = self._end - self._clock()
        if left <= 0:
            raise OutOfTime("the step ran past its deadline")
        return min(left, most)

    def allows(self, seconds: float) -> bool:
        """Return whether any time would be left after a pause of this many seconds."""
        return self._clock() + seconds < self._end

    def allow(self, seconds: float) -> None:
        """Extend the deadline so that `seconds` are left, but by no more than that in all.

        The extra time comes out of the margin by which the lease outlasts the deadline.
        """
        self._end = max(self._end, min(self._clock(), self._last_end) + seconds)

    def before_write(self) -> None:
        """Raise if the deadline has passed or the lease is lost. Call it before each write."""
        self.remaining()
        self.check_lease()

    def after_write(self) -> None:
        """Record an acknowledged write, so that a step that runs out of time is continued."""
        self.has_progress = True


def timestamp(seconds: float | None) -> str | None:
    """Return Unix seconds as a time in UTC, such as 2026-01-31T08:00:00Z."""
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
