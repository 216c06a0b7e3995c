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
    lease_id: str = ""
    seq: int = 0  # of the head that it read last
    pinned: bool = False
    writes_without_lease: int = 0
    removals: int = 0


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.now = float(START)
        self.calm_from = float("inf")
        self.trouble = self.random.choice((0.002, 0.01, 0.03))
        # One kind of call is far worse than the rest, so that narrow windows get hit too.
        self.weak_spot = self.random.choice(("get", "list", "write", "send", "scheduler", ""))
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
        factor = 0.06 / self.trouble if kind == self.weak_spot else 0.5
        self._travel(factor)
        result = effect()
        self._travel(factor)
        return result

    def _travel(self, factor):
        worker = self.worker
        if not worker.chaotic:
            return
        worker.crashed |= self.chance(factor)
        if worker.crashed:
            raise Crash
        wake = self.now + self.random.uniform(0.001, 0.05)
        if self.chance(factor):
            pause = self.random.choice((20, 100, 700))
            wake = min(self.now + self.random.uniform(0, pause), self.calm_from)
        task = getcurrent()
        self.at(wake, task.switch)
        task.parent.switch()
        if self.chance(factor):
            raise Transient("the connection was reset")
