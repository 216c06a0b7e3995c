"""Runs the discover or publish step for each message of an SQS batch."""

import logging
import os
from typing import Any, NamedTuple

from fabricmap.errors import FabricmapError
from functions.aws import deployment
from functions.delivery import deliver

log = logging.getLogger("fabricmap.worker")


class _Record(NamedTuple):
    id: str
    receipt: str
    body: str
    tries: int  # this one included


def handler(event: Any, context: Any) -> dict[str, Any]:
    # This sets up the logs. If the configuration cannot be read, it raises, and SQS delivers the
    # whole batch again.
    deployment.dispatcher()
    records = _records(event)
    if not records:
        log.warning("dropped an event that is not an SQS batch")
    return {
        "batchItemFailures": [
            {"itemIdentifier": record.id}
            for record in records
            if not _settle(record, context.get_remaining_time_in_millis() / 1000)
        ]
    }


def _records(event: Any) -> list[_Record]:
    try:
        return [
            _Record(
                record["messageId"],
                record["receiptHandle"],
                record["body"],
                int(record.get("attributes", {}).get("ApproximateReceiveCount", 1)),
            )
            for record in event["Records"]
        ]
    except (KeyError, TypeError):
        return []


def _settle(record: _Record, seconds: float) -> bool:
    """Run a message's step, and return whether the queue may delete the message."""
    is_last_try = record.tries >= float(os.environ.get("FABRICMAP_MOST_TRIES", "inf"))
    retry = deliver(deployment.dispatcher(), record.body, seconds, is_last_try=is_last_try)
    if retry is None:
        return True
    try:
        deployment.queue().bring_back(retry.message, record.receipt, max(retry.delay, 1))
    except FabricmapError as error:
        log.warning("the message waits for the queue's own timeout: %s", error)
    return False
