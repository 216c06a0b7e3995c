"""A store and a queue that keep their contracts, and no more."""

import hashlib
import json
from collections import Counter

from fabricmap.backends.store import Stored
from fabricmap.errors import Transient
from tests.simulation.world import Broken, Crash

HEAD = "v1/sources/cloud/head.json"
STATE = "v1/targets/labels/state.json"
ORDER = "v1/targets/labels/order.json"


class SimulatedStore:
    def __init__(self, world):
        self.world, self.objects, self.head_seq = world, {}, 0

    def document(self, key):
        return json.loads(self.objects.get(key, "{}"))

    def get(self, key):
        def read():
            if key == HEAD:
                self.world.worker.seq = self.head_seq
            elif key == ORDER:
                self.world.worker.pinned = "pin" in self.document(ORDER)
            return Stored(self.objects[key], self._version(key)) if key in self.objects else None

        return self.world.call(read, "get")

    def list(self, prefix):
        return self.world.call(
            lambda: sorted(k for k in self.objects if k.startswith(prefix)), "list"
        )

    def delete(self, key):
        self.world.call(lambda: self.objects.pop(key, None), "write")
        self._check_head()

    def create(self, key, data):
        return self.replace(key, data, None)

    def replace(self, key, data, version):
        def write():
            if self._version(key) != version:
                return None
            self.objects[key] = data
            if key == STATE and (lease := self.document(STATE).get("lease")):
                self.world.worker.lease_id = lease["id"]
            self._check_head()
            # An SDK's retry that lost to its own first try.
            return None if self.world.chance(2) else self._version(key)

        return self.world.call(write, "write")

    def _version(self, key):
        return hashlib.md5(self.objects[key]).hexdigest() if key in self.objects else None

    def _check_head(self):
        history = self.document(HEAD).get("history", [])
        seq = history[-1]["seq"] if history else 0
        if seq < self.head_seq:
            raise Broken(f"never goes back: the head moved from {self.head_seq} to {seq}")
        self.head_seq = seq
        if seq and not any(history[-1]["digest"] in key for key in self.objects):
            raise Broken("never makes it worse: the head's graph is not in the store")


class SimulatedQueue:
    """At least once: messages come late, twice, and again after a crash or a refusal."""

    def __init__(self, world, handle, lease, retry_delay):
        self.world, self.handle, self.lease, self.retry_delay = world, handle, lease, retry_delay
        self._handled, self._dropped = Counter(), Counter()  # the latest time asked for, by step

    @property
    def dropped_the_last_word(self):
        """An outage outlasted a message's retries, and no later message made up for it."""
        return any(self._dropped[step] > self._handled[step] for step in self._dropped)

    def send(self, message, delay):
        def accept():
            world = self.world
            for _ in range(2 if world.chance(5) else 1):
                ready = world.now + delay
                if world.chance(5):
                    ready = max(ready, min(ready + world.random.uniform(0, 200), world.calm_from))
                self._deliver(message, ready, give_up=ready + 2 * self.lease + 60)

        self.world.call(accept, "send")

    def _deliver(self, message, moment, give_up):
        def attempt():
            step, asked = message.step, message.due or self.world.now
            try:
                self.handle(message)
                self._handled[step] = max(self._handled[step], asked)
            except (Crash, Transient):
                if self.world.now > give_up:
                    self._dropped[step] = max(self._dropped[step], asked)
                else:
                    self._deliver(message, self.world.now + self.retry_delay, give_up)

        self.world.spawn(moment, attempt)
