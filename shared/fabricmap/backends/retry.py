"""The one retry loop, for calls that no SDK repeats within a deadline by itself."""

import random
import time
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import TypeVar

from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from fabricmap.backends.clock import Deadline
from fabricmap.errors import OutOfTime, Transient

T = TypeVar("T")

LONGEST_PAUSE = 30


class TryAgain(Transient):
    """A failure that is worth retrying. `after` is the pause that the server asks for."""

    def __init__(self, message: str, after: float | None = None, throttled: bool = False) -> None:
        super().__init__(message)
        self.after = after
        self.throttled = throttled


def retrying(
    attempt: Callable[[], T],
    pauses: Iterable[float],
    deadline: Deadline | None = None,
    *,
    throttled_pauses: Iterable[float] | None = None,
) -> T:
    """Run `attempt`, and retry it after each of `pauses` while it raises TryAgain.

    Raise Transient when the pauses run out, or OutOfTime as soon as a pause would outlast the
    deadline. If `throttled_pauses` is given, throttled attempts use those pauses instead.
    """
    left = iter(pauses)
    left_if_throttled = left if throttled_pauses is None else iter(throttled_pauses)
    for tries in count(1):
        try:
            return attempt()
        except TryAgain as error:
            failure = error
        pause = next(left_if_throttled if failure.throttled else left, None)
        if pause is None:
            raise Transient(f"{failure}, in {tries} tries" if tries > 1 else str(failure))
        pause = pause * random.uniform(1, 1.25) if failure.after is None else failure.after
        pause = min(pause, LONGEST_PAUSE)
        if deadline and not deadline.allows(pause):
            break
        time.sleep(pause)
    raise OutOfTime(f"{failure}, and no time is left to try again")


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds in an answer's Retry-After header, or None if it has no valid one."""
    try:
        return Retry().parse_retry_after(headers.get("Retry-After", ""))
    except (InvalidHeader, ValueError, OverflowError):
        return None


def doubling(first: float, pauses: int) -> list[float]:
    return [first * 2**number for number in range(pauses)]
