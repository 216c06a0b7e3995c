"""The discover step: ask the source, move its head, wake its targets."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol

from fabricmap.backends.clock import WORST_SKEW, Deadline
from fabricmap.config import Source
from fabricmap.errors import FabricmapError, Transient
from fabricmap.graph import Graph, codec
from fabricmap.graph.merge import Part
from fabricmap.graph.place import without_hand_places
from fabricmap.inputs.params import Params
from fabricmap.pipeline import logs, provenance, retention, takeover
from fabricmap.pipeline.cabling import keep_cables, prune_cables
from fabricmap.pipeline.grace import Settled, settle
from fabricmap.pipeline.lease import Busy, Lease, leased
from fabricmap.pipeline.looks import arrivals
from fabricmap.pipeline.merging import read_inputs
from fabricmap.pipeline.partial_scans import LastScan, Switches, predecessor
from fabricmap.pipeline.records import Corrupt, Failure, Head, Version, decode, graph_key, head_key
from fabricmap.pipeline.runtime import Runtime
from fabricmap.pipeline.sources import placed_by_hand, read_source, refuse_lost_topology

log = logging.getLogger(__name__)


class SourceJob(Protocol):
    """A source to discover, and whoever waits for that besides its configured targets."""

    name: str
    source: Source
    waiting_targets: Mapping[str, str]  # with their engines

    def credentials(self) -> Params | None:
        """To use in place of the source's own. Raises if the source may not be asked."""

    def is_forced(self, head: Head) -> bool:
        """Whether somebody accepts a partial scan, and has had no discovery yet."""

    def failed(self, at: float) -> None:
        """The discovery that began `at` failed, and a retry would not help."""


class Discovery(NamedTuple):
    settled: Settled  # what the head should move to
    intact: bool  # the head's own graph can still be read
    switches: Switches
    previous: Graph | None = None
    serialized: codec.Serialized | None = None  # of the settled graph, if that was needed already


def discover(
    runtime: Runtime,
    job: SourceJob,
    due: float,
    deadline: Deadline,
    *,
    force: bool = False,
    hops: int = 0,
    routine: bool = False,
) -> None:
    """Raises what the discovery raised, after recording it. `force` accepts a partial scan.

    A `routine` one is the schedule's, and costs the store least when it finds nothing new.
    """
    name, source = job.name, job.source
    fed = {each: t.engine for each, t in runtime.config.targets.items() if t.source == name}
    targets = {**fed, **job.waiting_targets}
    wake = partial(_wake, runtime, name, hops + 1 if hops else 0, routine=routine)
    if source.inputs:
        return _merge(runtime, job, deadline, partial(wake, targets))
    stored = runtime.store.get(key := head_key(name))
    if not force and stored and _has_begun_since(runtime, job, decode(key, stored.data, Head), due):
        # Those who wait may have just missed it, and a routine one may have died before it woke.
        return wake(targets) if routine else _wake_targets(runtime, job.waiting_targets)
    with leased(runtime, key, Head, stored) as lease:
        began, head = runtime.clock(), lease.record
        if due <= _own(runtime, name, head).covered <= began + WORST_SKEW:
            return _wake_targets(runtime, job.waiting_targets)
        try:
            force = source.provider_class.cabled and (force or job.is_forced(head))
            found = next_graph(
                runtime, name, source, head, deadline, targets, job.credentials(), force, routine
            )
        except Exception as caught:
            error = logs.expected(caught)
            lease.update(failure=Failure.of(error, began, head.failure))
            if not isinstance(error, Transient):
                job.failed(began)
            wake(fed)  # the last good graph still repairs drift
            raise error from None
        if routine and found.previous is found.settled.graph:
            _move_head(runtime, lease, name, source, found, began, covered=began, lease=None)
            lease.released = True
            return wake(targets)
        _move_head(runtime, lease, name, source, found, began)
        wake(targets)
        # Last: after a crash before this, the message that comes back must do it all again.
        return lease.release(covered=began)


def _merge(runtime: Runtime, job: SourceJob, deadline: Deadline, wake: Callable[[], None]) -> None:
    """It is never skipped, since only the heads tell whether there is news."""
    name, source = job.name, job.source
    with leased(runtime, head_key(name), Head) as lease:
        began = runtime.clock()
        try:
            inputs = read_inputs(runtime, source)
            told = {"inputs": inputs.observed, "failure": inputs.failure}
            if inputs.parts:
                found = merged_graph(runtime, name, source, lease.record, inputs.parts, deadline)
                oldest = min(inputs.observed.values())
                _move_head(runtime, lease, name, source, found, began, observed_at=oldest, **told)
            else:
                lease.update(**told)
        except Busy:
            raise
        except Exception as caught:
            error = logs.expected(caught)
            lease.update(failure=Failure.of(error, began, lease.record.failure))
            wake()
            raise error from None
        if inputs.failure and inputs.failure.kind != "transient":
            job.failed(inputs.failure.at)
        wake()
        lease.release(covered=began)


def merged_graph(
    runtime: Runtime, name: str, source: Source, head: Head, parts: list[Part], deadline: Deadline
) -> Discovery:
    """Writes nothing. Each part has had its own grace period and its own checks."""
    found = read_source(source, runtime.config.context(name, deadline), parts=parts)
    graph, previous = placed_by_hand(found, source), _stored_graph(runtime, name, head.current)
    now = runtime.clock()
    missing = {id_: head.missing_since.get(id_, now) for id_ in sorted(graph.missing)}
    return Discovery(Settled(graph, missing), previous is not None, Switches([], {}), previous)


def _has_begun_since(runtime: Runtime, job: SourceJob, stored: Head, due: float) -> bool:
    """Whether a discovery since `due` has ended, well or for good."""
    head = _own(runtime, job.name, stored)
    now, failure = runtime.clock(), head.failure
    if due <= head.covered <= now + WORST_SKEW:
        return True
    if failure is None or not due <= failure.at <= now + WORST_SKEW:
        return False
    if failure.kind != "transient":
        job.failed(failure.at)
        return True
    if now - failure.at < runtime.retry_delay / 2:  # many waiting messages make one retry
        raise Transient(failure.message)
    return False


def next_graph(
    runtime: Runtime,
    name: str,
    source: Source,
    head: Head,
    deadline: Deadline,
    targets: Iterable[str],
    credentials: Params | None,
    force: bool,
    trusts_store: bool = False,
) -> Discovery:
    """Asks the source, and writes nothing. A publisher finds damage that `trusts_store` hides."""
    config, began = runtime.config, runtime.clock()
    latest = head
    stored_as, head, warnings = takeover.former_source(
        runtime, name, provenance.own_head(config, name, latest)
    )
    context = replace(config.context(name, deadline), keeps_cables=True)
    ask = partial(read_source, source, context, config.page_size, credentials)
    found = serialized = None
    if not source.provider_class.cabled:  # the others are asked with what is known of the fabric
        serialized = codec.serialize(found := ask())
        is_plain = head is latest and not (source.place or warnings)
        is_same = is_plain and head.current and head.current.digest == serialized.digest
        if (
            is_same
            and head.current
            and (trusts_store or runtime.records.holds_graph(name, head.current))
        ):
            return Discovery(Settled(found), True, Switches([], {}), found, serialized)
    previous = _stored_graph(runtime, stored_as, head.current)
    newest = previous if head is latest else _stored_graph(runtime, name, latest.current)
    as_stored = previous
    previous, newest = (each and without_hand_places(each) for each in (previous, newest))
    last = None
    if source.provider_class.cabled:
        scanned, graph = head, previous
        if (
            stored_as == name
            and previous
            and newest
            and provenance.is_same_cluster(previous, newest)
        ):
            scanned, graph = latest, newest  # as after an edit that was taken back
        if not provenance.is_own_discovery(config, name, scanned):
            scanned = scanned.model_copy(update={"identity": ""})  # it may be of another fabric
        past = (scanned, graph) if scanned.current else predecessor(runtime.records, targets)
        last = LastScan(source, *past, began)
    as_found = found = found or ask(last.known if last else None)
    if previous is not None:
        refuse_lost_topology(found, previous)
    switches = last.weigh(found, began, force) if last else Switches([], {})
    is_own = provenance.is_own_discovery(config, name, head)
    if previous is not None and not (is_own or provenance.is_same_cluster(previous, found)):
        previous = None  # its instances must not come along in their grace period
    if warnings:
        found = replace(found, findings=(*found.findings, *warnings))
    settled = settle(found, previous, head, source, began, runtime.clock())
    if source.place:
        graph = placed_by_hand(settled.graph, source)
        missing = {id_: at for id_, at in settled.missing_since.items() if id_ in graph.missing}
        settled = replace(settled, graph=graph, missing_since=missing)
    serialized = serialized if settled.graph is as_found else None
    return Discovery(settled, newest is not None, switches, previous and as_stored, serialized)


def _stored_graph(runtime: Runtime, name: str, version: Version | None) -> Graph | None:
    try:
        return runtime.records.graph(name, version) if version else None
    except Corrupt as error:
        log.warning("%s; a new graph takes its place", error)
        return None


def _own(runtime: Runtime, name: str, head: Head) -> Head:
    """Another configuration's discovery covers nothing for this one.

    Functions share theirs: one on the configuration before must not undo the new one's.
    """
    if runtime.deployed:
        return head
    own = provenance.own_head(runtime.config, name, head)
    is_own = provenance.is_own_discovery(runtime.config, name, own)
    return own if is_own else Head()


def _move_head(
    runtime: Runtime,
    lease: Lease[Head],
    name: str,
    source: Source,
    found: Discovery,
    began: float,
    /,
    **otherwise: Any,
) -> None:
    settled, intact, switches, previous, serialized = found
    graph, head = settled.graph, lease.record
    serialized = serialized or codec.serialize(graph)
    digest, history = serialized.digest, head.history
    changed = not (intact and head.current and head.current.digest == digest)
    if changed:
        # With a deleted head, numbering goes on from the graphs that are left.
        last = head.current.seq if head.current else retention.last_seq(runtime, name)
        version = Version(seq=last + 1, digest=digest, at=began, instances=len(graph.instances))
        version = runtime.records.add_graph(name, version, serialized)
        history = retention.kept_history(runtime, name, [*history, version])
        others = provenance.heads_aside(runtime, name, head).values()
        latest = {v for each in others for v in each.history if v in head.history}
        history = sorted({*history, *latest}, key=lambda each: each.seq)
    is_routine = "covered" in otherwise
    previous = previous and replace(previous, missing=frozenset(head.missing_since))
    changes = {
        **provenance.stamps(runtime, name, head, history),
        **keep_cables(runtime, name, source, head, graph, digest, began),
        "history": retention.still_stored(runtime, name, history)
        if history[2:] and (changed or not is_routine)
        else history,
        "provider": source.provider,
        "identity": source.identity,
        "observed_at": began,
        "missing_since": settled.missing_since,
        "blank_since": settled.blank_since,
        "arrived": arrivals(graph, previous, head.arrived, began),
        "switches": switches.subnets,
        "switches_gone_since": switches.gone_since,
        "findings": list(graph.findings),
        "legend": codec.encode_legend(replace(graph.legend, sources={})),
        "failure": None,
    }
    lease.update(**changes | otherwise)
    if not runtime.has_queue:  # the command publishes next, and need not read the graph back
        runtime.records.last_graph = graph_key(name, history[-1]), replace(graph, cables=None)
    if lease.record.cables != head.cables:
        prune_cables(runtime, name, lease.record.cables)
    if changed:
        retention.prune_graphs(runtime, name, history)
    logs.note(
        log,
        "discovered",
        provider=source.provider,
        seq=history[-1].seq,
        changed=changed,
        instances=len(graph.instances),
        findings=[finding.message for finding in graph.findings[:20]] if changed else None,
    )


def _wake(
    runtime: Runtime, source: str, hops: int, engines: Mapping[str, str], *, routine: bool
) -> None:
    try:
        runtime.enqueue_merges(source, hops)
    finally:
        _wake_targets(runtime, engines, hops, routine)


def _wake_targets(
    runtime: Runtime, engines: Mapping[str, str], hops: int = 0, routine: bool = False
) -> None:
    """Targets at other sites notice the head by themselves."""
    configured = runtime.config.targets
    refused: FabricmapError | None = None
    for target, engine in engines.items():
        if target not in configured or configured[target].run_on == runtime.site:
            try:
                runtime.enqueue_publish(target, engine, hops, routine=routine)
            except FabricmapError as error:  # one target's queue holds up no other
                refused = error
    if refused:
        raise refused
