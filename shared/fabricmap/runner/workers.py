"""The threads that carry out messages, keep the schedule, and poll for a bucket's events."""

import ctypes
import gc
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fabricmap.api.metrics import Metrics
from fabricmap.backends.queue import Message
from fabricmap.backends.queue.memory import MemoryQueue
from fabricmap.errors import FabricmapError, Transient
from fabricmap.inputs.params import Params
from fabricmap.pipeline.lease import Busy
from fabricmap.pipeline.records import head_key, override_key
from fabricmap.pipeline.status import target_names
from fabricmap.requests.records import waiting
from fabricmap.service import Pipeline

log = logging.getLogger(__name__)
_SPARE_WORKERS = 4
_LARGE_GRAPH = 20_000
_LONGEST_TURN = 60


class Workers:
    """Enough for every configured source and target at once, so none holds up another."""

    def __init__(self, pipeline: Pipeline, queue: MemoryQueue, metrics: Metrics) -> None:
        self._pipeline, self._queue, self._metrics = pipeline, queue, metrics
        self._one_at_a_time = threading.Lock()
        self._failing_since: dict[Message, float] = {}
        config = pipeline.config
        count = (len(config.sources) + len(config.targets)) * (2 if config.notify else 1)
        count += _SPARE_WORKERS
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

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Steps on a large graph take turns, so that their memory does not add up.

        One that hangs holds the others up only for a while.
        """
        is_large = self._pipeline.records.largest >= _LARGE_GRAPH
        has_turn = is_large and self._one_at_a_time.acquire(timeout=_LONGEST_TURN)
        try:
            yield
        finally:
            if has_turn:
                _give_back_memory()
                self._one_at_a_time.release()

    def _handle(self, message: Message) -> None:
        began, succeeded = time.monotonic(), False
        failing_since = self._failing_since.pop(message, began)
        try:
            with self._turn():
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


class Poller:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._seen: dict[str, str] = {}
        self._idle: dict[str, Params] = {}

    def run(self, stop: threading.Event) -> None:
        pipeline, config = self._pipeline, self._pipeline.config
        next_tick, starting = time.monotonic(), True
        while not stop.is_set():
            try:
                if starting:
                    pipeline.resume_requests()
                    pipeline.on_event()
                    starting = False
                if time.monotonic() >= next_tick:  # the time of day may be set back
                    next_tick = time.monotonic() + config.schedule
                    pipeline.on_schedule()
                self.poll()
            except FabricmapError as error:
                log.warning("%s", error)
            except Exception:
                log.exception("the schedule failed unexpectedly")
            stop.wait(min(config.request_aggregation_delay, config.schedule))

    def poll(self) -> None:
        pipeline = self._pipeline
        if pipeline.site or any(each.run_on for each in pipeline.config.sources.values()):
            pipeline.follow_requests()
        if pipeline.inline:
            self._forget_credentials()
        stored = {key: pipeline.store.get(key) for key in self._watched_keys()}
        for key, each in stored.items():
            if each and self._seen.get(key) != each.version:
                pipeline.on_stored(key)
        self._seen = {key: each.version for key, each in stored.items() if each}

    def _watched_keys(self) -> set[str]:
        """The overrides for what is published here, and the heads that other sites move."""
        pipeline, config = self._pipeline, self._pipeline.config
        ours = {name: t for name, t in config.targets.items() if t.run_on == pipeline.site}
        names = set(ours)
        if not pipeline.site:  # a site may read only its own configured targets
            names |= set(target_names(config, pipeline.records)) - config.targets.keys()
        feeding = {target.source for target in ours.values()}
        for source in config.sources.values():
            feeding.update(source.inputs if source.run_on == pipeline.site else ())
        heads = {head_key(name) for name in feeding if config.sources[name].run_on != pipeline.site}
        return heads | {override_key(name) for name in names}

    def _forget_credentials(self) -> None:
        """Those whose requests had ended at the last poll too, so that none is just arriving."""
        inline = self._pipeline.inline
        idle = dict(inline)
        for marker in waiting(self._pipeline.store, self._pipeline.clock()):
            idle.pop(marker.source, None)
        for name, credentials in idle.items():
            if self._idle.get(name) is credentials is inline.get(name):
                del inline[name]
        self._idle = idle


def _give_back_memory() -> None:
    """glibc keeps what a thread has freed for that thread, and the next step is another's."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
