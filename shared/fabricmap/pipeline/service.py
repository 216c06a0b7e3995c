"""The pipeline's entry points: what events, ticks, requests and messages call."""

import logging
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field

from fabricmap.backends.queue import Message
from fabricmap.config.request import Work
from fabricmap.errors import FabricmapError, Transient
from fabricmap.pipeline import logs
from fabricmap.pipeline.discover import discover
from fabricmap.pipeline.lease import Busy
from fabricmap.pipeline.ledger import request_key, target_key
from fabricmap.pipeline.pending import PATIENCE, pending
from fabricmap.pipeline.publish import Unfinished, publish
from fabricmap.pipeline.records import Asked, Spec
from fabricmap.pipeline.requests import record_request
from fabricmap.pipeline.runtime import Runtime
from fabricmap.pipeline.status import Status, status_of, target_names

log = logging.getLogger(__name__)

# Clouds announce an instance before its topology, and minutes before it joins the scheduler.
LATER_LOOKS = (90, 180, 300, 420, 600)
_SKEW_ALLOWANCE = 2
_LONGEST_DELAY = 900


@dataclass
class Pipeline(Runtime):
    _enqueued: set[tuple[str, float]] = field(default_factory=set)
    _enqueuing: threading.Lock = field(default_factory=threading.Lock)

    def on_event(self, sources: Iterable[str] | None = None) -> None:
        """Instances or the configuration changed: look now, and again later."""
        self.refresh(sources, (0, *LATER_LOOKS))

    def on_schedule(self) -> None:
        self.refresh()
        for name, target in self.config.targets.items():
            if target.run_on == self.site != self.config.sources[target.source].run_on:
                self.enqueue_publish(name, target.engine)  # no discovery here will wake it
        self.resume_requests(older_than=self.config.lease)
        for name in self.config.targets:
            if self.site in (None, self.config.targets[name].run_on):
                status = status_of(self.config, self.ledger, name, self.clock())
                health = {"stale": int(status.stale), "held": int(bool(status.hold))}
                logs.note(log, "target health", target=name, age=status.age or 0, **health)

    def on_stored(self, key: str) -> None:
        """An object was written: another site's head, or an operator's order."""
        _, folder, name, record = [*key.split("/", 3), "", "", ""][:4]
        if (folder, record) == ("targets", "order.json") and name not in self.config.targets:
            spec = self.ledger.read(target_key(name, "spec"), Spec)
            if spec and not spec.folder and spec.target.run_on == self.site:
                self.enqueue_publish(name, spec.target.engine)
        for each, target in self.config.targets.items():
            elsewhere = self.config.sources[target.source].run_on != self.site
            new_head = (folder, name, record) == ("sources", target.source, "head.json")
            new_order = (folder, name, record) == ("targets", each, "order.json")
            if target.run_on == self.site and ((new_head and elsewhere) or new_order):
                self.enqueue_publish(each, target.engine)

    def refresh(self, sources: Iterable[str] | None = None, looks: Iterable[float] = (0,)) -> None:
        """Asks for a discovery of configured sources, at each of `looks` seconds from now."""
        now, configured = self.clock(), self.config.sources
        names = list(configured if sources is None else sources)
        for due in [self.slot_after(now + look) for look in looks]:
            for name in names:
                if configured[name].run_on == self.site:
                    self._enqueue_discovery(name, configured[name].provider, due)

    def submit(self, work: Work, *, force: bool = False) -> str:
        """Accepts an HTTP request, and returns its key."""
        asked = record_request(self, work, force)
        for name, source in work.sources.items():
            if source.run_on == self.site:
                self._enqueue_discovery(name, source.provider, asked.due)
        logs.note(log, "accepted", requests=[work.key], targets=list(work.targets))
        return work.key

    def resume_requests(self, older_than: float | None = None) -> None:
        """Enqueues the requests that wait in the store, or only those overdue by `older_than`."""
        now, latest = self.clock(), {}
        for marker in sorted(pending(self.store), key=lambda marker: marker.due):
            if now - marker.due < PATIENCE and (
                older_than is None or now - marker.due > older_than
            ):
                latest[marker.source] = marker
        for name, marker in latest.items():
            source = self.config.sources.get(name)
            if source is None and self.site is None:
                try:
                    asked = self.ledger.read(request_key(marker.request), Asked)
                    source = asked.sources.get(name) if asked else None
                except FabricmapError as error:
                    log.error("%s", error)
            if source and source.run_on == self.site:
                self._enqueue_discovery(name, source.provider, marker.due)

    def handle(self, message: Message, seconds: float | None = None) -> bool:
        """Whether it succeeded. Raises Transient when the message must come back."""
        subject = "source" if message.step == "discover" else "target"
        with logs.about(step=message.step, **{subject: message.name}):
            try:
                if message.step == "discover":
                    discover(self, message.name, message.due, seconds)
                else:
                    publish(self, message.name, seconds)
            except Unfinished as error:
                log.info("%s", error)
            except Transient as error:
                log.log(logging.INFO if isinstance(error, Busy) else logging.WARNING, "%s", error)
                raise
            except FabricmapError as error:
                log.error("%s", error)
                return False
        return True

    def statuses(self) -> list[Status]:
        names = target_names(self.config, self.ledger)
        return [status_of(self.config, self.ledger, name, self.clock()) for name in names]

    def _enqueue_discovery(self, source: str, provider: str, due: float) -> None:
        with self._enqueuing:
            now = self.clock()
            # A slot that has ended may have run already, so it is never skipped.
            self._enqueued = {slot for slot in self._enqueued if slot[1] > now}
            if (source, due) in self._enqueued:
                return
        allowance = min(_SKEW_ALLOWANCE, self.config.request_aggregation_delay / 4)
        delay = min(max(0, due - now + allowance), _LONGEST_DELAY)
        self.queue.send(Message(step="discover", name=source, kind=provider, due=due), delay)
        with self._enqueuing:
            self._enqueued.add((source, due))
