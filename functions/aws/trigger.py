"""Turns events into messages: instance changes, the schedule, a deployment, a site's write."""

import logging
import os
from typing import Any
from urllib.parse import unquote_plus

from fabricmap.errors import Permanent
from functions.aws import deployment

log = logging.getLogger("fabricmap.trigger")

_SCHEDULE = ["aws.events", "Scheduled Event"]
_INSTANCE_CHANGE = ["aws.ec2", "EC2 Instance State-change Notification"]
_OBJECT_CREATED = ["aws.s3", "Object Created"]
_DEPLOYED = ["fabricmap", "Deployed"]
_SECONDS_TO_START = 45  # the function's timeout is 60 seconds more than Terraform's wait


def handler(event: Any, _context: Any) -> None:
    fields = event if isinstance(event, dict) else {}
    kind = [fields.get("source"), fields.get("detail-type")]
    if kind == _DEPLOYED:
        _first_refresh(fields.get("account", ""), fields.get("wait", 0))
        return
    dispatcher = deployment.dispatcher()
    if kind == _SCHEDULE:
        dispatcher.on_schedule()
    elif kind == _INSTANCE_CHANGE:
        dispatcher.on_instance_event()
    elif keys := _written_keys(fields):
        for key in keys:
            dispatcher.on_stored(key)
    else:
        log.warning("dropped an event that is malformed or of another kind: %.200r", kind)


def _first_refresh(account: str, wait_seconds: float) -> None:
    """Run the first refresh, and raise its problems, which Terraform then shows as its error."""
    from functions.first_refresh import Platform, run_first_refresh  # other events start faster

    problems = run_first_refresh(
        os.environ["FABRICMAP_CONFIG"],
        Platform("aws", account),
        deployment.dispatcher,
        seconds=wait_seconds or _SECONDS_TO_START,
        wait=bool(wait_seconds),
    )
    if problems:
        raise Permanent(problems)


def _written_keys(event: dict[str, Any]) -> list[str]:
    """List the keys in a bucket's own notification, or in one that came through EventBridge."""
    try:
        if [event.get("source"), event.get("detail-type")] == _OBJECT_CREATED:
            return [unquote_plus(event["detail"]["object"]["key"])]
        return [
            unquote_plus(record["s3"]["object"]["key"])
            for record in event["Records"]
            if record["eventName"].startswith("ObjectCreated:")
        ]
    except (AttributeError, KeyError, TypeError):
        return []
