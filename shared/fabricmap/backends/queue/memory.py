"""An in-process queue. After a crash, the store's markers and the schedule redo lost work."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fabricmap.backends.queue import Message, Recheck


class MemoryQueue:
    """A queue that merges equal waiting messages.

    It hands out only one message at a time for each step of a source or target.
    """

    def __init__(self) -> None:
        self._ready_at: dict[Message, float] = {}
        self._out: set[tuple[str, str]] = set()
        self._changed = threading.Condition()
        self._closed = False

    def send(self, message: Message, delay: float) -> None:
        ready_at = time.monotonic() + delay
        with self._changed:
            self._ready_at[message] = min(ready_at, self._ready_at.get(message, ready_at))
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    @contextmanager
    def receive(self) -> Iterator[Message | None]:
        """Wait for a message and hold it while the block runs.

        Give None once the queue is closed.
        """
        message = self._take()
        try:
            yield message
        finally:
            if message:
                with self._changed:
                    self._out.remove(_subject(message))
                    self._changed.notify_all()

    def _take(self) -> Message | None:
        with self._changed:
            while not self._closed:
                free = (m for m in self._ready_at if _subject(m) not in self._out)
                first = min(free, key=self._ready_at.__getitem__, default=None)
                wait = self._ready_at[first] - time.monotonic() if first else None
                if first and wait is not None and wait <= 0:
                    del self._ready_at[first]
                    self._out.add(_subject(first))
                    return first
                self._changed.wait(wait)
            return None


def _subject(message: Message) -> tuple[str, str]:
    """Return the key under which messages run one at a time.

    A `Recheck` counts as a `Publish`. Other steps have their own keys, so they delay no
    publication.
    """
    return "publish" if isinstance(message, Recheck) else message.step, message.name
