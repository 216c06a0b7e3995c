"""The discover step: ask a source for its graph, and move the source's head to it."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from fabricmap import logs
from fabricmap.backends.clock import WORST_SKEW, Deadline, timestamp
from fabricmap.config import Source
from fabricmap.discovery.asking import (
    oldest_saved_scan,
    placed_by_hand,
    read_source,
    refuse_lost_topology,
)
from fabricmap.discovery.cabling import Judgement, keep_cables, prune_cables
from fabricmap.discovery.grace import Settled, arrivals, settle
from fabricmap.discovery.merging import read_inputs
from fabricmap.discovery.partial_scans import LastScan, Switches, predecessor
from fabricmap.errors import FabricmapError, Permanent, Transient
from fabricmap.graph import Graph, codec
from fabricmap.graph.merge import Part
from fabricmap.inputs.params import Params
from fabricmap.records import retention
from fabricmap.records.events import kept_events, log_events, outage_events
from fabricmap.records.lease import Busy, Lease, leased
from fabricmap.records.link_records import read_adapter_names
from fabricmap.records.origins import Baseline, handled_head, origin_fields, with_others_graphs
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Event, Failure, Head, Version
from fabricmap.records.store import decode, graph_key, head_key

log = logging.getLogger(__name__)
_NO_SWITCHES = Switches([], {})


@dataclass(frozen=True)
class SourceJob:
    """A source to discover. The callables run only once the source is really to be asked."""

    name: str
    source: Source
    targets: Collection[str]  # the configured and the requested targets that it feeds
    # Returns credentials to use in place of the source's own, or raises if it may not be asked.
    credentials: Callable[[], Params | None]
    accepts_partial_scan: Callable[[Head], bool]
    # The schedule's discovery trusts that an unchanged graph's record is whole, to save a read.
    is_routine: bool = False


@dataclass(frozen=True)
class DiscoverResult:
    error: FabricmapError | None = None
    # Set if a retry would not help: the requests that were due by this time have failed.
    failed_at: float | None = None
    # Set if the source was not asked, because the discovery of this time had handled the message.
    handled_at: float | None = None


class Discovery(NamedTuple):
    """A source's answer, combined with what earlier discoveries found."""

    settled: Settled  # the graph after the grace period, which the head will name
    is_head_intact: bool  # the head's own graph can still be read
    switches: Switches
    previous: Graph | None
    serialized: codec.Serialized  # of the settled graph


def discover(runtime: Runtime, job: SourceJob, due: float, deadline: Deadline) -> DiscoverResult:
    """Store the source's graph or its failure, unless a discovery has begun since `due`."""
    key = head_key(job.name)
    stored = runtime.store.get(key)
    # A merge is never skipped, since only its inputs' heads tell whether anything has changed.
    if stored and not job.source.inputs:
        head = handled_head(runtime, job.name, decode(key, stored.data, Head))
        if repeated := _earlier_result(runtime, head, due):
            return repeated
    with leased(runtime, key, Head, stored) as lease:
        began = runtime.clock()
        try:
            if job.source.inputs:
                return _merge(runtime, job, lease, began, deadline)
            found = ask_source(runtime, job, lease.record, deadline)
        except Busy:
            raise
        except Exception as caught:
            error = logs.expected(caught)
            failure = Failure.of(error, began, lease.record.failure)
            events = outage_events("discovery", lease.record.failure, failure, began)
            lease.release(failure=failure, events=kept_events(runtime, lease.record.events, events))
            log_events(events)
            return DiscoverResult(error, None if isinstance(error, Transient) else began)
        _move_head(runtime, job, lease, found, began)
    return DiscoverResult()


def _earlier_result(runtime: Runtime, head: Head, due: float) -> DiscoverResult | None:
    """Return the result of a discovery that began after `due`, unless that one needs a retry."""
    now, failure = runtime.clock(), head.failure
    if due <= head.handled_until <= now + WORST_SKEW:
        return DiscoverResult(handled_at=head.handled_until)
    if failure is None or not due <= failure.at <= now + WORST_SKEW:
        return None
    if failure.kind != "transient":
        return DiscoverResult(Permanent(failure.message), failure.at, head.handled_until)
    if now - failure.at < runtime.retry_delay / 2:  # all the messages that wait share one retry
        return DiscoverResult(Transient(failure.message), None, head.handled_until)
    return None


def _merge(
    runtime: Runtime, job: SourceJob, lease: Lease[Head], began: float, deadline: Deadline
) -> DiscoverResult:
    inputs = read_inputs(runtime, job.source)
    about_inputs = {
        "inputs": inputs.observed,
        "saved_scan": inputs.saved_scan,
        "failure": inputs.failure,
        "absent_hosts": inputs.absent_hosts,
    }
    if inputs.parts:
        found = merge_parts(runtime, job, lease.record, inputs.parts, deadline)
        oldest = min(inputs.observed.values())
        _move_head(runtime, job, lease, found, began, observed_at=oldest, **about_inputs)
    else:
        lease.release(handled_until=began, **about_inputs)
    failure = inputs.failure
    return DiscoverResult(failed_at=failure.at if failure and failure.kind != "transient" else None)


def merge_parts(
    runtime: Runtime, job: SourceJob, head: Head, parts: list[Part], deadline: Deadline
) -> Discovery:
    """Merge graphs that have each had their own grace period and checks. Writes nothing."""
    merged = read_source(job.source, runtime.config.context(job.name, deadline), parts=parts)
    graph, now = placed_by_hand(merged, job.source), runtime.clock()
    previous = runtime.records.graph_if_intact(job.name, head.current)
    missing = {id_: head.missing_since.get(id_, now) for id_ in sorted(graph.missing)}
    return Discovery(
        Settled(graph, missing), bool(previous), _NO_SWITCHES, previous, codec.serialize(graph)
    )


def ask_source(runtime: Runtime, job: SourceJob, head: Head, deadline: Deadline) -> Discovery:
    """Ask the provider, refuse a partial answer, and apply the grace period. Writes nothing."""
    config, source, began = runtime.config, job.source, runtime.clock()
    baseline = Baseline(runtime, job.name, head)
    known_adapters = partial(read_adapter_names, runtime.records, job.name)
    context = replace(
        config.context(job.name, deadline), keeps_cables=True, known_adapters=known_adapters
    )
    ask = partial(read_source, source, context, config.page_size, job.credentials())
    last_scan = serialized = None
    if source.provider_class.cabled:
        known = baseline.last_scan()
        if known[0].current is None:
            known = predecessor(runtime.records, job.targets)
        last_scan = LastScan(source, *known, began)
        answer = ask(last_scan.known)
    else:
        serialized = codec.serialize(answer := ask())
        if _is_unchanged(runtime, job, baseline, serialized.digest):
            return Discovery(Settled(answer), True, _NO_SWITCHES, answer, serialized)

    if baseline.graph is not None:
        refuse_lost_topology(answer, baseline.graph)
    switches = _NO_SWITCHES
    if last_scan:
        switches = last_scan.accept(answer, began, job.accepts_partial_scan(head))
    previous = baseline.graph if baseline.is_continued_by(answer) else None
    found = answer
    if baseline.warnings:
        found = replace(answer, findings=(*answer.findings, *baseline.warnings))
    settled = settle(found, previous, baseline.head, source, began, runtime.clock())
    if source.place:
        graph = placed_by_hand(settled.graph, source)
        missing = {id_: at for id_, at in settled.missing_since.items() if id_ in graph.missing}
        settled = replace(settled, graph=graph, missing_since=missing)
    if serialized is None or settled.graph is not answer:
        serialized = codec.serialize(settled.graph)
    is_intact = baseline.newest_graph is not None
    return Discovery(
        settled, is_intact, switches, previous and baseline.graph_as_stored, serialized
    )


def _is_unchanged(runtime: Runtime, job: SourceJob, baseline: Baseline, digest: str) -> bool:
    """Return whether the answer is the stored graph, which then need not be decoded."""
    current = baseline.head.current
    if not baseline.is_stored_head or baseline.warnings or job.source.place or current is None:
        return False
    return current.digest == digest and (
        job.is_routine or runtime.records.holds_graph(job.name, current)
    )


def new_version(
    runtime: Runtime, name: str, head: Head, found: Discovery, began: float
) -> Version | None:
    """Return the version that a discovery adds to the history, or None if nothing has changed."""
    digest = found.serialized.digest
    if found.is_head_intact and head.current and head.current.digest == digest:
        return None
    # After the head was deleted, numbering goes on from the graphs that are left.
    last = head.current.seq if head.current else retention.last_seq(runtime, name)
    attempts = (head.observed_at, head.failure.at if head.failure else 0)
    return Version(
        seq=last + 1,
        digest=digest,
        at=began,
        instances=len(found.settled.graph.instances),
        previous_attempt_at=max((at for at in attempts if at <= began + WORST_SKEW), default=0),
    )


def head_fields(
    runtime: Runtime,
    job: SourceJob,
    head: Head,
    found: Discovery,
    history: list[Version],
    began: float,
) -> dict[str, Any]:
    """Return what a successful discovery changes in the head, apart from its cables."""
    settled, graph = found.settled, found.settled.graph
    previous = found.previous and replace(found.previous, missing=frozenset(head.missing_since))
    return origin_fields(runtime, job.name, head, history) | {
        "history": history,
        "provider": job.source.provider,
        "identity": job.source.identity,
        "observed_at": began,
        "saved_scan": oldest_saved_scan(job.source, runtime.clock()),
        "handled_until": began,
        "missing_since": settled.missing_since,
        "blank_since": settled.blank_since,
        "arrived": arrivals(graph, previous, head.arrived, began),
        "switches": found.switches.subnets,
        "switches_gone_since": found.switches.gone_since,
        "findings": list(graph.findings),
        "legend": codec.encode_legend(replace(graph.legend, sources={})),
        "failure": None,
    }


def _recovery_events(runtime: Runtime, job: SourceJob, head: Head, now: float) -> list[Event]:
    """Return an event if a failure has ended, or if no discovery ran for long, as when `serve`
    was down."""
    if job.source.inputs:
        return []  # a merge's sources record their own events
    if head.failure:
        return outage_events("discovery", head.failure, None, now)
    if head.current and not runtime.is_command and now - head.observed_at > runtime.config.max_age:
        return [Event(now, "outage", f"no discovery has run since {timestamp(head.observed_at)}")]
    return []


def _move_head(
    runtime: Runtime,
    job: SourceJob,
    lease: Lease[Head],
    found: Discovery,
    began: float,
    **further_fields: Any,
) -> None:
    """Store the graph and the cables, then the head that names them, and only then prune."""
    name, head, graph = job.name, lease.record, found.settled.graph
    history, version = head.history, new_version(runtime, name, head, found, began)
    if version:
        version = runtime.records.add_graph(name, version, found.serialized)
        history = retention.kept_history(runtime, name, [*history, version])
        history = with_others_graphs(runtime, name, head, history)
    if history[2:] and (version or not job.is_routine):
        history = retention.still_stored(runtime, name, history)
    judgement = Judgement(runtime, name, job.source, head, graph, found.previous, began)
    cables, cable_events = keep_cables(judgement, found.serialized.digest)
    events = [*_recovery_events(runtime, job, head, began), *cable_events]
    fields = head_fields(runtime, job, head, found, history, began) | cables | further_fields
    lease.release(**fields, events=kept_events(runtime, head.events, events))
    log_events(events)
    if runtime.is_command:  # the command publishes next, and need not read the graph back
        runtime.records.last_graph = graph_key(name, history[-1]), replace(graph, cables=None)
    if lease.record.cables != head.cables:
        prune_cables(runtime, name, lease.record.cables)
    if version:
        retention.prune_graphs(runtime, name, history)
    logs.note(
        log,
        "discovered",
        provider=job.source.provider,
        seq=history[-1].seq,
        changed=bool(version),
        instances=len(graph.instances),
        findings=[finding.message for finding in graph.findings[:20]] if version else None,
    )
