"""The threads that carry out messages, keep the schedule, and poll for a bucket's events."""

import ctypes
import gc
import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fabricmap.api.metrics import Metrics
from fabricmap.backends.queue import Message
from fabricmap.backends.queue.memory import MemoryQueue
from fabricmap.dispatch import Dispatcher
from fabricmap.errors import FabricmapError, Transient
from fabricmap.inputs.params import Params
from fabricmap.publishing.status import status_of, target_names
from fabricmap.records.lease import Busy
from fabricmap.records.store import head_key, override_key
from fabricmap.requests.records import waiting

log = logging.getLogger(__name__)
_SPARE_WORKERS = 4
_LARGE_GRAPH = 20_000
_LONGEST_TURN = 60


class Workers:
    """Runs a thread for every configured source and target, so that none holds up another."""

    def __init__(self, dispatcher: Dispatcher, queue: MemoryQueue, metrics: Metrics) -> None:
        self._dispatcher, self._queue, self._metrics = dispatcher, queue, metrics
        self._one_at_a_time = threading.Lock()
        self._failing_since: dict[Message, float] = {}
        config = dispatcher.config
        count = (len(config.sources) + len(config.targets)) * (2 if config.notify else 1)
        count += _SPARE_WORKERS
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def stop(self, patience: float) -> None:
        """Wait up to `patience` seconds for running steps.

        One that is cut short is safe to rerun.
        """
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
        """Run steps on a large graph one at a time, so that their memory does not add up.

        The wait is limited, so that a step that hangs cannot block the others for ever.
        """
        is_large = self._dispatcher.records.largest >= _LARGE_GRAPH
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
                succeeded = self._dispatcher.handle(message)
        except Transient as error:
            if began - failing_since <= 2 * self._dispatcher.config.lease:
                self._failing_since[message] = failing_since
                # A dead holder is replaced as soon as its lease ends.
                lease_ends = error.seconds_left if isinstance(error, Busy) else math.inf
                self._queue.send(message, min(self._dispatcher.retry_delay, lease_ends))
            # another replica has the step, so it counts as neither a run nor a failure
            if isinstance(error, Busy):
                return
        except Exception:
            log.exception("a step failed unexpectedly")
        self._metrics.stepped(message.function, not succeeded, time.monotonic() - began)


class Poller:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._seen: dict[str, str] = {}
        self._idle: dict[str, Params] = {}

    def run(self, stop: threading.Event) -> None:
        dispatcher, config = self._dispatcher, self._dispatcher.config
        next_tick, starting = time.monotonic(), True
        while not stop.is_set():
            try:
                if starting:
                    dispatcher.resume_requests()
                    dispatcher.on_start()
                    self._warn_of_suspended_targets()
                    starting = False
                if time.monotonic() >= next_tick:  # not the time of day, which may be set back
                    next_tick = time.monotonic() + config.schedule
                    dispatcher.on_schedule()
                self.poll()
            except FabricmapError as error:
                log.warning("%s", error)
            except Exception:
                log.exception("the schedule failed unexpectedly")
            stop.wait(min(config.request_aggregation_delay, config.schedule))

    def poll(self) -> None:
        dispatcher = self._dispatcher
        if dispatcher.site or dispatcher.sources_here.keys() != dispatcher.config.sources.keys():
            dispatcher.resume_requests(only_configured_sources=True)
        if dispatcher.inline:
            self._forget_credentials()
        stored = {key: dispatcher.store.get(key) for key in self._watched_keys()}
        for key, record in stored.items():
            if record and self._seen.get(key) != record.version:
                dispatcher.on_stored(key)
        self._seen = {key: record.version for key, record in stored.items() if record}

    def _warn_of_suspended_targets(self) -> None:
        """Log each suspended target.

        After a reinstall that kept the store, the last installation's `unpublish` is still in
        force.
        """
        dispatcher = self._dispatcher
        for name in dispatcher.targets_here:
            status = status_of(dispatcher.config, dispatcher.records, name, dispatcher.clock())
            if status.suspended:
                log.warning(
                    "writes to target %s are suspended: %s", name, status.causes["suspended"]
                )

    def _watched_keys(self) -> set[str]:
        """Return the keys to poll: the overrides of targets here, and other sites' heads."""
        dispatcher, config = self._dispatcher, self._dispatcher.config
        ours = dispatcher.targets_here
        names = set(ours)
        if not dispatcher.site:  # a site may read only its own configured targets
            names |= set(target_names(config, dispatcher.records)) - config.targets.keys()
        feeding = {target.source for target in ours.values()}
        for source in dispatcher.sources_here.values():
            feeding.update(source.inputs)
        heads = set(map(head_key, feeding - dispatcher.sources_here.keys()))
        return heads | {override_key(name) for name in names}

    def _forget_credentials(self) -> None:
        """Drop the inline credentials of requests that have ended.

        They must have been idle at the last poll too, so that a request that is just arriving keeps
        them.
        """
        inline = self._dispatcher.inline
        idle = dict(inline)
        for marker in waiting(self._dispatcher.store, self._dispatcher.clock()):
            idle.pop(marker.source, None)
        for name, credentials in idle.items():
            if self._idle.get(name) is credentials is inline.get(name):
                del inline[name]
        self._idle = idle


def _give_back_memory() -> None:
    """Return freed memory to the system. glibc keeps what a thread has freed for that thread,
    and the next step may run on another."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
