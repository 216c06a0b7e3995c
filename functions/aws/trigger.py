"""Turns events into messages: instance changes, the schedule, a deployment, a site's write."""

import logging
from typing import Any
from urllib.parse import unquote_plus

from fabricmap.operations.first_refresh import await_publications
from functions.aws import deployment

log = logging.getLogger("fabricmap.trigger")

_SCHEDULE = ["aws.events", "Scheduled Event"]
_CHANGES = (["aws.ec2", "EC2 Instance State-change Notification"], ["fabricmap", "Deployed"])


def handler(event: Any, _context: Any) -> None:
    dispatcher = deployment.dispatcher()
    fields = event if isinstance(event, dict) else {}
    kind = [fields.get("source"), fields.get("detail-type")]
    if kind == _SCHEDULE:
        dispatcher.on_schedule()
    elif kind in _CHANGES:
        began = dispatcher.clock()
        dispatcher.on_event()
        if kind[0] == "fabricmap" and (seconds := fields.get("wait")):
            await_publications(dispatcher.config, dispatcher.records, began, seconds)
    elif keys := _written_keys(fields):
        for key in keys:
            dispatcher.on_stored(key)
    else:
        log.warning("dropped an event that is malformed or of another kind: %.200r", kind)


def _written_keys(event: dict[str, Any]) -> list[str]:
    try:
        return [
            unquote_plus(record["s3"]["object"]["key"])
            for record in event["Records"]
            if record["eventName"].startswith("ObjectCreated:")
        ]
    except (AttributeError, KeyError, TypeError):
        return []
