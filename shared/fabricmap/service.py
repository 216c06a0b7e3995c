"""The pipeline's entry points: what events, ticks, requests and messages call."""

import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from fabricmap.backends.queue import LONGEST_DELAY, Message, Queue
from fabricmap.backends.store import CanFill, open_store
from fabricmap.config import Source, load_config
from fabricmap.config.specs import NOTIFY
from fabricmap.errors import FabricmapError, Permanent, Transient, Unfinished
from fabricmap.pipeline import logs
from fabricmap.pipeline.lease import Busy
from fabricmap.pipeline.logs import log_as_json
from fabricmap.pipeline.provenance import Foreign
from fabricmap.pipeline.records import Corrupt, override_key, target_key
from fabricmap.pipeline.runtime import Runtime
from fabricmap.pipeline.status import Status, status_of, target_names
from fabricmap.reports.questions import recent_questions, send_to_publisher
from fabricmap.requests.records import Marker, RequestedTarget, pending, read_requests, waiting
from fabricmap.requests.resolve import Work
from fabricmap.requests.retention import make_room
from fabricmap.requests.submit import record_request

log = logging.getLogger(__name__)

# Clouds announce an instance before its topology, and minutes before it joins the scheduler.
FOLLOW_UPS = (90, 180, 300, 420, 600)
_SKEW_ALLOWANCE = 2


@dataclass
class Pipeline(Runtime):
    _enqueued: set[tuple[str, float]] = field(default_factory=set)
    _last_enqueued: float = 0
    _enqueuing: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        if isinstance(self.store, CanFill):
            self.store.when_full(partial(make_room, self))

    def on_event(self, sources: Iterable[str] | None = None) -> None:
        """Instances or the configuration changed: discover now, and again later."""
        self.refresh(sources, (0, *FOLLOW_UPS))

    def on_schedule(self) -> None:
        now = self.clock()
        stored = pending(self.store)
        markers = [each for each in stored if not each.is_given_up(now)]
        # A routine publisher would not delete the marker of a request that was given up.
        here = {name for name, each in self.config.targets.items() if each.run_on == self.site}
        self.refresh(routine=not markers and here.isdisjoint(each.target for each in stored))
        for name, target in self.config.targets.items():
            # No discovery here wakes the first kind. The second must run even if that one crashes.
            if target.run_on == self.site and (
                self._runs_elsewhere(target.source) or target.settings.has_waiting_nodes
            ):
                self.enqueue_publish(name, target.engine)
        self._resume([each for each in markers if now - each.due > self.config.lease])
        fed = self.config.with_inputs(each.source for each in self.config.targets.values())
        for name, source in self.config.sources.items():
            if name not in fed and self.site in (None, source.run_on):
                self.enqueue_notice(name)
        for name in self.config.targets:
            if self.site in (None, self.config.targets[name].run_on):
                status = status_of(self.config, self.records, name, self.clock())
                causes = [f"{state}: {cause}" for state, cause in status.causes.items()]
                health = {"age": status.age or 0, **status.alarms, "causes": causes}
                logs.note(log, "target health", target=name, **health)
                self.enqueue_notice(name)

    def on_stored(self, key: str) -> None:
        """An object was written: another site's head, or an operator's override."""
        _, folder, name, record = [*key.split("/", 3), "", "", ""][:4]
        if key == override_key(name) and name not in self.config.targets:
            self._wake_request_target(name, self._wake_for_override)
        if (folder, record) == ("sources", "head.json") and self._runs_elsewhere(name):
            markers = [each for each in waiting(self.store, self.clock()) if each.source == name]
            self._wake_requests_fed_from_elsewhere(markers)
            self.enqueue_merges(name)
        for each, target in self.config.targets.items():
            new_head = (folder, name, record) == ("sources", target.source, "head.json")
            if target.run_on == self.site and new_head and self._runs_elsewhere(name):
                self.enqueue_publish(each, target.engine)
            if target.run_on == self.site and key == override_key(each):
                self._wake_for_override(each, target.engine)

    def refresh(
        self,
        sources: Iterable[str] | None = None,
        delays: Iterable[float] = (0,),
        *,
        routine: bool = False,
    ) -> None:
        """Asks for a discovery of configured sources, at each of `delays` seconds from now."""
        now, names = self.clock(), self._to_ask(self.config.sources if sources is None else sources)
        for due in [self.slot_after(now + delay) for delay in delays]:
            for name, provider in names.items():
                self._enqueue_discovery(name, provider, due, routine)

    def submit(self, work: Work, *, force: bool = False) -> str:
        """Accepts an HTTP request, and returns its key."""
        asked = record_request(self, work, force)
        for name, source in work.sources.items():
            self._enqueue_for_request(name, source, asked.due)
        logs.note(log, "accepted", requests=[work.key], targets=list(work.targets))
        return work.key

    def resume_requests(self) -> None:
        """Enqueues the requests that wait in the store."""
        self._resume(waiting(self.store, self.clock()))

    def follow_requests(self) -> None:
        """Enqueues those that wait for a configured source, whose API may be another site's."""
        markers = waiting(self.store, self.clock())
        self._resume([each for each in markers if each.source in self.config.sources])

    def _resume(self, markers: list[Marker]) -> None:
        latest = {each.source: each for each in sorted(markers, key=lambda each: each.due)}
        for name, marker in latest.items():
            source = self.config.sources.get(name)
            if source is None and (requests := read_requests(self, [marker])):
                source = requests[0].sources.get(name)
            if source:
                self._enqueue_for_request(name, source, marker.due)
        self._wake_requests_fed_from_elsewhere(markers)

    def handle(self, message: Message, seconds: float | None = None) -> bool:
        """Whether it succeeded. Raises Transient when the message must come back."""
        # What a step needs is imported here, so that the API and the trigger start without it.
        subject = "source" if message.step == "discover" else "target"
        with logs.about(step=message.step, **{subject: message.name}):
            try:
                if message.step == "discover":
                    from fabricmap.requests.steps import discover_source

                    discover_source(
                        self,
                        message.name,
                        message.due,
                        seconds,
                        hops=message.hops,
                        routine=message.routine,
                    )
                elif message.kind == NOTIFY:
                    from fabricmap.pipeline.notices import notify

                    notify(self, message.name)
                elif message.asks:
                    from fabricmap.reports.answering import answer_waiting

                    answer_waiting(self, message.name, seconds)
                elif not message.due or self._look(message):
                    self._publish(message, seconds)
            except Unfinished as error:
                log.info("%s", error)
            except Transient as error:
                log.log(logging.INFO if isinstance(error, Busy) else logging.WARNING, "%s", error)
                # Among functions, the deployment that changed the source has asked for that.
                if isinstance(error, Foreign) and not (error.discovery_fails or self.deployed):
                    self.refresh([error.source])
                raise
            except FabricmapError as error:
                log.error("%s", error)
                return False
        return True

    def statuses(self) -> list[Status]:
        names = target_names(self.config, self.records)
        return [status_of(self.config, self.records, name, self.clock()) for name in names]

    def _publish(self, message: Message, seconds: float | None) -> None:
        from fabricmap.requests.steps import publish_target

        try:
            publish_target(self, message.name, seconds, message.hops, routine=message.routine)
        except Corrupt:
            target = self.config.targets.get(message.name)
            if target and message.routine:  # its discovery did not look at the stored graph
                self.refresh([target.source])
            raise
        finally:
            if message.name in self.config.targets:
                with suppress(FabricmapError):  # the schedule sends one too
                    self.enqueue_notice(message.name)

    def _look(self, look: Message) -> bool:
        """Whether to publish now. With nothing awaited any more, this one read is all."""
        state, target = self.records.state(look.name), self.config.targets.get(look.name)
        if target is None or look.due > state.awaited_until:
            return False
        sources = self._to_ask([target.source]) if state.awaits_place else {}
        for name, provider in sources.items():
            ask = Message(
                step="discover", name=name, kind=provider, due=look.due, hops=look.hops + 1
            )
            self.queue.send(ask, 0)
        # The discovery wakes the target, but a node's deadline must not rely on that.
        return not sources or target.settings.has_waiting_nodes

    def _to_ask(self, sources: Iterable[str]) -> dict[str, str]:
        """What to discover here for these, with its provider. A merge follows its inputs."""
        configured = self.config.sources
        here = [n for n in self.config.with_inputs(sources) if configured[n].run_on == self.site]
        return {
            n: configured[n].provider for n in here if set(configured[n].inputs).isdisjoint(here)
        }

    def _enqueue_for_request(self, name: str, source: Source, due: float) -> None:
        asked = {name: source.provider} if source.run_on == self.site else {}
        for each, provider in (self._to_ask([name]) if source.inputs else asked).items():
            self._enqueue_discovery(each, provider, due)

    def _runs_elsewhere(self, source: str) -> bool:
        return source in self.config.sources and self.config.sources[source].run_on != self.site

    def _wake_requests_fed_from_elsewhere(self, markers: list[Marker]) -> None:
        """The discovery at the other site cannot reach this queue."""
        names = {each.target for each in markers if self._runs_elsewhere(each.source)}
        for name in sorted(names - self.config.targets.keys()):
            self._wake_request_target(name, self.enqueue_publish)

    def _wake_request_target(self, name: str, wake: Callable[[str, str], None]) -> None:
        try:
            spec = self.records.read(target_key(name, "spec"), RequestedTarget)
        except Permanent as error:  # a site may not read what is another's
            log.log(logging.DEBUG if self.site else logging.ERROR, "%s", error)
            return
        if spec and not spec.folder and spec.target.run_on == self.site:
            wake(name, spec.target.engine)

    def _wake_for_override(self, name: str, engine: str) -> None:
        """A question alone publishes nothing. One for an outcome publishes as it is answered."""
        with suppress(Permanent):  # the publisher records that
            override = self.records.override(name)
            if questions := recent_questions(override, self.clock()).values():
                send_to_publisher(self, name, engine)
                last = list(questions)[-1]
                is_covered = last.kind == "outcome" and last.number == override.given
                if is_covered or override.given == self.records.state(name).obeyed:
                    return
        self.enqueue_publish(name, engine)

    def _enqueue_discovery(
        self, source: str, provider: str, due: float, routine: bool = False
    ) -> None:
        with self._enqueuing:
            now = self.clock()
            if now < self._last_enqueued:  # the clock was set back, so those will run too early
                self._enqueued.clear()
            self._last_enqueued = now
            # A slot that has ended may have run already, so it is never skipped.
            self._enqueued = {slot for slot in self._enqueued if slot[1] > now}
            if (source, due) in self._enqueued:
                return
        allowance = min(_SKEW_ALLOWANCE, self.config.request_aggregation_delay / 4)
        delay = min(max(0, due - now + allowance), LONGEST_DELAY)
        self.queue.send(
            Message(step="discover", name=source, kind=provider, due=due, routine=routine), delay
        )
        if not routine:  # which cannot stand in for a request's
            with self._enqueuing:
                self._enqueued.add((source, due))


def load_pipeline(config_url: str, queue: Queue) -> Pipeline:
    """`config_url` is `STORE/config/<digest>.json`."""
    log_as_json()
    config = load_config(config_url)
    config.export_environment()
    return Pipeline(config, open_store(config.store_url), queue, deployed=True)
