"""What every step works with."""

import math
import time
from dataclasses import dataclass, field
from functools import cached_property

from fabricmap.backends.clock import Clock, Deadline
from fabricmap.backends.queue import Message, Queue
from fabricmap.backends.store import Store
from fabricmap.config import Config
from fabricmap.config.specs import MERGE, NOTIFY
from fabricmap.inputs.params import Params
from fabricmap.pipeline.records import RecordStore

_TIME_TO_RELEASE = 10


@dataclass
class Runtime:
    config: Config
    store: Store
    queue: Queue
    clock: Clock = time.time
    site: str | None = None  # this process runs what has this `runOn`
    deployed: bool = False  # as cloud functions
    has_queue: bool = True  # the command has none, so nothing comes back to it later
    inline: dict[str, Params] = field(default_factory=dict, repr=False)  # credentials, by source
    tidied: dict[str, float] = field(default_factory=dict)  # when each sweep last ran here
    unswept: dict[str, list[str]] = field(default_factory=dict)  # what each has yet to examine
    abandoned: set[str] = field(default_factory=set)  # our leases whose release was not written

    @cached_property
    def records(self) -> RecordStore:
        return RecordStore(self.store)

    @property
    def retry_delay(self) -> float:
        """How long a message that met a busy lease or a transient failure should stay away."""
        return self.config.request_aggregation_delay

    def slot_after(self, moment: float) -> float:
        """The end of the slot. Unlike a trailing timer, a trickle cannot push it back."""
        slot = self.config.request_aggregation_delay
        return round((math.floor(moment / slot) + 1) * slot, 3)

    def deadline(self, seconds: float | None) -> Deadline:
        """Made before the lease is taken, so that it always ends first."""
        available = math.inf if seconds is None else max(seconds - _TIME_TO_RELEASE, seconds / 2)
        return Deadline(min(self.config.deadline, available), self.clock)

    def enqueue_publish(
        self, target: str, engine: str, hops: int = 0, *, routine: bool = False
    ) -> None:
        self.queue.send(
            Message(step="publish", name=target, kind=engine, hops=hops, routine=routine), 0
        )

    def enqueue_notice(self, name: str) -> None:
        """For a target or a source."""
        if self.config.notify:
            self.queue.send(Message(step="publish", name=name, kind=NOTIFY), 0)

    def enqueue_merges(self, source: str, hops: int = 0) -> None:
        """Those here that have this source as an input."""
        for name in self.config.merges_of(source, self.site):
            self.queue.send(Message(step="discover", name=name, kind=MERGE, hops=hops), 0)
