"""Runs the discover or publish step for each message of an SQS batch."""

import logging
from typing import Any

from fabricmap.backends.queue import Message
from fabricmap.errors import BadInput, FabricmapError, Transient
from functions.aws import deployment

log = logging.getLogger("fabricmap.worker")

_RESERVE_SECONDS = 20  # to record a result, release the lease and answer
_LEAST_SECONDS = 30  # with less, a step is left to the next invocation


def handler(event: Any, context: Any) -> dict[str, Any]:
    deployment.pipeline()  # sets up the logs; without a configuration the whole batch comes back
    records = _records(event)
    if not records:
        log.warning("dropped an event that is no SQS batch")
    return {
        "batchItemFailures": [
            {"itemIdentifier": id_}
            for id_, receipt, body in records
            if not _settle(body, receipt, context.get_remaining_time_in_millis() / 1000)
        ]
    }


def _records(event: Any) -> list[tuple[str, str, str]]:
    try:
        return [
            (each["messageId"], each["receiptHandle"], each["body"]) for each in event["Records"]
        ]
    except (KeyError, TypeError):
        return []


def _settle(body: str, receipt: str, seconds: float) -> bool:
    """Whether the message is done with."""
    try:
        message = Message.decode(body)
    except BadInput:
        log.warning("dropped a malformed message")
        return True
    pipeline = deployment.pipeline()
    seconds -= _RESERVE_SECONDS
    try:
        if seconds < _LEAST_SECONDS:
            raise Transient("too little of this invocation is left")
        pipeline.handle(message, seconds)
    except Transient as error:
        log.info("%s %s will be tried again: %s", message.step, message.name, error)
    except Exception:  # it must not take the rest of the batch along
        log.exception("%s %s failed", message.step, message.name)
    else:
        return True
    try:
        deployment.queue().bring_back(message, receipt, max(pipeline.retry_delay, 1))
    except FabricmapError as error:
        log.warning("the message waits for the queue's own timeout: %s", error)
    return False
