"""One worker at a time on a head or a state, by conditional writes alone."""

import logging
import secrets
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


class Busy(Transient):
    """Another worker holds the lease."""


class Lease(Generic[L]):
    def __init__(self, runtime: Runtime, key: str, model: type[L], read: Stored | None) -> None:
        self._store, self._key, self._model = runtime.store, key, model
        stored = read or self._store.get(key)
        self.record = decode(key, stored.data, model) if stored else model()
        self._version = stored.version if stored else None
        now, store = runtime.clock(), runtime.store
        local = store if isinstance(store, KnowsProcesses) else None
        other = self.record.lease
        if other and other.id in runtime.abandoned:
            other = None
        if other and other.until > now and not (local and local.has_died(other.process)):
            raise Busy(f"another worker holds {key}, for at most {other.until - now:.0f} s more")
        self.holder = Holder(
            id=secrets.token_hex(8),
            until=now + runtime.config.lease,
            process=local.this_process() if local else "",
        )
        self.released = False

    def update(self, **changes: Any) -> None:
        """Store these fields, or raise Busy if the lease has passed to another worker."""
        record = self.record.model_copy(update=changes)
        data = encode(self._key, record)
        if self._version is None:
            version = self._store.create(self._key, data)
        else:
            version = self._store.replace(self._key, data, self._version)
        if version is None:
            # A retry can lose to its own first try, and a write can land with its reply lost.
            stored = self._store.get(self._key)
            found = stored and decode(self._key, stored.data, self._model)
            if stored and stored.data == data:
                version = stored.version
            elif (
                stored and found and found.lease == self.holder and stored.version != self._version
            ):
                self.record, self._version = found, stored.version
                return self.update(**changes)
            else:
                raise Busy(f"another worker took {self._key}")
        self.record, self._version = record, version
        return None

    def release(self, **changes: Any) -> None:
        self.update(lease=None, **changes)
        self.released = True

    def release_with(self, record: L) -> None:
        """Release the lease, and store the fields in which `record` differs from the leased one."""
        self.release(**{name: new for name, new in record if new is not getattr(self.record, name)})


@contextmanager
def leased(
    runtime: Runtime, key: str, model: type[L], read: Stored | None = None
) -> Iterator[Lease[L]]:
    """Hold a record's lease. Pass the record as `read` if it has just been read."""
    lease = Lease(runtime, key, model, read)
    try:
        lease.update(lease=lease.holder)
        yield lease
    except Busy:
        lease.released = True
        raise
    finally:
        if not lease.released:
            try:
                lease.release()
            except FabricmapError as error:
                runtime.abandoned.add(lease.holder.id)
                log.warning("the lease on %s is left for the next try: %s", key, error)
