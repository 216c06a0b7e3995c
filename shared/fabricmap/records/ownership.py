"""Finds a target's own records after a rename, or in a store that configurations share.

A target is identified by its destination and by its source's origin (see origins.py). If only one
of the two differs from a stored record, the target was edited. If both differ, the record is
another configuration's. A stored record belongs to its last writer, and keeps the records of other
configurations in `others`.
"""

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from fabricmap.config import Config, Target
from fabricmap.config.names import target_name
from fabricmap.errors import Permanent
from fabricmap.graph import Finding
from fabricmap.records.lease import Lease, leased
from fabricmap.records.origins import (
    MOST_OTHERS,
    head_to_follow,
    origin_of,
    unreadable_former_name,
)
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Head, Override, TargetState
from fabricmap.records.store import RecordStore, override_key, target_key

log = logging.getLogger(__name__)

Signed = TypeVar("Signed", Override, TargetState)
_LOCAL_FILE = "file localhost:"
_PUBLICATIONS_COPIED = 10  # for `rollback`; older ones stay under the former name


class TargetRecords(NamedTuple):
    """The records from which a publication starts."""

    state: TargetState
    override: Override
    warnings: tuple[Finding, ...] = ()  # about what a rename or an edit left behind
    former_name: str = ""  # set if the records are still stored under this name


def destination_of(config: Config, target: Target) -> str:
    """Return a target's destination.

    For the default cluster, add the kubeconfig that `env` names, since that file picks the cluster.
    """
    destination, kubeconfig = target.destination or "", config.env.get("KUBECONFIG")
    by_default = kubeconfig and "cluster default" in destination
    return f"{destination} in {kubeconfig}" if by_default else destination


def is_same_destination(stored: str, present: str) -> bool:
    """Return whether a stored destination is the same as the present one.

    An older record names no destination, and matches any. A local file matches a file of the same
    name if its former folder is gone, since the folder has probably been moved.
    """
    if not stored or stored == present:
        return True
    if not (stored.startswith(_LOCAL_FILE) and present.startswith(_LOCAL_FILE)):
        return False
    before, after = (Path(name.removeprefix(_LOCAL_FILE)) for name in (stored, present))
    return before.name == after.name and not os.path.isdir(before.parent)  # noqa: PTH112


def signature(config: Config, target: Target) -> dict[str, str]:
    """Return the fields that mark a state or an override as this target's."""
    origin = origin_of(config, target.source)
    return {"destination": destination_of(config, target), "origin": origin}


def read_target(config: Config, records: RecordStore, name: str) -> TargetRecords:
    """Read a target's records for a report.

    A reader on another machine may work out another destination than the publisher did, so the
    stored state is used unless one for the reader's destination exists.
    """
    state, override, target = records.state(name), records.override(name), config.targets.get(name)
    if target and state.others:
        if destination_of(config, target) in state.others:
            state = _own_record(state, config, target)
        if override.destination not in ("", state.destination):
            override = override.others.get(state.destination, Override())
    return TargetRecords(state, override)


def resolve_target(
    runtime: Runtime, name: str, target: Target, stored: TargetState
) -> TargetRecords:
    """Find a target's records for its publisher, which knows the destination. Writes nothing."""
    config, override = runtime.config, runtime.records.override(name)
    if not target.destination or name == target_name(target):  # it is named by its destination
        return TargetRecords(stored, override)
    state = _own_record(stored, config, target)
    if state is not stored and not override.destination and override.stands:
        override = override.model_copy(update=_signature_of(stored))
    own_override = _own_record(override, config, target)
    if former := _former_name(runtime, name, state):
        if state.renamed or not own_override.stands:
            given = _own_record(runtime.records.override(former), config, target)
            own_override = own_override.model_copy(update=given.standing)
        kept = {"handled_until": state.handled_until, "others": state.others}
        state = runtime.records.state(former)
        state = state.model_copy(update=kept | {"failure": None, "renamed": ""})
        return TargetRecords(state, own_override, former_name=former)
    warnings = [] if state.engine else _left_behind(runtime, name)
    if not state.engine and state is not stored and (lost := _losses(name, name, stored, override)):
        message = (
            f"target {name} last wrote another source to {stored.destination}, so its records are "
            f"kept apart as another configuration's. If this was an edit, {lost}"
        )
        warnings.append(Finding("renamed", message))
    return TargetRecords(state, own_override, tuple(warnings))


def take_over(
    runtime: Runtime, name: str, target: Target, lease: Lease[TargetState]
) -> TargetRecords:
    """Store the records that `resolve_target` found under the target's present name.

    The override is written before the state, so that a crash between the two loses no pin.
    """
    records, stored, key = runtime.records, lease.record, override_key(name)
    own = resolve_target(runtime, name, target, stored)
    override = own.override

    def leave_with_previous_writer(old: Override | None) -> Override:
        old = old or Override()
        return old if old.destination else old.model_copy(update=_signature_of(stored))

    if own.state is not stored and override.others and not records.override(name).destination:
        records.update(key, Override, leave_with_previous_writer)
    # Sign the override again after each edit. Otherwise an edit of the destination and a later edit
    # of the source would together look like another configuration's target.
    is_edited = override.destination and _signature_of(override) != signature(
        runtime.config, target
    )
    if own.former_name or (is_edited and override.stands):
        _sign_override(runtime, name, target)
    if own.former_name:
        carried = override.standing
        records.update(key, Override, lambda old: (old or Override()).model_copy(update=carried))
        _copy_history(runtime, own.former_name, name)
    if own.state is not stored:
        lease.update(**{field: value for field, value in own.state if field != "lease"})
    return own._replace(former_name="")


def head_of_target(
    runtime: Runtime, name: str, target: Target, stored: Head, state: TargetState
) -> Head | None:
    """Return the head that a target may publish.

    Return None if only other configurations' graphs are stored.
    """
    destination = destination_of(runtime.config, target)
    return head_to_follow(runtime, name, target, stored, state, destination)


def prepare_override(runtime: Runtime, name: str, *, published_here: bool) -> str:
    """Mark the target's override as this configuration's, and return the target's destination.

    Only a target's publisher knows its destination. If that runs elsewhere, the override is left
    unmarked, and the publisher marks it later.
    """
    records, target = runtime.records, runtime.config.targets.get(name)
    if target and not runtime.deployed and _former_name(runtime, name, records.state(name)):
        with leased(runtime, target_key(name, "state"), TargetState) as lease:
            take_over(runtime, name, target, lease)
    if target and published_here:
        _sign_override(runtime, name, target)
        return destination_of(runtime.config, target)
    if target and records.override(name).destination:
        unsigned = {"destination": "", "origin": ""}
        records.update(
            override_key(name),
            Override,
            lambda old: (old or Override()).model_copy(update=unsigned),
        )
    return records.state(name).destination


def is_withdrawn(state: TargetState, override: Override) -> bool:
    """Return whether some configuration's publisher has carried out the stored `unpublish`."""
    withdrawals = (record.withdrawn for record in (state, *state.others.values()))
    return bool(override.suspended) and override.suspended in withdrawals


def last_publication_number(state: TargetState) -> int:
    """Return the highest publication number in use by any configuration.

    Targets of the same name share one list of publications.
    """
    return max(record.publication for record in (state, *state.others.values()))


def _sign_override(runtime: Runtime, name: str, target: Target) -> None:
    def sign(stored: Override | None) -> Override:
        own = _own_record(stored or Override(), runtime.config, target)
        return own.model_copy(update=signature(runtime.config, target))

    runtime.records.update(override_key(name), Override, sign)


def _own_record(record: Signed, config: Config, target: Target) -> Signed:
    """Return this target's record, with the other configurations' records in its `others`.

    If `record` already belongs to this target, that same object is returned.
    """
    destination = destination_of(config, target)
    if is_same_destination(record.destination, destination):
        return record
    if destination not in record.others and record.origin == origin_of(config, target.source):
        return record
    unleased: dict[str, Any] = {"lease": None} if isinstance(record, TargetState) else {}
    others = record.others | {
        record.destination: record.model_copy(update={"others": {}, **unleased})
    }
    own = others.pop(destination, None) or type(record)(**signature(config, target))
    return own.model_copy(update={"others": dict(list(others.items())[-MOST_OTHERS:])})


def _former_name(runtime: Runtime, name: str, state: TargetState) -> str:
    """Return the name that a renamed target had before, or an empty string.

    That is a target which has left the configuration, and had the same source and destination.
    """
    target = runtime.config.targets[name]
    if (state.engine and not state.renamed) or not target.destination:
        return ""
    ours, verified_at = signature(runtime.config, target), {}
    for other in _unconfigured_targets(runtime):
        with suppress(Permanent):  # `_left_behind` reports an unreadable one
            theirs = runtime.records.state(other)
            is_alike = theirs.engine == target.engine and _signature_of(theirs) == ours
            if is_alike and theirs.renamed in ("", name):
                verified_at[other] = theirs.verified_at or 0
    return max(verified_at, key=verified_at.__getitem__, default="")


def _copy_history(runtime: Runtime, former: str, name: str) -> None:
    """Copy a renamed target's latest publications to its new name.

    They are not moved, because a site that still has the previous configuration needs them.
    """
    for published in runtime.records.publications(former)[-_PUBLICATIONS_COPIED:]:
        if stored := runtime.store.get(published.key):
            runtime.store.create(f"v1/targets/{name}/{published.key.split('/', 3)[3]}", stored.data)
    with suppress(Permanent):  # this mark is needed only if the target gets its former name back
        runtime.records.update(
            target_key(former, "state"),
            TargetState,
            lambda old: (old or TargetState()).model_copy(update={"renamed": name}),
        )
    log.warning("target %s has taken over the records of its former name, %s", name, former)


def _left_behind(runtime: Runtime, name: str) -> list[Finding]:
    """Warn of records that may be a new target's under a former name, but were not taken over."""
    config, target, findings = runtime.config, runtime.config.targets[name], []
    for other in _unconfigured_targets(runtime):
        try:
            theirs, override = runtime.records.state(other), runtime.records.override(other)
        except Permanent:
            lost = "its pin, its suspension and its record of what is ours do not apply"
            findings.append(unreadable_former_name("target", other, name, lost))
            continue
        is_anothers = _own_record(theirs, config, target) is not theirs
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


def _unconfigured_targets(runtime: Runtime) -> list[str]:
    keys = [key.split("/") for key in runtime.store.list("v1/targets/")]
    requested = {key[2] for key in keys if key[3:] == ["spec.json"]}
    published = {key[2] for key in keys if key[3:] == ["state.json"]}
    return sorted(published - requested - runtime.config.targets.keys())


def _signature_of(record: Override | TargetState) -> dict[str, str]:
    return {"destination": record.destination, "origin": record.origin}
