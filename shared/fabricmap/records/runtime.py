"""Holds what every step needs: the configuration, the store, the clock, and where it runs."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property

from fabricmap.backends.clock import Clock, Deadline, repeating
from fabricmap.backends.store import Store
from fabricmap.config import Config, Source, Target
from fabricmap.config.specs import runs_at
from fabricmap.inputs.params import Params
from fabricmap.records.store import RecordStore

_TIME_TO_RELEASE = 10


@dataclass
class Runtime:
    config: Config
    store: Store
    clock: Clock = time.time
    site: str | None = None  # this process runs the sources and targets that have this `runOn`
    deployed: bool = False  # it is one of a cloud's functions
    is_command: bool = False  # it runs each step once, in turn, and then ends
    # Renews leases while a step runs. A simulation that owns the clock replaces it.
    repeating: Callable[[float, Callable[[], None]], AbstractContextManager[None]] = repeating
    inline: dict[str, Params] = field(default_factory=dict, repr=False)  # credentials, by source
    tidied: dict[str, float] = field(default_factory=dict)  # when each cleanup last ran here
    unswept: dict[str, list[str]] = field(default_factory=dict)  # names that each cleanup has left
    abandoned: set[str] = field(default_factory=set)  # our leases whose release was not written

    @cached_property
    def records(self) -> RecordStore:
        return RecordStore(self.store)

    def runs_here(self, spec: Source | Target) -> bool:
        """Return whether this installation discovers the source, or publishes the target."""
        return runs_at(spec, self.site)

    def runs_in_this_process(self, spec: Source | Target) -> bool:
        """Return whether the step runs with this process's configuration and this machine's files.

        That is never so in a cloud's functions: each runs one kind of step, and may still have the
        configuration of an earlier deployment.
        """
        return self.runs_here(spec) and not self.deployed

    def monitors(self, spec: Source | Target) -> bool:
        """Return whether this installation reports the health of the source or target.

        A site reports only its own, since it may read only its own records.
        """
        return self.site is None or self.runs_here(spec)

    @property
    def sources_here(self) -> dict[str, Source]:
        return {name: spec for name, spec in self.config.sources.items() if self.runs_here(spec)}

    @property
    def targets_here(self) -> dict[str, Target]:
        return {name: spec for name, spec in self.config.targets.items() if self.runs_here(spec)}

    @property
    def retry_delay(self) -> float:
        """Return how long a message waits after it met a busy lease or a transient failure."""
        return self.config.request_aggregation_delay

    def slot_after(self, moment: float) -> float:
        """Return the end of the time slot that contains `moment`.

        Slots are fixed, so that a steady trickle of events cannot postpone a refresh for ever.
        """
        slot = self.config.request_aggregation_delay
        return round((math.floor(moment / slot) + 1) * slot, 3)

    def deadline(self, seconds: float | None) -> Deadline:
        """Start a step's deadline.

        Call this before taking the lease, so that the deadline ends before the lease does.
        """
        available = math.inf if seconds is None else max(seconds - _TIME_TO_RELEASE, seconds / 2)
        return Deadline(min(self.config.deadline, available), self.clock)
