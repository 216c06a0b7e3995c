"""Runs the discover or publish step for one message, and tells the waiter how it went."""

import logging

from fabricmap.backends.queue import Message
from fabricmap.backends.queue.oci import Receipt
from fabricmap.errors import BadInput, Transient
from functions.oci.deployment import pipeline
from functions.oci.invocation import fdk_handler

log = logging.getLogger("fabricmap.worker")

_RESERVE_SECONDS = 20  # to load the configuration, record a result and release the lease


@fdk_handler
def handler(body: bytes, seconds: float) -> Receipt:
    try:
        message = Message.decode(body)
    except BadInput:
        log.warning("dropped a malformed message")
        return Receipt()
    loaded = pipeline()
    try:
        loaded.handle(message, seconds - _RESERVE_SECONDS)
    except Transient:
        return Receipt(retryAfter=loaded.retry_delay)
    return Receipt()
