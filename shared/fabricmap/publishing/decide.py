"""Decides what a publication does. The decision is pure, and `plan` and `apply` both use it."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from fabricmap.backends.clock import timestamp
from fabricmap.config import Target
from fabricmap.errors import FabricmapError, Transient
from fabricmap.graph import Finding
from fabricmap.records.overrides import Force
from fabricmap.records.schema import FOR_EVER, Head, Override, TargetState, Version

SUSPENDED = "fabricmap's writes to it are suspended until `fabricmap unpublish --release`"


class Settings(NamedTuple):
    """A target's settings. A request's settings apply only to discoveries within a time range."""

    target: Target
    valid_from: float = 0  # a graph from before this time may be long out of date
    valid_until: float = math.inf  # a later request has replaced these settings
    refusal: FabricmapError | None = None  # why the configuration does not allow them


@dataclass(frozen=True)
class TargetView:
    """All that a decision depends on, with renames and other configurations already resolved."""

    name: str
    settings: Settings
    state: TargetState
    override: Override = field(default_factory=Override)
    head: Head = field(default_factory=Head)  # empty if the target may follow no stored graph
    has_only_foreign_graphs: bool = False
    warnings: tuple[Finding, ...] = ()  # about what a rename or an edit has just left behind
    former_name: str = ""  # set while the target's records are still stored under this name

    @property
    def target(self) -> Target:
        return self.settings.target

    @property
    def version(self) -> Version | None:
        """Return the graph that the target should have: its pin, or else its source's latest."""
        if self.override.pin:
            return self.override.pin.version
        return self.head.current if self.head.observed_at >= self.settings.valid_from else None


@dataclass(frozen=True)
class Skip:
    """Nothing is to be done, and nothing is wrong."""

    reason: str


@dataclass(frozen=True)
class Refuse:
    """Nothing may be done, and the target is failing."""

    error: FabricmapError


@dataclass(frozen=True)
class Withdraw:
    """What fabricmap wrote is to be taken away."""

    force: bool


@dataclass(frozen=True)
class Publish:
    """The scheduler is to be brought in line with this graph."""

    version: Version
    force: bool


Decision = Skip | Refuse | Withdraw | Publish


class ForeignGraph(Transient):
    """The source has no graph that is meant for this target."""

    def __init__(self, source: str, target: str) -> None:
        super().__init__(
            f"the latest graph of source {source} was discovered with other settings, and may be "
            f"of another cluster, so {target} keeps its topology. After an edit, the next "
            "discovery fixes that. Otherwise give each configuration a `store` of its own, or "
            f"list {target} in the configuration that discovers {source}"
        )


def decide(view: TargetView, now: float) -> Decision:
    override, state, version = view.override, view.state, view.version
    force = Force.pending(override, state, now)
    if force and force.awaits > view.settings.valid_until:
        force = None  # it came with a later request, and is kept for that one's settings

    if view.settings.refusal:
        return Refuse(view.settings.refusal)
    if override.suspended:
        # Withdraw only once, because whatever appears at the destination later is somebody else's.
        is_done = state.withdrawn == override.suspended or not view.target.destination
        return Skip(SUSPENDED) if is_done else Withdraw(force is not None)
    if view.has_only_foreign_graphs and not override.pin:
        return Refuse(ForeignGraph(view.target.source, view.name))
    if override.paused_until > now and not _has_rollback_to_make(view):
        return Skip(f"fabricmap's writes to it are paused until {pause_ends(override)}")
    if version is None:
        return Skip("its source has no graph yet")
    # A force always applies to a pinned graph, since each rollback stores its own force.
    return Publish(version, force is not None and (bool(override.pin) or force.is_for(version)))


def _has_rollback_to_make(view: TargetView) -> bool:
    """Return whether the operator rolled back during the pause, and that is not yet published."""
    pin = view.override.pin
    return pin is not None and pin.during_pause and view.state.digest != pin.version.digest


def pause_ends(override: Override) -> str:
    at = f"{timestamp(override.paused_until)}, or " if override.paused_until < FOR_EVER else ""
    return f"{at}`fabricmap pause --release`"
