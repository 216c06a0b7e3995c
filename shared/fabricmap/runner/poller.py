"""The schedule, and the polling that stands in for a bucket's events."""

import logging
import threading

from fabricmap.errors import FabricmapError
from fabricmap.inputs.params import Params
from fabricmap.pipeline.ledger import head_key, target_key
from fabricmap.pipeline.pending import pending
from fabricmap.pipeline.service import Pipeline

log = logging.getLogger(__name__)


class Poller:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._seen: dict[tuple[str, str], str] = {}
        self._idle: dict[str, Params] = {}

    def run(self, stop: threading.Event) -> None:
        pipeline, config = self._pipeline, self._pipeline.config
        next_tick, starting = 0.0, True
        while not stop.is_set():
            try:
                if starting:
                    pipeline.resume_requests()
                    pipeline.on_event()
                    starting = False
                if pipeline.clock() >= next_tick:
                    next_tick = pipeline.clock() + config.schedule
                    pipeline.on_schedule()
                self._poll()
            except FabricmapError as error:
                log.warning("%s", error)
            except Exception:
                log.exception("the schedule failed unexpectedly")
            stop.wait(min(config.request_aggregation_delay, config.schedule))

    def _poll(self) -> None:
        pipeline, config = self._pipeline, self._pipeline.config
        if pipeline.site:  # requests that came to another's API
            pipeline.resume_requests()
        if pipeline.inline:
            self._forget_credentials()
        for name, target in config.targets.items():
            if target.run_on != pipeline.site:
                continue
            keys = [target_key(name, "order")]
            if config.sources[target.source].run_on != pipeline.site:
                keys.append(head_key(target.source))
            for key in keys:
                stored = pipeline.store.get(key)
                if stored and self._seen.get((name, key)) != stored.version:
                    self._seen[name, key] = stored.version
                    pipeline.enqueue_publish(name, target.engine)

    def _forget_credentials(self) -> None:
        """Those whose requests had ended at the last poll too, so that none is just arriving."""
        inline = self._pipeline.inline
        idle = dict(inline)
        for marker in pending(self._pipeline.store):
            idle.pop(marker.source, None)
        for name, credentials in idle.items():
            if self._idle.get(name) is credentials is inline.get(name):
                del inline[name]
        self._idle = idle
