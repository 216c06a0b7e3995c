"""Lets one worker at a time change a head or a state, by conditional writes alone.

A lease is short, so that a worker that dies is soon replaced. Its holder renews it while it works.
"""

import logging
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from fabricmap.backends.store import KnowsProcesses, Stored
from fabricmap.errors import FabricmapError, Transient
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Holder, Leased
from fabricmap.records.store import decode, encode

log = logging.getLogger(__name__)
L = TypeVar("L", bound=Leased)

LEASE_SECONDS = 30
RENEWAL_SECONDS = 10
# A write to a scheduler begins only if this much of the lease is left, to allow for clock skew.
_SECONDS_FOR_A_WRITE = 15


class Busy(Transient):
    """Another worker holds the lease."""

    def __init__(self, message: str, seconds_left: float = LEASE_SECONDS) -> None:
        super().__init__(message)
        self.seconds_left = seconds_left  # until the lease ends, if it is not renewed


class Lease(Generic[L]):
    """Holds a stored record and the sole right to change it. A step's threads may share one."""

    def __init__(self, runtime: Runtime, key: str, model: type[L], read: Stored | None) -> None:
        self._store, self._clock, self._key, self._model = runtime.store, runtime.clock, key, model
        stored = read or self._store.get(key)
        self.record = decode(key, stored.data, model) if stored else model()
        self._version = stored.version if stored else None
        now, other = runtime.clock(), self.record.lease
        local = self._store if isinstance(self._store, KnowsProcesses) else None
        is_live = other and other.until > now and other.id not in runtime.abandoned
        if other and is_live and not (local and local.has_died(other.process)):
            raise Busy(f"another worker holds {key}", other.until - now)
        self.id, self._process = secrets.token_hex(8), local.this_process() if local else ""
        # A step that hangs must not keep its lease for ever.
        self._last_renewal = now + runtime.config.lease - LEASE_SECONDS
        self._writing = threading.RLock()
        self.is_over = False

    def renew(self) -> None:
        """Take or extend the lease, or raise Busy if another worker has taken it meanwhile."""
        with self._writing:
            until = min(self._clock(), self._last_renewal) + LEASE_SECONDS
            holder = Holder(id=self.id, until=until, process=self._process)
            if not self.is_over and holder != self.record.lease:
                self.update(lease=holder)

    def check(self) -> None:
        """Raise Busy unless the lease is still ours. One that is running out is renewed first."""
        with self._writing:
            holder = self.record.lease
            if holder is None or holder.until - self._clock() < _SECONDS_FOR_A_WRITE:
                self.renew()
            if self.is_over:
                raise self._lost()

    def update(self, **changes: Any) -> None:
        """Store these fields, or raise Busy if the lease has passed to another worker."""
        with self._writing:
            while True:
                record = self.record.model_copy(update=changes)
                if version := self._write(encode(self._key, record)):
                    self.record, self._version = record, version
                    return

    def release(self, **changes: Any) -> None:
        with self._writing:
            self.update(**changes | {"lease": None})
            self.is_over = True

    def release_with(self, record: L) -> None:
        """Release the lease, and store the fields in which `record` differs from the leased one."""
        self.release(**{name: new for name, new in record if new is not getattr(self.record, name)})

    def _write(self, data: bytes) -> str | None:
        """Write the record conditionally, and return its new version.

        Return None if the write lost a race but the lease is still ours. The record has then been
        read again, and the caller must retry. Raise Busy if the lease has been lost.
        """
        if self._version is None:
            version = self._store.create(self._key, data)
        else:
            version = self._store.replace(self._key, data, self._version)
        if version is not None:
            return version
        # A retry can lose to its own first try, and a write can land with its reply lost.
        stored = self._store.get(self._key)
        if stored and stored.data == data:
            return stored.version
        if stored and stored.version != self._version:
            found = decode(self._key, stored.data, self._model)
            if found.lease and found.lease.id == self.id:
                self.record, self._version = found, stored.version
                return None
        self.is_over = True
        raise self._lost()

    def _lost(self) -> Busy:
        return Busy(f"another worker took {self._key}, so this one has stopped")


@contextmanager
def leased(
    runtime: Runtime, key: str, model: type[L], read: Stored | None = None
) -> Iterator[Lease[L]]:
    """Hold a record's lease. Pass the record as `read` if it has just been read."""
    lease = Lease(runtime, key, model, read)

    def renew_in_background() -> None:
        try:
            lease.renew()
        except FabricmapError as error:  # the step finds out at its next write
            log.warning("the lease on %s was not renewed: %s", key, error)

    try:
        lease.renew()
        with runtime.repeating(RENEWAL_SECONDS, renew_in_background):
            yield lease
    finally:
        if not lease.is_over:
            try:
                lease.release()
            except FabricmapError as error:
                runtime.abandoned.add(lease.id)
                log.warning(
                    "the lease on %s could not be released, and will expire by itself: %s",
                    key,
                    error,
                )
