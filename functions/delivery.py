"""What a worker does with one message, on every cloud."""

import logging
from typing import NamedTuple

from fabricmap.backends.queue import Message, decode_message
from fabricmap.dispatch import Dispatcher
from fabricmap.errors import BadInput, Transient

log = logging.getLogger("fabricmap.worker")

_RESERVE_SECONDS = 20  # to record a result, release the lease and answer
_LEAST_SECONDS = 30  # with less, a step is left to the next invocation


class Retry(NamedTuple):
    """The queue must bring `message` back, after `delay` seconds if it can choose."""

    message: Message
    delay: float


def deliver(
    dispatcher: Dispatcher,
    body: str | bytes,
    seconds: float | None = None,
    *,
    give_up: bool = False,
) -> Retry | None:
    """Runs the message's step, in the `seconds` that the invocation has left.

    `give_up` is for a queue that has no dead letters of its own: the message is only logged.
    """
    try:
        message = decode_message(body)
    except BadInput:
        log.warning("dropped a malformed message")
        return None
    if give_up:
        log.error("dead letter: gave up on %s %s", message.step, message.name)
        return None
    try:
        if seconds is not None and (seconds := seconds - _RESERVE_SECONDS) < _LEAST_SECONDS:
            raise Transient("too little of this invocation is left")
        dispatcher.handle(message, seconds)
    except Transient as error:
        log.info("%s %s will be tried again: %s", message.step, message.name, error)
    except Exception:  # it must not take the rest of a batch along
        log.exception("%s %s failed", message.step, message.name)
    else:
        return None
    return Retry(message, dispatcher.retry_delay)
