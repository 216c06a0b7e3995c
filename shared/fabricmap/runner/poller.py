"""The schedule, and the polling that stands in for a bucket's events."""

import logging
import threading
import time

from fabricmap.errors import FabricmapError
from fabricmap.inputs.params import Params
from fabricmap.pipeline.ledger import head_key, target_key
from fabricmap.pipeline.pending import waiting
from fabricmap.pipeline.service import Pipeline
from fabricmap.pipeline.status import target_names

log = logging.getLogger(__name__)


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
        """The orders for what is published here, and the heads that other sites move."""
        pipeline, config = self._pipeline, self._pipeline.config
        ours = {name: t for name, t in config.targets.items() if t.run_on == pipeline.site}
        names = set(ours)
        if not pipeline.site:  # a site may read only its own configured targets
            names |= set(target_names(config, pipeline.ledger)) - config.targets.keys()
        feeding = {target.source for target in ours.values()}
        heads = {head_key(name) for name in feeding if config.sources[name].run_on != pipeline.site}
        return heads | {target_key(name, "order") for name in names}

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
