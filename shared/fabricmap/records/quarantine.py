"""Defines what a target's state remembers of its quarantine. docs/store.md lists the fields."""

from typing import Literal, NamedTuple


class Stay(NamedTuple):
    """One node's time in quarantine.

    Attributes:
        kind: The kind of the fault for which the node was taken.
        message: That fault's message at the time.
        healthy_since: The observation since which the node has had no fault, or 0 if it has one.
        awaits_acceptance: Whether the node came back so often that only `cables --accept` ends it.
        devices: The fault's hosts and switches. Accepting one of them ends the stay.
    """

    kind: str
    message: str
    taken_at: float
    healthy_since: float = 0
    awaits_acceptance: bool = False
    devices: tuple[str, ...] = ()


class Suspicion(NamedTuple):
    """A fault that looks like a reboot, and counts only if a later scan shows it unchanged."""

    message: str
    observed_at: float


class QuarantineEvent(NamedTuple):
    """Some nodes were taken or returned, for one reason. `history` prints these."""

    at: float
    action: Literal["taken", "returned"]
    nodes: tuple[str, ...]
    reason: str
