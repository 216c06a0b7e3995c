"""A source or a target that was renamed goes on from the records of its former name."""

import logging
from contextlib import suppress

from fabricmap.config import Target
from fabricmap.config.request import REQUEST_SOURCE
from fabricmap.errors import Permanent
from fabricmap.graph import Finding
from fabricmap.pipeline.provenance import (
    destination_of,
    is_own_discovery,
    origin_of,
    own_record,
)
from fabricmap.pipeline.records import Head, Override, TargetState, target_key
from fabricmap.pipeline.runtime import Runtime

log = logging.getLogger(__name__)
_PUBLICATIONS_COPIED = 10  # for `rollback`; older ones stay under the former name


def former_source(runtime: Runtime, name: str, head: Head) -> tuple[str, Head, list[Finding]]:
    """The latest head that asked what this source asks: its own, unless it was renamed."""
    config, findings = runtime.config, []
    if name.startswith(REQUEST_SOURCE) or runtime.clock() - head.observed_at < config.max_age:
        return name, head, []
    latest, first = (name, head), head.current is None
    for other in runtime.records.names("sources"):
        if other in config.sources or other.startswith(REQUEST_SOURCE):
            continue
        try:
            theirs = runtime.records.head(other)
        except Permanent:  # a site may read only what its configuration names
            if first:
                findings.append(_unreadable("source", other, name, "its grace period has ended"))
            continue
        if theirs.observed_at > latest[1].observed_at and is_own_discovery(config, name, theirs):
            latest = other, theirs
    return *latest, findings


def former_target(runtime: Runtime, name: str, state: TargetState) -> str:
    """One that has left the configuration, and wrote the same source to the same destination."""
    target = runtime.config.targets[name]
    if (state.engine and not state.renamed) or not target.destination:
        return ""
    candidates = {}
    for other in _unconfigured_targets(runtime):
        with suppress(Permanent):  # `left_behind` tells it
            theirs = runtime.records.state(other)
            if theirs.renamed in ("", name) and _is_alike(runtime, target, theirs):
                candidates[other] = theirs.verified_at or 0
    return max(candidates, key=candidates.__getitem__, default="")


def hand_on(runtime: Runtime, former: str, name: str) -> None:
    """Copies, so that a function or a site on the configuration before keeps its pin too."""
    for each in runtime.records.publications(former)[-_PUBLICATIONS_COPIED:]:
        if stored := runtime.store.get(each.key):
            runtime.store.create(f"v1/targets/{name}/{each.key.split('/', 3)[3]}", stored.data)
    with suppress(Permanent):  # it only serves a return to the former name
        runtime.records.update(
            target_key(former, "state"),
            TargetState,
            lambda old: (old or TargetState()).model_copy(update={"renamed": name}),
        )
    log.warning("target %s goes on from the records of its former name, %s", name, former)


def left_behind(runtime: Runtime, name: str) -> list[Finding]:
    """Of a new target: what it may have had under another name, and could not take over."""
    config, target, findings = runtime.config, runtime.config.targets[name], []
    for other in _unconfigured_targets(runtime):
        try:
            theirs, order = runtime.records.state(other), runtime.records.override(other)
        except Permanent:
            lost = "its pin, its suspension and its record of what is ours do not apply"
            findings.append(_unreadable("target", other, name, lost))
            continue
        is_anothers = own_record(theirs, config, target) is not theirs
        if theirs.engine != target.engine or theirs.renamed or is_anothers:
            continue
        if lost := losses(name, other, theirs, order):
            message = f"target {other} is not in this configuration. If {name} is its new name, "
            findings.append(Finding("renamed", message + lost))
    return findings


def losses(name: str, former: str, state: TargetState, order: Override) -> str:
    lost = []
    if order.pin:
        command = f"fabricmap rollback {order.pin.version.seq} --target {name}"
        lost.append(f"its pin has not come along: run `{command}`")
    if order.suspended:
        lost.append(f"it is no longer suspended: run `fabricmap unpublish --target {name}`")
    elif state.owned:
        lost.append(
            "labels and objects that only its old settings wrote would stay for ever: run "
            f"`fabricmap unpublish --target {former}` with the old configuration"
        )
    return "; ".join(lost)


def _is_alike(runtime: Runtime, target: Target, state: TargetState) -> bool:
    config = runtime.config
    writes = (state.engine, state.destination) == (target.engine, destination_of(config, target))
    return writes and state.origin == origin_of(config, target.source)


def _unconfigured_targets(runtime: Runtime) -> list[str]:
    keys = [key.split("/") for key in runtime.store.list("v1/targets/")]
    requested = {key[2] for key in keys if key[3:] == ["spec.json"]}
    published = {key[2] for key in keys if key[3:] == ["state.json"]}
    return sorted(published - requested - runtime.config.targets.keys())


def _unreadable(kind: str, former: str, name: str, loss: str) -> Finding:
    return Finding(
        "renamed",
        f"{kind} {former} is not in this configuration, and cannot be read from here. If {name} "
        f"is its new name, {loss}: copy v1/{kind}s/{former}/ over v1/{kind}s/{name}/ in the store",
    )
