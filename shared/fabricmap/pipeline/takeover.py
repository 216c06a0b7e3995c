"""The records that a publisher starts from: its own, whatever its name and whoever shares it."""

from typing import NamedTuple

from fabricmap.config import Target
from fabricmap.config.request import target_name
from fabricmap.graph import Finding
from fabricmap.pipeline import overrides, renames
from fabricmap.pipeline.lease import Lease, leased
from fabricmap.pipeline.provenance import own_record, signature
from fabricmap.pipeline.records import Override, TargetState, target_key
from fabricmap.pipeline.runtime import Runtime


class Start(NamedTuple):
    state: TargetState
    order: Override
    findings: tuple[Finding, ...] = ()  # about what has not come along
    former: str = ""  # the name whose records these were


def starting_point(runtime: Runtime, name: str, target: Target, stored: TargetState) -> Start:
    """Writes nothing."""
    config, order = runtime.config, runtime.records.override(name)
    if not target.destination or name == target_name(target):  # named by its destination
        return Start(stored, order)
    state = own_record(stored, config, target)
    if state is not stored and not order.destination and (order.pin or order.suspended):
        order = order.model_copy(update=_signature_of(stored))
    own_order = own_record(order, config, target)
    if former := renames.former_target(runtime, name, state):
        theirs = runtime.records.state(former)
        kept = {"covered": state.covered, "aside": state.aside, "failure": None, "renamed": ""}
        if state.renamed or not (own_order.pin or own_order.suspended):
            given = own_record(runtime.records.override(former), config, target)
            own_order = own_order.model_copy(
                update={"pin": given.pin, "suspended": given.suspended}
            )
        return Start(theirs.model_copy(update=kept), own_order, former=former)
    findings = [] if state.engine else renames.left_behind(runtime, name)
    if (
        not state.engine
        and state is not stored
        and (lost := renames.losses(name, name, stored, order))
    ):
        message = (
            f"target {name} last wrote another source to {stored.destination}, so its records are "
            f"kept apart as another configuration's. If this was an edit, {lost}"
        )
        findings.append(Finding("renamed", message))
    return Start(state, own_order, tuple(findings))


def take_over(runtime: Runtime, name: str, target: Target, lease: Lease[TargetState]) -> Start:
    """Stores the starting point: the order first, so that a crash cannot lose a pin."""
    records, config, stored = runtime.records, runtime.config, lease.record
    start = starting_point(runtime, name, target, stored)
    key, order = target_key(name, "order"), start.order
    if start.state is not stored and order.aside and not records.override(name).destination:
        signed = _signature_of(stored)  # it was given before this target came
        records.update(
            key,
            Override,
            lambda o: o if o and o.destination else (o or Override()).model_copy(update=signed),
        )
    # Signed again after each edit, or two edits in turn would look like another configuration.
    outdated = order.destination and _signature_of(order) != signature(config, target)
    if start.former or (outdated and (order.pin or order.suspended)):
        overrides.address(records, config, name, published_here=True)
    if start.former:
        carried = {"pin": order.pin, "suspended": order.suspended}
        records.update(key, Override, lambda old: (old or Override()).model_copy(update=carried))
        renames.hand_on(runtime, start.former, name)
    if start.state is not stored:
        lease.update(**dict(start.state) | {"lease": stored.lease})
    return start


def prepare_order(runtime: Runtime, name: str, *, published_here: bool) -> None:
    """A new order comes after those that the target had, under this name or a former one."""
    target = runtime.config.targets.get(name)
    if target and renames.former_target(runtime, name, runtime.records.state(name)):
        with leased(runtime, target_key(name, "state"), TargetState) as lease:
            take_over(runtime, name, target, lease)
    overrides.address(runtime.records, runtime.config, name, published_here=published_here)


def _signature_of(record: Override | TargetState) -> dict[str, str]:
    return {"destination": record.destination, "origin": record.origin}
