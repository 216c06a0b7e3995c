"""The records that a step starts from: its own, even after a rename or on a shared store."""

import logging
from contextlib import suppress
from typing import NamedTuple

from fabricmap.config import Target
from fabricmap.config.names import REQUEST_SOURCE, target_name
from fabricmap.errors import Permanent
from fabricmap.graph import Finding
from fabricmap.pipeline import overrides
from fabricmap.pipeline.lease import Lease, leased
from fabricmap.pipeline.provenance import (
    destination_of,
    is_own_discovery,
    origin_of,
    own_record,
    signature,
)
from fabricmap.pipeline.records import Head, Override, TargetState, override_key, target_key
from fabricmap.pipeline.runtime import Runtime

log = logging.getLogger(__name__)
_PUBLICATIONS_COPIED = 10  # for `rollback`; older ones stay under the former name


class Start(NamedTuple):
    state: TargetState
    override: Override
    findings: tuple[Finding, ...] = ()  # about what has not come along
    former: str = ""  # the name whose records these were


def starting_point(runtime: Runtime, name: str, target: Target, stored: TargetState) -> Start:
    """Writes nothing."""
    config, override = runtime.config, runtime.records.override(name)
    if not target.destination or name == target_name(target):  # named by its destination
        return Start(stored, override)
    state = own_record(stored, config, target)
    if state is not stored and not override.destination and override.stands:
        override = override.model_copy(update=_signature_of(stored))
    own_override = own_record(override, config, target)
    if former := _former_target(runtime, name, state):
        theirs = runtime.records.state(former)
        kept = {"covered": state.covered, "aside": state.aside, "failure": None, "renamed": ""}
        if state.renamed or not own_override.stands:
            given = own_record(runtime.records.override(former), config, target)
            own_override = own_override.model_copy(update=given.standing)
        return Start(theirs.model_copy(update=kept), own_override, former=former)
    findings = [] if state.engine else _left_behind(runtime, name)
    if not state.engine and state is not stored and (lost := _losses(name, name, stored, override)):
        message = (
            f"target {name} last wrote another source to {stored.destination}, so its records are "
            f"kept apart as another configuration's. If this was an edit, {lost}"
        )
        findings.append(Finding("renamed", message))
    return Start(state, own_override, tuple(findings))


def take_over(runtime: Runtime, name: str, target: Target, lease: Lease[TargetState]) -> Start:
    """Stores the starting point: the override first, so that a crash cannot lose a pin."""
    records, config, stored = runtime.records, runtime.config, lease.record
    start = starting_point(runtime, name, target, stored)
    key, override = override_key(name), start.override
    if start.state is not stored and override.aside and not records.override(name).destination:
        signed = _signature_of(stored)  # it was given before this target came
        records.update(
            key,
            Override,
            lambda o: o if o and o.destination else (o or Override()).model_copy(update=signed),
        )
    # Signed again after each edit, or two edits in turn would look like another configuration.
    outdated = override.destination and _signature_of(override) != signature(config, target)
    if start.former or (outdated and override.stands):
        overrides.address(records, config, name, published_here=True)
    if start.former:
        carried = override.standing
        records.update(key, Override, lambda old: (old or Override()).model_copy(update=carried))
        _hand_on(runtime, start.former, name)
    if start.state is not stored:
        lease.update(**dict(start.state) | {"lease": stored.lease})
    return start


def prepare_override(runtime: Runtime, name: str, *, published_here: bool) -> None:
    """A new override comes after those that the target had, under this name or a former one."""
    target = runtime.config.targets.get(name)
    if target and _former_target(runtime, name, runtime.records.state(name)):
        with leased(runtime, target_key(name, "state"), TargetState) as lease:
            take_over(runtime, name, target, lease)
    overrides.address(runtime.records, runtime.config, name, published_here=published_here)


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


def _former_target(runtime: Runtime, name: str, state: TargetState) -> str:
    """One that has left the configuration, and wrote the same source to the same destination."""
    target = runtime.config.targets[name]
    if (state.engine and not state.renamed) or not target.destination:
        return ""
    candidates = {}
    for other in _unconfigured_targets(runtime):
        with suppress(Permanent):  # `_left_behind` tells it
            theirs = runtime.records.state(other)
            if theirs.renamed in ("", name) and _is_alike(runtime, target, theirs):
                candidates[other] = theirs.verified_at or 0
    return max(candidates, key=candidates.__getitem__, default="")


def _hand_on(runtime: Runtime, former: str, name: str) -> None:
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


def _left_behind(runtime: Runtime, name: str) -> list[Finding]:
    """Of a new target: what it may have had under another name, and could not take over."""
    config, target, findings = runtime.config, runtime.config.targets[name], []
    for other in _unconfigured_targets(runtime):
        try:
            theirs, override = runtime.records.state(other), runtime.records.override(other)
        except Permanent:
            lost = "its pin, its suspension and its record of what is ours do not apply"
            findings.append(_unreadable("target", other, name, lost))
            continue
        is_anothers = own_record(theirs, config, target) is not theirs
        if theirs.engine != target.engine or theirs.renamed or is_anothers:
            continue
        if lost := _losses(name, other, theirs, override):
            message = f"target {other} is not in this configuration. If {name} is its new name, "
            findings.append(Finding("renamed", message + lost))
    return findings


def _losses(name: str, former: str, state: TargetState, override: Override) -> str:
    lost = []
    if override.pin:
        command = f"fabricmap rollback {override.pin.version.seq} --target {name}"
        lost.append(f"its pin has not come along: run `{command}`")
    if override.suspended:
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


def _signature_of(record: Override | TargetState) -> dict[str, str]:
    return {"destination": record.destination, "origin": record.origin}
