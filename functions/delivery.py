"""Runs one message in a cloud's worker function, and decides whether it must be retried."""

import logging
from typing import NamedTuple

from fabricmap.backends.queue import Ask, Message, decode_message
from fabricmap.dispatch import Dispatcher
from fabricmap.errors import BadInput, Transient

log = logging.getLogger("fabricmap.worker")

_RESERVE_SECONDS = 20  # to record a result, release the lease and answer
_LEAST_SECONDS = 30  # with less, a step is left to the next invocation


class Retry(NamedTuple):
    """The queue must bring `message` back, after `delay` seconds if it can choose."""

    message: Message
    delay: float
    # Whether the next scheduled refresh does this work again. If so, the message is dropped when
    # its tries run out: the status shows the failure, and a dead letter would raise an alarm that
    # outlasts the outage.
    is_redone: bool


def deliver(
    dispatcher: Dispatcher,
    body: str | bytes,
    seconds: float | None = None,
    *,
    is_last_try: bool = False,
    give_up: bool = False,
) -> Retry | None:
    """Run the message's step, in the `seconds` that the invocation has left.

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
        log.info("%s %s has not succeeded yet: %s", message.step, message.name, error)
        is_redone = not isinstance(message, Ask)
    except Exception:  # one message's bug must not fail the rest of its batch
        log.exception("%s %s failed", message.step, message.name)
        is_redone = False
    else:
        return None
    if is_last_try and is_redone:
        log.warning("%s %s is left to the next tick", message.step, message.name)
        return None
    return Retry(message, dispatcher.retry_delay, is_redone)
