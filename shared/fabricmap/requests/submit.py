"""Accepts a request: checks it, and writes it to the store."""

from collections.abc import Collection
from functools import partial

from fabricmap.config import Target
from fabricmap.errors import Transient
from fabricmap.limits import MAX_PENDING_REQUESTS
from fabricmap.records import overrides
from fabricmap.records.origins import request_origin
from fabricmap.records.ownership import prepare_override
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import RequestedTarget
from fabricmap.records.store import target_key
from fabricmap.requests.allow import check_allowed, check_deployed
from fabricmap.requests.records import Marker, StoredRequest, request_key, waiting
from fabricmap.requests.resolve import Work, refuse_conflicts

_MARKER = b'{"format":1}'
_MOST_EARLIER = 20  # as many slots as a step's lease lasts, with the default settings


class TooMany(Transient):
    """Too many distinct requests are waiting."""


def record_request(runtime: Runtime, work: Work, force: bool) -> StoredRequest:
    """Check a request and store it. Once this returns, the request survives a crash."""
    config, records, key = runtime.config, runtime.records, work.key
    if runtime.deployed:
        check_deployed(config, work)
    check_allowed(config, work)
    refuse_conflicts(config, work)
    due = runtime.slot_after(runtime.clock())
    markers = waiting(runtime.store, due)
    if len({marker.request for marker in markers} - {key}) >= MAX_PENDING_REQUESTS:
        raise TooMany(f"{MAX_PENDING_REQUESTS} other requests are waiting: try again shortly")

    if work.inline:
        runtime.inline.update(dict.fromkeys(work.sources, work.inline))
    for name, target in work.targets.items():
        if name not in config.targets:
            change = partial(
                _spec_after, target, request_origin(runtime, target), due, config.lease
            )
            records.update(target_key(name, "spec"), RequestedTarget, change)
        if force:
            prepare_override(runtime, name, published_here=runtime.runs_in_this_process(target))
            overrides.force(records, name, overrides.Force.for_next_discovery(due))
    return leave_request(runtime, work, due, force, markers)


def leave_request(
    runtime: Runtime, work: Work, due: float, force: bool, markers: Collection[Marker] = ()
) -> StoredRequest:
    """Store a request and its markers for the discovery to read.

    `markers` are the markers that are known to be stored already.
    """
    config, key = runtime.config, work.key
    asked = StoredRequest(
        due=due,
        sources={
            name: source for name, source in work.sources.items() if name not in config.sources
        },
        providers={name: source.provider for name, source in work.sources.items()},
        targets={name: (target.source, target.engine) for name, target in work.targets.items()},
        forced=due if force else 0,
        site=runtime.site or "",
    )
    runtime.records.update(
        request_key(key), StoredRequest, partial(_asked_after, asked, config.lease)
    )
    for name, target in work.targets.items():
        if (marker := Marker(target.source, name, key, due)) not in markers:
            runtime.store.create(marker.key, _MARKER)
    return asked


def _asked_after(asked: StoredRequest, keep: float, old: StoredRequest | None) -> StoredRequest:
    """Combine a request with its stored copy, so that a repeat keeps a force that still waits."""
    # a stored time that is this far ahead means that the clock was set back
    if old is None or old.due >= asked.due + keep:
        return asked
    latest = old if old.due > asked.due else asked
    return latest.model_copy(update={"forced": max(old.forced, asked.forced)})


def _spec_after(
    target: Target, origin: str, due: float, keep: float, old: RequestedTarget | None
) -> RequestedTarget:
    """Return a target's new request record, which keeps the last request of each recent slot.

    While requests keep coming, the newest is never discovered yet, so an earlier one is published.
    """
    if old and due < old.asked < due + keep:
        return old  # accepted for a later slot, by a clock that is ahead
    specs = [*old.earlier, old.model_copy(update={"earlier": []})] if old and not old.folder else []
    earlier = [spec for spec in specs if due - keep <= spec.asked < due]
    return RequestedTarget(
        asked=due, target=target, origin=origin, earlier=earlier[-_MOST_EARLIER:]
    )
