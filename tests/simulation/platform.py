"""A store and a queue that keep their contracts, and no more."""

import hashlib
import json
from collections import Counter

from fabricmap.backends.store import Stored
from fabricmap.errors import Permanent, Transient
from tests.simulation.world import Broken, Crash


class SimulatedStore:
    def __init__(self, world):
        self.world, self.objects = world, {}
        self.head_seqs = Counter()  # by key
        self.on_write = lambda key: None

    def document(self, key):
        return json.loads(self.objects.get(key, "{}"))

    def get(self, key):
        def read():
            if key.endswith("/head.json"):
                self.world.worker.seq = self.head_seqs[key]
            elif key.endswith("/order.json"):
                self.world.worker.pinned = "pin" in self.document(key)
            return Stored(self.objects[key], self._version(key)) if key in self.objects else None

        return self.world.call(read, "get")

    def list(self, prefix):
        return self.world.call(
            lambda: sorted(k for k in self.objects if k.startswith(prefix)), "list"
        )

    def folders(self, prefix):
        return sorted({key.removeprefix(prefix).partition("/")[0] for key in self.list(prefix)})

    def delete(self, key):
        self.world.call(lambda: self.objects.pop(key, None), "write")
        self._check_head(key)

    def create(self, key, data):
        return self.replace(key, data, None)

    def replace(self, key, data, version):
        def write():
            if self._version(key) != version:
                return None
            self.objects[key] = data
            if key.endswith("/state.json") and (lease := self.document(key).get("lease")):
                self.world.worker.lease = key, lease["id"]
            self._check_head(key)
            self.on_write(key)
            # An SDK's retry that lost to its own first try.
            return None if self.world.chance(2) else self._version(key)

        return self.world.call(write, "write")

    def _version(self, key):
        return hashlib.md5(self.objects[key]).hexdigest() if key in self.objects else None

    def _check_head(self, changed):
        if not changed.startswith("v1/sources/"):
            return
        folder = f"v1/sources/{changed.split('/')[2]}/"
        head = f"{folder}head.json"
        history = self.document(head).get("history", [])
        seq, before = history[-1]["seq"] if history else 0, self.head_seqs[head]
        if seq < before:
            raise Broken(f"never goes back: the head moved from {before} to {seq}")
        self.head_seqs[head] = seq
        graphs = (key for key in self.objects if key.startswith(folder))
        if seq and not any(history[-1]["digest"] in key for key in graphs):
            raise Broken("never makes it worse: the head's graph is not in the store")


class SiteView:
    """The store with the rights that the Terraform modules give to a site."""

    def __init__(self, store, own, readable):
        self._store, self._own, self.list = store, own, store.list
        self.folders = store.folders
        self._readable = (*own, *readable, "v1/requests/")

    def get(self, key):
        return self._store.get(_permitted(key, self._readable))

    def create(self, key, data):
        return self._store.create(_permitted(key, self._own), data)

    def replace(self, key, data, version):
        return self._store.replace(_permitted(key, self._own), data, version)

    def delete(self, key):
        self._store.delete(_permitted(key, (*self._own, "v1/requests/pending/")))


def _permitted(key, prefixes):
    if not key.startswith(prefixes):
        raise Permanent(f"access to {key} is denied")
    return key


class SimulatedQueue:
    """At least once: messages come late, twice, and again after a crash or a refusal."""

    def __init__(self, world, handle, lease, retry_delay):
        self.world, self.handle, self.lease, self.retry_delay = world, handle, lease, retry_delay
        self._handled, self._dropped = Counter(), Counter()  # the latest time asked for, by subject

    @property
    def dropped_the_last_word(self):
        """An outage outlasted a message's retries, and no later message made up for it."""
        return any(self._dropped[step] > self._handled[step] for step in self._dropped)

    @property
    def has_dropped(self):
        return bool(+self._dropped)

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
            step, asked = (
                (message.function, message.name),
                getattr(message, "due", 0) or self.world.now,
            )
            try:
                self.handle(message)
                self._handled[step] = max(self._handled[step], asked)
            except (Crash, Transient):
                if self.world.now > give_up:
                    self._dropped[step] = max(self._dropped[step], asked)
                else:
                    self._deliver(message, self.world.now + self.retry_delay, give_up)

        self.world.spawn(moment, attempt)
