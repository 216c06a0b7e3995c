"""The discover step: ask the source, move its head, wake its targets."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from fabricmap.backends.clock import WORST_SKEW, Deadline
from fabricmap.config import Source
from fabricmap.config.allow import check_allowed
from fabricmap.config.request import REQUEST_SOURCE, Work, has_inline_credentials
from fabricmap.errors import FabricmapError, Permanent, Transient
from fabricmap.graph import Graph, codec
from fabricmap.pipeline import logs, provenance, renames, retention
from fabricmap.pipeline.grace import Settled, settle
from fabricmap.pipeline.lease import Lease, leased
from fabricmap.pipeline.partial_scans import LastScan, Switches, predecessor
from fabricmap.pipeline.pending import Marker, finish, waiting
from fabricmap.pipeline.records import Asked, Corrupt, Failure, Head, Version, head_key, request_key
from fabricmap.pipeline.runtime import Runtime
from fabricmap.pipeline.sources import read_source, refuse_lost_topology

log = logging.getLogger(__name__)


class Look(NamedTuple):
    settled: Settled  # what the head should move to
    intact: bool  # the head's own graph can still be read
    switches: Switches


def discover(
    runtime: Runtime, name: str, due: float, seconds: float | None = None, *, force: bool = False
) -> None:
    """Raises what the discovery raised, after recording it. `force` accepts a partial scan."""
    deadline = runtime.deadline(seconds)
    markers = [each for each in waiting(runtime.store, runtime.clock()) if each.source == name]
    requests = read_requests(runtime, markers)
    logs.mention(requests=sorted({marker.request for marker in markers}))
    stored = (asked.sources.get(name) for asked in requests)
    source = runtime.config.sources.get(name) or next(filter(None, stored), None)
    if source is None or source.run_on != runtime.site:
        return
    fed = {each: t.engine for each, t in runtime.config.targets.items() if t.source == name}
    requested = _requested(runtime, markers, requests)
    head = _own(runtime, name, runtime.records.head(name))
    if not force and _is_done(runtime, head, due, markers):
        _wake(runtime, requested)  # a request may have just missed it
        return

    with leased(runtime, head_key(name), Head) as lease:
        began = runtime.clock()
        covered = _own(runtime, name, lease.record).covered
        if due <= covered <= began + WORST_SKEW:  # since the look above
            _wake(runtime, requested)
            return
        try:
            if source.provider_class.cabled and not force:
                force = _is_forced(runtime, markers, lease.record)
            seen = next_graph(runtime, name, source, lease.record, deadline, fed | requested, force)
        except Exception as caught:
            error = logs.expected(caught)
            lease.update(failure=Failure.of(error, began, lease.record.failure))
            if not isinstance(error, Transient):
                finish(runtime.store, markers, began)
            _wake(runtime, fed)  # the last good graph still repairs drift
            raise error from None
        _move_head(runtime, lease, name, source, seen, began)
        _wake(runtime, fed | requested)
        # Last: after a crash before this, the message that comes back must do it all again.
        lease.release(covered=began)
    if name.startswith(REQUEST_SOURCE):
        retention.prune_request_sources(runtime)


def read_requests(runtime: Runtime, markers: list[Marker]) -> list[Asked]:
    """Those that name what is not configured. An unreadable one holds up nothing else."""
    config, requests = runtime.config, []
    own = (m for m in markers if m.source not in config.sources or m.target not in config.targets)
    for key in sorted({marker.request for marker in own}):
        try:
            requests.append(runtime.records.read(request_key(key), Asked))
        except Permanent as error:
            log.error("%s", error)
    return list(filter(None, requests))


def next_graph(
    runtime: Runtime,
    name: str,
    source: Source,
    head: Head,
    deadline: Deadline,
    targets: Iterable[str],
    force: bool,
) -> Look:
    """Asks the source, and writes nothing."""
    config, began = runtime.config, runtime.clock()
    inline = runtime.inline.get(name)
    if has_inline_credentials(name) and inline is None:
        raise Permanent("the request's creds were lost in a restart: send the request again")
    check_allowed(config, Work({name: source}, {}))
    latest = head
    stored_as, head, warnings = renames.former_source(
        runtime, name, provenance.own_head(config, name, latest)
    )
    previous = _stored_graph(runtime, stored_as, head.current)
    newest = previous if head is latest else _stored_graph(runtime, name, latest.current)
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
    context = config.context(name, deadline)
    found = read_source(source, context, config.page_size, inline, last.known if last else None)
    if previous is not None:
        refuse_lost_topology(found, previous)
    switches = last.weigh(found, began, force) if last else Switches([], {})
    is_own = provenance.is_own_discovery(config, name, head)
    if previous is not None and not (is_own or provenance.is_same_cluster(previous, found)):
        previous = None  # its instances must not come along in their grace period
    if warnings:
        found = replace(found, findings=(*found.findings, *warnings))
    settled = settle(found, previous, head, source, began, runtime.clock())
    return Look(settled, newest is not None, switches)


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


def _is_forced(runtime: Runtime, markers: list[Marker], head: Head) -> bool:
    """Whether a request with force waits, which no discovery has answered yet."""
    for marker in markers:
        if marker.due > head.covered:
            with suppress(Permanent):  # an unreadable request holds up nothing else
                asked = runtime.records.read(request_key(marker.request), Asked)
                if asked and asked.forced == marker.due:
                    return True
    return False


def _is_done(runtime: Runtime, head: Head, due: float, markers: list[Marker]) -> bool:
    now, failure = runtime.clock(), head.failure
    if due <= head.covered <= now + WORST_SKEW:
        return True
    if failure is None or not due <= failure.at <= now + WORST_SKEW:
        return False
    if failure.kind != "transient":
        finish(runtime.store, markers, failure.at)
        return True
    if now - failure.at < runtime.retry_delay / 2:  # many waiting messages make one retry
        raise Transient(failure.message)
    return False


def _move_head(
    runtime: Runtime, lease: Lease[Head], name: str, source: Source, seen: Look, began: float
) -> None:
    settled, intact, switches = seen
    graph, head = settled.graph, lease.record
    digest, history = codec.digest(graph), head.history
    changed = not (intact and head.current and head.current.digest == digest)
    if changed:
        # With a deleted head, numbering goes on from the graphs that are left.
        last = head.current.seq if head.current else retention.last_seq(runtime, name)
        version = Version(seq=last + 1, digest=digest, at=began, instances=len(graph.instances))
        runtime.records.add_graph(name, version, graph)
        history = retention.kept_history(runtime, name, [*history, version])
        others = provenance.heads_aside(runtime, name, head).values()
        latest = {v for each in others for v in each.history if v in head.history}
        history = sorted({*history, *latest}, key=lambda each: each.seq)
    lease.update(
        **provenance.stamps(runtime, name, head, history),
        history=retention.still_stored(runtime, name, history),
        provider=source.provider,
        identity=source.identity,
        observed_at=began,
        missing_since=settled.missing_since,
        blank_since=settled.blank_since,
        switches=switches.subnets,
        switches_gone_since=switches.gone_since,
        findings=list(graph.findings),
        failure=None,
    )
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


def _requested(runtime: Runtime, markers: list[Marker], requests: list[Asked]) -> dict[str, str]:
    """The engine of each target that a request waits for."""
    engines = {name: engine for asked in requests for name, (_, engine) in asked.targets.items()}
    engines |= {name: target.engine for name, target in runtime.config.targets.items()}
    return {each.target: engines[each.target] for each in markers if each.target in engines}


def _wake(runtime: Runtime, engines: dict[str, str]) -> None:
    """Targets at other sites notice the head by themselves."""
    standing = runtime.config.targets
    refused: FabricmapError | None = None
    for target, engine in engines.items():
        if target not in standing or standing[target].run_on == runtime.site:
            try:
                runtime.enqueue_publish(target, engine)
            except FabricmapError as error:  # one target's queue holds up no other
                refused = error
    if refused:
        raise refused
