"""Runs the discover or publish step for one message, and tells the waiter how it went."""

from fabricmap.backends.queue.oci import Receipt
from functions.delivery import deliver
from functions.oci.deployment import dispatcher
from functions.oci.invocation import fdk_handler


@fdk_handler
def handler(body: bytes, seconds: float) -> Receipt:
    retry = deliver(dispatcher(), body, seconds)
    return Receipt(retryAfter=retry.delay, isRedone=retry.is_redone) if retry else Receipt()
