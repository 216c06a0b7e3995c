"""A delayed queue made of function calls, since nothing in OCI delivers after a delay.

`send` starts a waiter: a detached run of a small function, which sleeps until the message is due,
then calls its worker and repeats that until the worker is done.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from uuid import uuid4

from pydantic import Field, TypeAdapter, ValidationError

from fabricmap.backends.clock import Clock
from fabricmap.backends.oci.functions import SYNC_SECONDS, Function
from fabricmap.backends.oci.identity import Identity
from fabricmap.backends.queue import Discover, Message, Recheck
from fabricmap.backends.store import Store
from fabricmap.errors import FabricmapError, Permanent
from fabricmap.inputs.params import Params

# The workers' URLs are listed in the bucket. Each worker's environment names the waiter, so naming
# the workers in the waiter's would be a cycle, which Terraform refuses.
DIRECTORY = "config/functions.json"
MAX_DELAY = 900
RETRY_SECONDS = 900  # outlasts two leases
FAILURE_PAUSE = 20
WAITER_SECONDS = MAX_DELAY + RETRY_SECONDS + SYNC_SECONDS

log = logging.getLogger(__name__)


class Delivery(Params):
    function: str = Field(
        pattern=r"^[A-Za-z0-9_.-]{1,100}$", description="Its name in the directory."
    )
    body: str = Field(description="What to call it with.")
    not_before: float = Field(0, allow_inf_nan=False, description="Seconds since the epoch.")
    slot: str | None = Field(
        None,
        pattern=r"^[A-Za-z0-9_-]{1,63}/[0-9.]{1,32}$",
        description="Deliveries with the same slot are interchangeable, so only one is made.",
    )


class Receipt(Params):
    """A worker's answer."""

    retry_after: float | None = Field(
        None,
        ge=0,
        description="Seconds to wait before a retry. It is absent when the work is done.",
    )
    is_redone: bool | None = Field(
        None, description="Whether the next scheduled refresh does this work again."
    )


class WaiterQueue:
    def __init__(self, waiter: Function, clock: Clock = time.time) -> None:
        self._waiter = waiter
        self._clock = clock

    def send(self, message: Message, delay: float) -> None:
        delivery = Delivery(
            function=message.function,
            body=message.encode(),
            notBefore=self._clock() + delay,
            slot=_slot(message),
        )
        self._waiter.start(delivery.model_dump_json().encode())


def _slot(message: Message) -> str | None:
    """Return a key that interchangeable messages share, or None if this one must be delivered."""
    if isinstance(message, Discover) and message.due and not message.routine:
        return f"{message.name}/{message.due:.3f}{'.1' if message.only_news else ''}"
    # This suffix tells a target from a source of the same name.
    return f"{message.name}/{message.due:.3f}.0" if isinstance(message, Recheck) else None


class Waiter:
    def __init__(
        self,
        store: Store,
        identity: Identity,
        clock: Clock = time.time,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._store = store
        self._identity = identity
        self._clock = clock
        self._sleep = sleep

    def serve(self, delivery: Delivery) -> None:
        """Wait until a delivery is due, and make it, within WAITER_SECONDS.

        Raise Permanent if the retries run out.
        """
        if self._wait(delivery):
            self._deliver(delivery)

    def _wait(self, delivery: Delivery) -> bool:
        """Sleep until the delivery is due. Return False if another waiter has claimed its slot.

        A claim is deleted before its delivery begins, so a waiter that finds one knows that the
        delivery is still to come. If the store fails, the only cost is a repeated delivery.
        """
        due = min(delivery.not_before, self._clock() + MAX_DELAY)
        claim = f"queue/{delivery.slot}" if delivery.slot and due > self._clock() else None
        if claim and not self._claim(claim):
            return False
        self._sleep(max(0, due - self._clock()))
        if claim:
            with suppress(FabricmapError):
                self._store.delete(claim)
        return True

    def _claim(self, key: str) -> bool:
        mine = uuid4().bytes
        try:
            if self._store.create(key, mine):
                return True
            held = self._store.get(key)  # a retried write can lose to its own first try
        except FabricmapError:
            return True
        return held is None or held.data == mine

    def _deliver(self, delivery: Delivery) -> None:
        last_try = self._clock() + RETRY_SECONDS
        while True:
            try:
                receipt, cause = self._call(delivery), "it asked to be called again"
            # Retry a denial too, because a new policy takes a while to apply.
            except FabricmapError as error:
                receipt, cause = Receipt(retryAfter=FAILURE_PAUSE), str(error)
                log.warning("calling %s failed: %s", delivery.function, cause)
            if (pause := receipt.retry_after) is None:
                return None
            if self._clock() >= last_try:
                if receipt.is_redone:
                    return log.warning("left to the next tick: %s", delivery.body)
                raise Permanent(f"gave up on {delivery.function} with {delivery.body}: {cause}")
            self._sleep(max(0, min(pause, last_try - self._clock())))

    def _call(self, delivery: Delivery) -> Receipt:
        stored = self._store.get(DIRECTORY)
        try:
            urls = TypeAdapter(dict[str, str]).validate_json(stored.data if stored else "{}")
            if delivery.function not in urls:
                raise Permanent(f"{DIRECTORY} lists no such function")
            worker = Function(urls[delivery.function], self._identity)
            return Receipt.model_validate_json(worker.run(delivery.body.encode()))
        except ValidationError:
            raise Permanent(
                f"{DIRECTORY}, or the function's answer, is not in fabricmap's format"
            ) from None
