"""Tells apart what shares the topic: audit log entries, the schedule, and the bucket's writes."""

import base64
import json
import re
from enum import Enum, auto

_DEPLOYED = "deployed/"  # the module writes an object here once everything else is in place
_INSTANCE_METHOD = re.compile(r"compute\.(instances|regionInstances)\.")


class Event(Enum):
    CHANGE = auto()  # of the instances or the deployment
    SCHEDULE = auto()


def decode_push(body: bytes) -> Event | str | None:
    """An event, the key of an object that was written, or None for anything else."""
    try:
        message = json.loads(body)["message"]
        attributes = message.get("attributes") or {}
        if attributes.get("fabricmap") == "schedule":
            return Event.SCHEDULE
        if attributes.get("eventType") == "OBJECT_FINALIZE":
            key: str = attributes["objectId"]
            return Event.CHANGE if key.startswith(_DEPLOYED) else key
        method = json.loads(base64.b64decode(message["data"]))["protoPayload"]["methodName"]
        return Event.CHANGE if _INSTANCE_METHOD.search(method) else None
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        return None
