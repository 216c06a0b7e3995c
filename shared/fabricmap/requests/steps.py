"""Runs a step by name, for the configuration and for the requests that wait on it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from fabricmap.config import Source, Target
from fabricmap.config.names import REQUEST_SOURCE, TEXT_TARGET, has_inline_credentials
from fabricmap.errors import Permanent
from fabricmap.inputs.params import Params
from fabricmap.pipeline import logs
from fabricmap.pipeline.discover import discover
from fabricmap.pipeline.publish import Outcome, Term, publish
from fabricmap.pipeline.records import Corrupt, Head, TargetState, TooNew, target_key
from fabricmap.pipeline.runtime import Runtime
from fabricmap.requests.allow import check_allowed
from fabricmap.requests.records import (
    Marker,
    RequestedTarget,
    StoredRequest,
    finish,
    is_anothers_request,
    pending,
    read_requests,
    request_key,
    waiting,
)
from fabricmap.requests.resolve import Work, refuse_conflicts
from fabricmap.requests.retention import prune_request_sources, prune_requests


def discover_source(
    runtime: Runtime,
    name: str,
    due: float,
    seconds: float | None = None,
    *,
    force: bool = False,
    hops: int = 0,
    routine: bool = False,
) -> None:
    """A `routine` step serves no request: one that has come since has a message of its own."""
    deadline = runtime.deadline(seconds)
    everyone = cache(lambda: waiting(runtime.store, runtime.clock()))
    markers = [] if routine else [each for each in everyone() if each.source == name]
    requests = read_requests(runtime, markers)
    _mention(markers)
    stored = (request.sources.get(name) for request in requests)
    source = runtime.config.sources.get(name) or next(filter(None, stored), None)
    if source is None or source.run_on != runtime.site:
        return
    job = _SourceJob(runtime, name, source, _engines(runtime, markers, requests), markers, everyone)
    discover(runtime, job, due, deadline, force=force, hops=hops, routine=routine)
    if name.startswith(REQUEST_SOURCE):
        prune_request_sources(runtime)


def publish_target(
    runtime: Runtime,
    name: str,
    seconds: float | None = None,
    hops: int = 0,
    *,
    routine: bool = False,
) -> Outcome | None:
    deadline = runtime.deadline(seconds)
    if _last_settings(runtime, name) is None:
        return None
    markers = (
        [] if routine else [marker for marker in pending(runtime.store) if marker.target == name]
    )
    _mention(markers)
    outcome = publish(runtime, _TargetJob(runtime, name, markers), deadline, hops)
    if markers or name.startswith(TEXT_TARGET):  # the command leaves no marker
        prune_requests(runtime)
    return outcome


@dataclass
class _SourceJob:
    runtime: Runtime
    name: str
    source: Source
    waiting_targets: Mapping[str, str]
    markers: list[Marker]
    everyone: Callable[[], list[Marker]]

    def credentials(self) -> Params | None:
        inline = self.runtime.inline.get(self.name)
        if has_inline_credentials(self.name) and inline is None:
            raise Permanent("the request's creds were lost in a restart: send the request again")
        check_allowed(self.runtime.config, Work({self.name: self.source}, {}))
        return inline

    def is_forced(self, head: Head) -> bool:
        for marker in self.everyone():
            if marker.due > head.covered and self.name in self.runtime.config.with_inputs(
                [marker.source]
            ):
                with suppress(Permanent):  # an unreadable request holds up nothing else
                    request = self.runtime.records.read(request_key(marker.request), StoredRequest)
                    if request and request.forced == marker.due:
                        return True
        return False

    def failed(self, at: float) -> None:
        finish(self.runtime.store, self.markers, at)


@dataclass
class _TargetJob:
    runtime: Runtime
    name: str
    markers: list[Marker]

    def settings(self) -> tuple[Target, Term] | None:
        """Of the latest request whose discovery has come, or else of the last of all."""
        last = _last_settings(self.runtime, self.name)
        if last is None:
            return None
        for spec in (last, *reversed(last.earlier)) if last.earlier else ():
            term = Term(spec.asked) if spec is last else Term(spec.asked, spec.asked)
            with suppress(Corrupt, TooNew):  # that request's own result tells it
                if term.has_graph(self.runtime.records.head(spec.target.source)):
                    return spec.target, term
        return last.target, Term(last.asked)

    def check(self, target: Target) -> None:
        """The configuration may have changed since the request was accepted."""
        work = Work({}, {self.name: target})
        check_allowed(self.runtime.config, work)
        refuse_conflicts(self.runtime.config, work)

    def ended(self, state: TargetState) -> None:
        finish(self.runtime.store, self.markers, state.covered)


def _last_settings(runtime: Runtime, name: str) -> RequestedTarget | None:
    if target := runtime.config.targets.get(name):
        spec: RequestedTarget | None = RequestedTarget.model_construct(asked=0, target=target)
    else:
        spec = runtime.records.read(target_key(name, "spec"), RequestedTarget)
    is_here = spec and spec.target.run_on == runtime.site
    return spec if spec and is_here and not is_anothers_request(runtime, spec) else None


def _engines(
    runtime: Runtime, markers: list[Marker], requests: list[StoredRequest]
) -> dict[str, str]:
    """The engine of each target that a request waits for."""
    engines = {name: engine for each in requests for name, (_, engine) in each.targets.items()}
    engines |= {name: target.engine for name, target in runtime.config.targets.items()}
    return {each.target: engines[each.target] for each in markers if each.target in engines}


def _mention(markers: list[Marker]) -> None:
    logs.mention(requests=sorted({marker.request for marker in markers}))
