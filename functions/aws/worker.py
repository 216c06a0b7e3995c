"""Runs the discover or publish step for each message of an SQS batch."""

import logging
from typing import Any

from fabricmap.errors import FabricmapError
from functions.aws import deployment
from functions.delivery import deliver

log = logging.getLogger("fabricmap.worker")


def handler(event: Any, context: Any) -> dict[str, Any]:
    deployment.dispatcher()  # sets up the logs; without a configuration the whole batch comes back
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
    retry = deliver(deployment.dispatcher(), body, seconds)
    if retry is None:
        return True
    try:
        deployment.queue().bring_back(retry.message, receipt, max(retry.delay, 1))
    except FabricmapError as error:
        log.warning("the message waits for the queue's own timeout: %s", error)
    return False
