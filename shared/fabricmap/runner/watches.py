"""Follows nodes and pods, and asks for a refresh when something that matters changes."""

import logging
import random
import threading
import time

from fabricmap import logs
from fabricmap.backends.clock import Deadline
from fabricmap.backends.kubernetes import connect
from fabricmap.backends.kubernetes.api import Cluster, Event
from fabricmap.dispatch import Dispatcher
from fabricmap.errors import Transient
from fabricmap.runner.interests import Interest, Stream, sight, streams

log = logging.getLogger(__name__)

_WATCH_SECONDS = 300
_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 30.0

Sights = dict[str, int]  # by uid, so that a replacement under the same name is a change


def start_watches(dispatcher: Dispatcher, stop: threading.Event) -> None:
    for stream, interests in streams(dispatcher.config, dispatcher.site).items():
        watcher = _Watcher(dispatcher, stream, interests, stop)
        threading.Thread(target=watcher.run, daemon=True).start()


class _Watcher:
    def __init__(
        self,
        dispatcher: Dispatcher,
        stream: Stream,
        interests: list[Interest],
        stop: threading.Event,
    ) -> None:
        self._dispatcher, self._stream, self._interests = dispatcher, stream, interests
        self._stop = stop
        self._seen: list[Sights] = []  # for each interest, from the first list on
        self._version = ""  # where to resume; without one, list again

    def run(self) -> None:
        pause = _FIRST_PAUSE
        with logs.about(step="watch", resource=self._stream.resource.plural):
            while not self._stop.is_set():
                began, longest = time.monotonic(), _LONGEST_PAUSE
                try:
                    self._follow()
                except Exception as caught:
                    error = logs.expected(caught)
                    log.warning("%s; changes may wait for the schedule", error)
                    self._version = ""
                    # A lasting error, such as a denied watch, is retried less often, since each
                    # retry lists every object again.
                    if not isinstance(error, Transient):
                        longest = max(longest, self._dispatcher.config.schedule)
                if time.monotonic() - began > _WATCH_SECONDS / 2:
                    pause = _FIRST_PAUSE
                self._stop.wait(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, longest)

    def _follow(self) -> None:
        """Follow one watch until it ends.

        Each call signs in again, so that no credential expires.
        """
        config, (params, resource, namespace, selector) = self._dispatcher.config, self._stream
        deadline = Deadline(config.deadline + _WATCH_SECONDS)
        cluster = connect(params, config.context("watch", deadline))
        if not self._version:
            self._list(cluster)
        for event in cluster.watch(
            resource, namespace, since=self._version, selector=selector, seconds=_WATCH_SECONDS
        ):
            if self._stop.is_set():
                return
            if event.type != "BOOKMARK":
                self._notice(event)
            self._version = event.object["metadata"]["resourceVersion"]

    def _list(self, cluster: Cluster) -> None:
        _, resource, namespace, selector = self._stream
        found: list[Sights] = [{} for _ in self._interests]
        for page in cluster.pages(resource, namespace, selector=selector):
            self._version = page.version
            for interest, sights in zip(self._interests, found, strict=True):
                for item in page:
                    if (now := sight(interest, item)) is not None:
                        sights[item["metadata"]["uid"]] = now
        for number, (interest, sights) in enumerate(zip(self._interests, found, strict=True)):
            if not self._seen:  # the first discovery may have come before this list
                self._react(interest, came_or_went=False)
            elif (before := self._seen[number]) != sights:
                self._react(interest, came_or_went=before.keys() != sights.keys())
        self._seen = found
        logs.note(log, "watching", selector=selector or None, objects=max(map(len, found)))

    def _notice(self, event: Event) -> None:
        uid = event.object["metadata"]["uid"]
        for interest, sights in zip(self._interests, self._seen, strict=True):
            now = None if event.type == "DELETED" else sight(interest, event.object)
            before = sights.pop(uid, None)
            if now is not None:
                sights[uid] = now
            if now != before:
                self._react(interest, came_or_went=None in (now, before))

    def _react(self, interest: Interest, *, came_or_went: bool) -> None:
        dispatcher = self._dispatcher
        (dispatcher.on_event if came_or_went else dispatcher.refresh)(interest.sources)
        now = dispatcher.clock()
        for name in interest.targets:  # at the slot's end, so that a burst is one publication
            dispatcher.queue_publication(name, dispatcher.slot_after(now) - now)
