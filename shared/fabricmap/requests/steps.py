"""Runs a step by its name, for the configuration and for the requests that wait on it.

A request's source and target reach the steps as ordinary ones. Only this module knows the markers
that requests leave while they wait.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from fabricmap import logs
from fabricmap.backends.clock import WORST_SKEW
from fabricmap.backends.queue import Publish
from fabricmap.config import Source
from fabricmap.config.names import REQUEST_SOURCE, TEXT_TARGET, has_inline_credentials
from fabricmap.discovery.discover import DiscoverResult, SourceJob, discover
from fabricmap.errors import BadInput, Permanent, Transient
from fabricmap.inputs.params import Params
from fabricmap.publishing.decide import Settings
from fabricmap.publishing.news import has_news
from fabricmap.publishing.publish import publish
from fabricmap.publishing.result import PublishResult, handled_until
from fabricmap.records.origins import is_anothers_request
from fabricmap.records.ownership import read_target
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Head, RequestedTarget
from fabricmap.records.store import Corrupt, TooNew
from fabricmap.requests.allow import check_allowed
from fabricmap.requests.records import (
    Marker,
    StoredRequest,
    finish,
    pending,
    read_requests,
    request_key,
    waiting,
)
from fabricmap.requests.resolve import Work, refuse_conflicts
from fabricmap.requests.retention import prune_request_sources, prune_requests

# An unfinished publication continues in a new step, at most this many times. Lambda stops a chain
# of 16 calls.
MOST_HOPS = 12


class Discovered(NamedTuple):
    result: DiscoverResult
    requested: dict[str, str]  # the engine of each target that a request waits for


def discover_source(
    runtime: Runtime,
    name: str,
    due: float,
    seconds: float | None = None,
    *,
    force: bool = False,
    routine: bool = False,
) -> Discovered | None:
    """Discover a source, or return None if it does not run here. `force` accepts a partial scan.

    A `routine` step reads no markers, since a request that came later has a message of its own.
    """
    config, deadline = runtime.config, runtime.deadline(seconds)
    all_markers = cache(lambda: waiting(runtime.store, runtime.clock()))
    markers = [] if routine else [marker for marker in all_markers() if marker.source == name]
    requests = read_requests(runtime, markers)
    _mention(markers)
    requested_sources = (request.sources.get(name) for request in requests)
    source = config.sources.get(name) or next(filter(None, requested_sources), None)
    if source is None or not runtime.runs_here(source):
        return None
    # Another installation publishes its requests' targets itself, and a site may not read them.
    ours = (request for request in requests if request.site in (None, runtime.site or ""))
    engines = {t: engine for request in ours for t, (_, engine) in request.targets.items()}
    requested = {
        marker.target: engines[marker.target] for marker in markers if marker.target in engines
    }
    job = SourceJob(
        name,
        source,
        [*config.targets_of(name), *requested],
        partial(_credentials, runtime, name, source),
        lambda head: force or _has_forced_request(runtime, name, all_markers, head),
        routine,
    )
    # A forced discovery is never skipped, since an earlier one may have refused the scan.
    result = discover(runtime, job, math.inf if force else due, deadline)
    if result.failed_at is not None:
        finish(runtime.store, markers, result.failed_at)
    if name.startswith(REQUEST_SOURCE):
        prune_request_sources(runtime)
    return Discovered(result, requested)


def publish_target(
    runtime: Runtime, message: Publish, seconds: float | None = None
) -> PublishResult | None:
    """Publish a target, or return None if it does not run here or the message is a repeat."""
    name, deadline = message.name, runtime.deadline(seconds)
    if _last_request(runtime, name) is None:
        return None
    markers = [] if message.routine else [m for m in pending(runtime.store) if m.target == name]
    if not markers and (_is_handled(runtime, message) or _lacks_news(runtime, message)):
        return None
    _mention(markers)
    read_settings, may_continue = partial(_settings, runtime, name), message.hops < MOST_HOPS
    result = publish(runtime, name, read_settings, deadline, may_continue=may_continue)
    if result and not (result.is_unfinished or isinstance(result.error, Transient)):
        finish(runtime.store, markers, handled_until(result.view, runtime.clock()))
        if markers or name.startswith(TEXT_TARGET):  # the command leaves no marker
            prune_requests(runtime)
    return result


def _is_handled(runtime: Runtime, message: Publish) -> bool:
    if message.unless_handled is None:
        return False
    state = read_target(runtime.config, runtime.records, message.name).state
    is_recent = message.unless_handled <= state.handled_until <= runtime.clock() + WORST_SKEW
    return is_recent and state.failure is None


def _lacks_news(runtime: Runtime, message: Publish) -> bool:
    return message.only_news and not has_news(runtime, message.name)


def _credentials(runtime: Runtime, name: str, source: Source) -> Params | None:
    inline = runtime.inline.get(name)
    if has_inline_credentials(name) and inline is None:
        raise Permanent("the request's creds were lost in a restart: send the request again")
    check_allowed(runtime.config, Work({name: source}, {}))
    return inline


def _has_forced_request(
    runtime: Runtime, name: str, all_markers: Callable[[], list[Marker]], head: Head
) -> bool:
    """Return whether a request with force waits for this source, and has had no discovery yet."""
    for marker in all_markers():
        if marker.due > head.handled_until and name in runtime.config.with_inputs([marker.source]):
            with suppress(Permanent):  # an unreadable request holds up nothing else
                request = runtime.records.read(request_key(marker.request), StoredRequest)
                if request and request.forced == marker.due:
                    return True
    return False


def _settings(runtime: Runtime, name: str) -> Settings | None:
    """Return the settings of the latest request whose source has been discovered since it came.

    If there is no such request, return the settings of the last one.
    """
    last = _last_request(runtime, name)
    if last is None:
        return None
    settings = Settings(last.target, last.asked)
    for request in (last, *reversed(last.earlier)) if last.earlier else ():
        with suppress(Corrupt, TooNew):  # that request's own result reports it
            if runtime.records.head(request.target.source).observed_at >= request.asked:
                if request is not last:
                    settings = Settings(request.target, request.asked, request.asked)
                break
    try:  # the configuration may have changed since the request was accepted
        work = Work({}, {name: settings.target})
        check_allowed(runtime.config, work)
        refuse_conflicts(runtime.config, work)
    except BadInput as refusal:
        return settings._replace(refusal=refusal)
    return settings


def _last_request(runtime: Runtime, name: str) -> RequestedTarget | None:
    """Return the last request for a target that runs here.

    A configured target counts as requested at time 0.
    """
    if target := runtime.config.targets.get(name):
        request: RequestedTarget | None = RequestedTarget.model_construct(asked=0, target=target)
    else:
        request = runtime.records.requested_target(name)
    is_here = request and runtime.runs_here(request.target)
    return request if request and is_here and not is_anothers_request(runtime, request) else None


def _mention(markers: list[Marker]) -> None:
    logs.mention(requests=sorted({marker.request for marker in markers}))
