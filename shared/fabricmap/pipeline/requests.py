"""Accepts a request, and tells how it stands. Its result is read off its targets' states."""

from collections.abc import Collection
from functools import partial
from typing import Literal, NamedTuple

from fabricmap.config import Target
from fabricmap.config.allow import check_allowed, check_deployed
from fabricmap.config.request import TEXT_TARGET, Work, refuse_conflicts
from fabricmap.errors import Transient
from fabricmap.limits import MAX_PENDING_REQUESTS
from fabricmap.pipeline import overrides
from fabricmap.pipeline.pending import PATIENCE, Marker, waiting
from fabricmap.pipeline.provenance import own_records, request_origin
from fabricmap.pipeline.records import Asked, Returned, Spec, request_key, target_key
from fabricmap.pipeline.runtime import Runtime

_MARKER = b'{"format":1}'
_MOST_EARLIER = 20  # a lease's worth of slots, at the defaults


class TooMany(Transient):
    """Too many distinct requests are waiting."""


class Result(NamedTuple):
    kind: Literal["pending", "done", "held", "input", "transient", "permanent"]
    text: str = ""


def record_request(runtime: Runtime, work: Work, force: bool) -> Asked:
    """Once this returns, the request survives a crash."""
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
            records.update(target_key(name, "spec"), Spec, change)
        if force:
            here = target.run_on == runtime.site and not runtime.deployed
            overrides.address(records, config, name, published_here=here)
            overrides.force(records, name, due)
    return leave_request(runtime, work, due, force, markers)


def leave_request(
    runtime: Runtime, work: Work, due: float, force: bool, markers: Collection[Marker] = ()
) -> Asked:
    """Writes what a discovery reads of a request. `markers` are those known to be there."""
    config, key = runtime.config, work.key
    asked = Asked(
        due=due,
        sources={name: each for name, each in work.sources.items() if name not in config.sources},
        providers={name: source.provider for name, source in work.sources.items()},
        targets={name: (target.source, target.engine) for name, target in work.targets.items()},
        forced=due if force else 0,
    )
    runtime.records.update(request_key(key), Asked, partial(_asked_after, asked, config.lease))
    for name, target in work.targets.items():
        if (marker := Marker(target.source, name, key, due)) not in markers:
            runtime.store.create(marker.key, _MARKER)
    return asked


def _asked_after(asked: Asked, keep: float, old: Asked | None) -> Asked:
    """A repeat without force must not undo a force that still waits."""
    if old is None or old.due >= asked.due + keep:  # so far ahead that the clock was set back
        return asked
    latest = old if old.due > asked.due else asked
    return latest.model_copy(update={"forced": max(old.forced, asked.forced)})


def _spec_after(target: Target, origin: str, due: float, keep: float, old: Spec | None) -> Spec:
    """With the last of each recent slot: in a trickle, the very last is never discovered yet."""
    if old and due < old.asked < due + keep:
        return old  # accepted for a later slot, by a clock that is ahead
    specs = [*old.earlier, old.model_copy(update={"earlier": []})] if old and not old.folder else []
    earlier = [each for each in specs if due - keep <= each.asked < due]
    return Spec(asked=due, target=target, origin=origin, earlier=earlier[-_MOST_EARLIER:])


def result_of(runtime: Runtime, asked: Asked) -> Result:
    """Pending until every target has ended; then the first that failed speaks for all."""
    results = {
        name: _target_result(runtime, name, source, asked.due)
        for name, (source, _) in asked.targets.items()
    }
    if any(result.kind == "pending" for result in results.values()):
        if runtime.clock() < asked.due + PATIENCE:
            return Result("pending")
        return Result("transient", "the request was not carried out in time: send it again")
    failed = {name: result for name, result in results.items() if result.kind != "done"}
    if len(results) == 1:
        return next(iter(results.values()))
    if failed:
        text = "\n".join(f"{name}: {result.text}" for name, result in failed.items())
        return Result(next(iter(failed.values())).kind, text)
    return Result("done", "OK\n")


def _target_result(runtime: Runtime, name: str, source: str, due: float) -> Result:
    records = runtime.records
    state, order = records.state(name), records.override(name)
    if configured := runtime.config.targets.get(name):
        state, order = own_records(state, order, runtime.config, configured)
    if state.covered < due:
        spec = records.read(target_key(name, "spec"), Spec)  # a later request may have won
        for each in dict.fromkeys((source, spec.target.source if spec else source)):
            if (failure := records.head(each).failure) and failure.at >= due:
                return Result(failure.kind, failure.message)
        return Result("pending")
    if state.failure and (state.observed_at or 0) < due:  # else a later run failed, not this one
        return Result(state.failure.kind, state.failure.message)
    if state.hold:
        return Result("held", state.hold)
    if order.suspended:
        return Result("held", "the target is suspended until `fabricmap unpublish --release`")
    writes = configured.destination if configured else not name.startswith(TEXT_TARGET)
    returned = None if writes else records.read(target_key(name, "output"), Returned)
    return Result("done", returned.text if returned else "OK\n")
