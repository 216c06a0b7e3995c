"""Turns events, ticks and requests into messages, runs each message's step, and acts on its result.

This is the only user of the queue. A step's code is imported when it first runs, so that the API
and the trigger start without it.
"""

import logging
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from fabricmap import logs
from fabricmap.backends.clouds import CLOUD_NAMES
from fabricmap.backends.queue import (
    LONGEST_DELAY,
    Ask,
    Discover,
    Examine,
    Message,
    Notify,
    Publish,
    Queue,
    Recheck,
)
from fabricmap.backends.store import open_store
from fabricmap.config import Source, Target, load_config
from fabricmap.errors import FabricmapError, Permanent, Transient
from fabricmap.operations.questions import has_unseen_override, recent_questions
from fabricmap.publishing.decide import ForeignGraph
from fabricmap.publishing.status import Status, status_of, target_names
from fabricmap.records.instance_events import note_deployment, note_instance_event
from fabricmap.records.lease import Busy
from fabricmap.records.runtime import Runtime
from fabricmap.records.store import Corrupt, head_key, override_key
from fabricmap.requests.records import Marker, pending, read_requests, waiting
from fabricmap.requests.resolve import Work
from fabricmap.requests.retention import prune_when_full
from fabricmap.requests.submit import record_request

if TYPE_CHECKING:
    from fabricmap.publishing.result import PublishResult

log = logging.getLogger(__name__)

# Clouds announce an instance before its topology, and minutes before it joins the scheduler.
FOLLOW_UPS = (90, 180, 300, 420, 600)
_SKEW_ALLOWANCE = 2
# Lambda stops a chain of 16 calls. A re-check takes up to four more, by way of a merge.
_MOST_HOPS_FOR_RECHECKS = 8


@dataclass(kw_only=True)
class Dispatcher(Runtime):
    queue: Queue
    # Whether each re-check queues only the next one. Otherwise all are queued at once, which
    # suits a queue that holds messages for free, and a platform that stops long chains of calls.
    chains_rechecks: bool = False
    # The discoveries that this process has queued, by source, due time and `only_news`.
    _queued_slots: set[tuple[str, float, bool]] = field(default_factory=set)
    _last_queued_at: float = 0
    _queuing: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        prune_when_full(self)

    # What starts a refresh.

    def on_start(self) -> None:
        """Discover without waiting for a slot to end, since a new process has no events to gather.

        A start also counts as an event, because the configuration may have changed.
        """
        for name, source in self._sources_to_ask(self.config.sources).items():
            self.queue.send(Discover(name=name, provider=source.provider, due=self.clock()), 0)
        self.on_event()

    def on_event(self, sources: Iterable[str] | None = None) -> None:
        """Discover now and again later, because instances or the configuration have changed."""
        self.refresh(sources, (0, *FOLLOW_UPS))

    def on_instance_event(self) -> None:
        """Discover now and again later, because some instance in the cloud account has changed.

        Most such instances belong to other clusters, so a scheduler is called only if the discovery
        finds a change.
        """
        self.refresh(None, (0, *FOLLOW_UPS), only_news=True)
        note_instance_event(self)

    def on_deployment(self) -> None:
        self.on_event()
        note_deployment(self)

    def refresh(
        self,
        sources: Iterable[str] | None = None,
        delays: Iterable[float] = (0,),
        *,
        routine: bool = False,
        only_news: bool = False,
    ) -> None:
        """Queue a discovery of configured sources at each of `delays` seconds from now."""
        now = self.clock()
        to_ask = self._sources_to_ask(self.config.sources if sources is None else sources)
        for due in [self.slot_after(now + delay) for delay in delays]:
            for name, source in to_ask.items():
                self._queue_discovery(name, source, due, routine=routine, only_news=only_news)

    def on_schedule(self) -> None:
        """Refresh everything, resume lost requests, and report each target's health."""
        config, now, markers = self.config, self.clock(), pending(self.store)
        live = [marker for marker in markers if not marker.is_given_up(now)]
        # A routine publication reads no markers, so it would not delete one that was given up.
        has_markers = live or any(marker.target in self.targets_here for marker in markers)
        self.refresh(routine=not has_markers)
        for name, target in self.targets_here.items():
            # Publish directly if the source runs elsewhere, or if startup taints need releasing.
            if self._runs_elsewhere(target.source) or target.settings.has_waiting_nodes:
                self.queue_publication(name)
        self._resume([marker for marker in live if now - marker.due > config.lease])
        published = config.with_inputs(target.source for target in config.targets.values())
        for name, source in config.sources.items():
            if name not in published and self.monitors(source):
                self._queue_notice(name)
        for name, target in config.targets.items():
            if self.monitors(target):
                status = status_of(config, self.records, name, self.clock())
                causes = [f"{state}: {cause}" for state, cause in status.causes.items()]
                health = {"age": status.age or 0, **status.alarms, "causes": causes}
                logs.note(log, "target health", target=name, **health)
                self._queue_notice(name)

    def on_stored(self, key: str) -> None:
        """React to a record that another process wrote: another site's head, or an override."""
        name = [*key.split("/"), "", ""][2]
        if key == override_key(name) and (target := self._target_here(name)):
            self._wake_for_override(name, target)
        elif key == head_key(name) and self._runs_elsewhere(name):
            markers = waiting(self.store, self.clock())
            self._wake_requested_targets(marker for marker in markers if marker.source == name)
            # Any instance event in its account makes a cloud's source write its head.
            is_in_a_cloud = self.config.sources[name].provider in CLOUD_NAMES
            self._wake_followers(name, {}, only_news=is_in_a_cloud)

    def submit(self, work: Work, *, force: bool = False) -> str:
        """Accept an HTTP request, and return its key."""
        stored = record_request(self, work, force)
        for name, source in work.sources.items():
            self._queue_for_request(name, source, stored.due)
        logs.note(log, "accepted", requests=[work.key], targets=list(work.targets))
        return work.key

    def resume_requests(self, *, only_configured_sources: bool = False) -> None:
        """Queue the requests that wait in the store, which another site's API may have left."""
        markers = waiting(self.store, self.clock())
        if only_configured_sources:
            markers = [marker for marker in markers if marker.source in self.config.sources]
        self._resume(markers)

    def queue_publication(self, name: str, delay: float = 0) -> None:
        self.queue.send(Publish(name=name, engine=self.config.targets[name].engine), delay)

    def queue_question(self, name: str) -> None:
        """Wake the publisher for a stored question. A site finds its questions as it polls."""
        if target := self._target_here(name):
            self.queue.send(Ask(name=name, engine=target.engine), 0)

    def queue_examination(self, name: str) -> None:
        self.queue.send(Examine(name=name, engine=self.config.targets[name].engine), 0)

    def statuses(self) -> list[Status]:
        names = target_names(self.config, self.records)
        return [status_of(self.config, self.records, name, self.clock()) for name in names]

    # What each message does.

    def handle(self, message: Message, seconds: float | None = None) -> bool:
        """Run a message's step, and return whether it succeeded.

        Raises Transient when the queue must deliver the message again.
        """
        subject = "source" if isinstance(message, Discover) else "target"
        with logs.about(step=message.step, **{subject: message.name}):
            try:
                match message:
                    case Discover():
                        self._discover(message, seconds)
                    case Publish():
                        self._publish(message, seconds)
                    case Recheck():
                        self._recheck(message, seconds)
                    case Ask():
                        self._answer(message, seconds)
                    case Examine():
                        from fabricmap.operations.doctor import store_examination

                        store_examination(self, message.name)
                    case Notify():
                        from fabricmap.publishing.notices import notify

                        notify(self, message.name)
            except Transient as error:
                log.log(logging.INFO if isinstance(error, Busy) else logging.WARNING, "%s", error)
                raise
            except FabricmapError as error:
                log.error("%s", error)
                return False
        return True

    def _discover(self, message: Discover, seconds: float | None) -> None:
        from fabricmap.requests.steps import discover_source

        step = discover_source(self, message.name, message.due, seconds, routine=message.routine)
        if step is None:
            return
        result, requested = step
        # The targets are woken after a failure too, since the last good graph repairs drift. They
        # are also woken by a repeated message, since its first delivery may have died just here.
        self._wake_followers(
            message.name,
            {} if result.error else requested,
            hops=message.hops + 1 if message.hops else 0,
            routine=message.routine,
            only_news=message.only_news,
            unless_handled=None if message.routine else result.handled_at,
        )
        if result.error:
            raise result.error

    def _publish(self, message: Publish, seconds: float | None) -> None:
        from fabricmap.requests.steps import publish_target

        try:
            result = publish_target(self, message, seconds)
            if result:
                self._follow_up(message, result)
        finally:
            if message.name in self.config.targets:
                with suppress(FabricmapError):  # the schedule sends one too
                    self._queue_notice(message.name)
        if result and result.error:
            raise result.error

    def _follow_up(self, message: Publish, result: "PublishResult") -> None:
        """Queue what a publication has left to do."""
        from fabricmap.publishing.rechecks import note_queued

        name, target, hops = message.name, result.view.target, message.hops + 1
        if result.is_unfinished:
            log.info("the publisher ran out of time, and goes on in another step")
            self.queue.send(Publish(name=name, engine=target.engine, hops=hops), 0)
        times = result.rechecks.wanted
        if self.chains_rechecks:
            earliest = min((*times, *result.rechecks.queued), default=None)
            times, hops = [due for due in times if due == earliest], 0
        if times and hops <= _MOST_HOPS_FOR_RECHECKS:
            for due in times:
                recheck = Recheck(name=name, engine=target.engine, due=due, hops=hops)
                self.queue.send(recheck, max(0, due - self.clock()))
            note_queued(self, name, result.view.state, times)
        if isinstance(result.error, Corrupt) and message.routine:
            self.refresh([target.source])  # a routine discovery did not check the stored graph
        # A foreign graph means that the source was edited, so discover it again. In a cloud's
        # functions, the deployment has already asked for that.
        is_edited = isinstance(result.error, ForeignGraph) and not self.deployed
        if is_edited and not self.records.head(target.source).failure:
            self.refresh([target.source])

    def _recheck(self, message: Recheck, seconds: float | None) -> None:
        name, state = message.name, self.records.state(message.name)
        target = self.config.targets.get(name)
        if target is None or message.due > state.recheck_until:
            return
        to_ask = self._sources_to_ask([target.source]) if state.recheck_source else {}
        for source_name, source in to_ask.items():
            discovery = Discover(
                name=source_name, provider=source.provider, due=message.due, hops=message.hops + 1
            )
            self.queue.send(discovery, 0)
        # A discovery wakes the target, but the release of a waiting node must not rely on that.
        if not to_ask or target.settings.has_waiting_nodes:
            self._publish(Publish(name=name, engine=message.engine, hops=message.hops), seconds)

    def _answer(self, message: Ask, seconds: float | None) -> None:
        from fabricmap.operations.answering import answer_next_question

        result = answer_next_question(self, message, seconds)
        if result.publication:
            self._follow_up(Publish(name=message.name, engine=message.engine), result.publication)
        if result.has_more:
            self.queue.send(message, 0)

    # Whom to wake.

    def _wake_followers(
        self,
        source: str,
        requested: Mapping[str, str],
        *,
        hops: int = 0,
        routine: bool = False,
        only_news: bool = False,
        unless_handled: float | None = None,
    ) -> None:
        """Queue the merges and targets here that follow a source. Other sites poll its head.

        `requested` has the engine of each target that a request waits for.
        """
        messages: list[Message] = [
            Discover(name=name, provider=merge.provider, hops=hops, only_news=only_news)
            for name, merge in self.sources_here.items()
            if source in merge.inputs
        ]
        engines = {
            name: target.engine
            for name, target in self.targets_here.items()
            if target.source == source
        }
        engines |= {name: requested[name] for name in requested if name not in self.config.targets}
        messages += (
            Publish(
                name=name,
                engine=engine,
                hops=hops,
                routine=routine,
                unless_handled=unless_handled,
                only_news=only_news,
            )
            for name, engine in engines.items()
        )
        refusal = None
        for message in messages:
            try:
                self.queue.send(message, 0)
            except FabricmapError as error:  # still wake the other targets
                refusal = error
        if refusal:
            raise refusal

    def _wake_for_override(self, name: str, target: Target) -> None:
        """Publish for a new override. A write that only added a question publishes nothing."""
        with suppress(Permanent):  # the publisher records an unreadable override as its failure
            override = self.records.override(name)
            if recent_questions(override, self.clock()):
                self.queue.send(Ask(name=name, engine=target.engine), 0)
                if not has_unseen_override(self, name, override):
                    return
        self.queue.send(Publish(name=name, engine=target.engine), 0)

    def _wake_requested_targets(self, markers: Iterable[Marker]) -> None:
        """Wake requests' targets whose source runs at another site, which has another queue."""
        names = {marker.target for marker in markers if self._runs_elsewhere(marker.source)}
        for name in sorted(names - self.config.targets.keys()):
            if target := self._target_here(name):
                self.queue.send(Publish(name=name, engine=target.engine), 0)

    def _resume(self, markers: list[Marker]) -> None:
        latest = {marker.source: marker for marker in sorted(markers, key=lambda m: m.due)}
        for name, marker in latest.items():
            source = self.config.sources.get(name)
            if source is None and (requests := read_requests(self, [marker])):
                source = requests[0].sources.get(name)
            if source:
                self._queue_for_request(name, source, marker.due)
        self._wake_requested_targets(markers)

    def _target_here(self, name: str) -> Target | None:
        """Find a configured or requested target, if this installation publishes it."""
        target = self.config.targets.get(name)
        if target is None:
            try:
                request = self.records.requested_target(name)
            except Permanent as error:  # a site may not read other targets' records
                log.log(logging.DEBUG if self.site else logging.ERROR, "%s", error)
                return None
            # A request with a folder came from `apply`, and only the command can publish it.
            target = request.target if request and not request.folder else None
        return target if target and self.runs_here(target) else None

    def _sources_to_ask(self, sources: Iterable[str]) -> dict[str, Source]:
        """Return the sources to discover here, to refresh these sources.

        A merge is replaced by its inputs, whose discoveries wake it.
        """
        here = self.sources_here
        needed = {name: here[name] for name in self.config.with_inputs(sources) if name in here}
        return {
            name: spec for name, spec in needed.items() if needed.keys().isdisjoint(spec.inputs)
        }

    def _runs_elsewhere(self, source: str) -> bool:
        return source in self.config.sources and not self.runs_here(self.config.sources[source])

    def _queue_notice(self, name: str) -> None:
        if self.config.notify:
            self.queue.send(Notify(name=name), 0)

    def _queue_for_request(self, name: str, source: Source, due: float) -> None:
        if source.inputs:
            for input_name, input_source in self._sources_to_ask([name]).items():
                self._queue_discovery(input_name, input_source, due)
        elif self.runs_here(source):
            self._queue_discovery(name, source, due)

    def _queue_discovery(
        self,
        name: str,
        source: Source,
        due: float,
        *,
        routine: bool = False,
        only_news: bool = False,
    ) -> None:
        """Queue a discovery for the end of a slot, unless this process has queued it already."""
        with self._queuing:
            now = self.clock()
            # the clock was set back, so the queued discoveries will run too early
            if now < self._last_queued_at:
                self._queued_slots.clear()
            self._last_queued_at = now
            # A slot that has ended may have run already, so it is never skipped.
            self._queued_slots = {slot for slot in self._queued_slots if slot[1] > now}
            if self._queued_slots & {(name, due, False), (name, due, only_news)}:
                return
        allowance = min(_SKEW_ALLOWANCE, self.config.request_aggregation_delay / 4)
        delay = min(max(0, due - now + allowance), LONGEST_DELAY)
        message = Discover(
            name=name, provider=source.provider, due=due, routine=routine, only_news=only_news
        )
        self.queue.send(message, delay)
        if not routine:  # a routine discovery serves no request, so it cannot stand in for one
            with self._queuing:
                self._queued_slots.add((name, due, only_news))


def load_dispatcher(config_url: str, queue: Queue, *, chains_rechecks: bool = False) -> Dispatcher:
    """Make a cloud function's dispatcher. `config_url` is `STORE/config/<digest>.json`."""
    logs.log_as_json()
    config = load_config(config_url)
    config.export_environment()
    if "overrides" not in config.allow.model_fields_set:
        # The cloud's IAM admits only operators to the API, and they must be able to undo.
        allow = config.allow.model_copy(update={"overrides": True})
        config = config.model_copy(update={"allow": allow})
    store = open_store(config.store_url)
    return Dispatcher(config, store, queue=queue, deployed=True, chains_rechecks=chains_rechecks)
