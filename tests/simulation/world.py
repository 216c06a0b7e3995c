"""Simulated time, in which every call to the outside can be slow, fail, or be a worker's last."""

import heapq
import itertools
import random
from dataclasses import dataclass

from greenlet import getcurrent, greenlet

from fabricmap.errors import Transient

START = 1_800_000_000


class Crash(BaseException):
    """As `kill -9`: the worker's every later call fails too, so it cleans nothing up."""


class Broken(BaseException):
    """A promise does not hold. Not an Exception, which the steps would record and swallow."""


@dataclass
class Worker:
    """What the checks know of one invocation."""

    chaotic: bool = True
    crashed: bool = False
    lease: tuple = ("", "")  # the key of the state that it took, and its id there
    seq: int = 0  # of the head that it read last
    pinned: bool = False
    writes_without_lease: int = 0
    removals: int = 0


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.now = float(START)
        self.calm_from = float("inf")
        self.trouble = self.random.choice((0.001, 0.004, 0.02))
        # One fault of one kind of call is far likelier, so that narrow windows get hit too.
        self.weak_spot = self.random.choice(("get", "list", "write", "send", "scheduler", ""))
        self.worst_fault = self.random.choice(("crash", "pause", "error"))
        self._agenda, self._order = [], itertools.count()

    @property
    def worker(self):
        return getattr(getcurrent(), "worker", None) or Worker(chaotic=False)

    def at(self, moment, action):
        heapq.heappush(self._agenda, (moment, next(self._order), action))

    def spawn(self, moment, work):
        def start():
            task = greenlet(work)
            task.worker = Worker()
            task.switch()

        self.at(moment, start)

    def until_it_succeeds(self, moment, call):
        """As an event bus, or a client, tries again."""

        def attempt():
            try:
                call()
            except (Crash, Transient):
                self.until_it_succeeds(self.now + 1, call)

        self.spawn(moment, attempt)

    def run(self, until=float("inf")):
        while self._agenda and self._agenda[0][0] <= until:
            moment, _, action = heapq.heappop(self._agenda)
            self.now = max(self.now, moment)
            action()

    def chance(self, factor=1):
        troubled = self.worker.chaotic and self.now < self.calm_from
        return troubled and self.random.random() < self.trouble * factor

    def call(self, effect, kind):
        """One round trip. It can go wrong before the effect, or after it, losing the reply."""
        self._travel(kind)
        result = effect()
        self._travel(kind)
        return result

    def aim_at(self, kind, fault):
        self.weak_spot, self.worst_fault = kind, fault

    def _strikes(self, fault, kind):
        aimed = (kind, fault) == (self.weak_spot, self.worst_fault)
        return self.chance(0.15 / self.trouble if aimed else 0.5)

    def _travel(self, kind):
        worker = self.worker
        if not worker.chaotic:
            return
        worker.crashed |= self._strikes("crash", kind)
        if worker.crashed:
            raise Crash
        wake = self.now + self.random.uniform(0.001, 0.05)
        if self._strikes("pause", kind):
            pause = self.random.choice((20, 100, 700))
            wake = min(self.now + self.random.uniform(0, pause), self.calm_from)
        task = getcurrent()
        self.at(wake, task.switch)
        task.parent.switch()
        if self._strikes("error", kind):
            raise Transient("the connection was reset")
