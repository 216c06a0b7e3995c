"""Threads that carry out the in-process queue's messages."""

import logging
import threading
import time

from fabricmap.api.metrics import Metrics
from fabricmap.backends.queue import Message
from fabricmap.backends.queue.memory import MemoryQueue
from fabricmap.errors import Transient
from fabricmap.pipeline.lease import Busy
from fabricmap.pipeline.service import Pipeline

log = logging.getLogger(__name__)
_SPARE_WORKERS = 4


class Workers:
    """Enough for every configured source and target at once, so none holds up another."""

    def __init__(self, pipeline: Pipeline, queue: MemoryQueue, metrics: Metrics) -> None:
        self._pipeline, self._queue, self._metrics = pipeline, queue, metrics
        self._failing_since: dict[Message, float] = {}
        count = len(pipeline.config.sources) + len(pipeline.config.targets) + _SPARE_WORKERS
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def stop(self, patience: float) -> None:
        """Lets running steps finish. One that is cut short is safe to run again."""
        self._queue.close()
        end = time.monotonic() + patience
        for thread in self._threads:
            thread.join(max(0, end - time.monotonic()))

    def _work(self) -> None:
        while True:
            with self._queue.receive() as message:
                if message is None:
                    return
                self._handle(message)

    def _handle(self, message: Message) -> None:
        began, succeeded = time.monotonic(), False
        failing_since = self._failing_since.pop(message, began)
        try:
            succeeded = self._pipeline.handle(message)
        except Transient as error:
            if began - failing_since <= 2 * self._pipeline.config.lease:
                self._failing_since[message] = failing_since
                self._queue.send(message, self._pipeline.retry_delay)
            if isinstance(error, Busy):  # another replica is at it: neither a run nor a failure
                return
        except Exception:
            log.exception("a step failed unexpectedly")
        self._metrics.stepped(message.step, message.kind, not succeeded, time.monotonic() - began)
