"""Decodes the Pub/Sub topic's messages: audit log entries, the schedule, and bucket writes."""

import base64
import json
import re
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

_DEPLOYED = "deployed/"  # the module writes an object here once everything else is in place
_AWAITED = re.compile(r"deployed/wait-([0-9]{1,5})/")
_INSTANCE_METHOD = re.compile(r"compute\.(instances|regionInstances)\.")


class Event(Enum):
    INSTANCE_CHANGE = auto()
    DEPLOYMENT = auto()
    SCHEDULE = auto()


class AwaitedDeployment(NamedTuple):
    """The module wrote the object `key`, and waits for `seconds` from `at` for a verdict."""

    key: str
    generation: str
    at: float
    seconds: int


def decode_push(body: bytes) -> Event | AwaitedDeployment | str | None:
    """Return an event, the key of an object that was written, or None for anything else."""
    try:
        message = json.loads(body)["message"]
        attributes = message.get("attributes") or {}
        if attributes.get("fabricmap") == "schedule":
            return Event.SCHEDULE
        if attributes.get("eventType") == "OBJECT_FINALIZE":
            key: str = attributes["objectId"]
            if awaited := _AWAITED.match(key):
                at = datetime.fromisoformat(attributes["eventTime"]).timestamp()
                return AwaitedDeployment(key, attributes["objectGeneration"], at, int(awaited[1]))
            return Event.DEPLOYMENT if key.startswith(_DEPLOYED) else key
        method = json.loads(base64.b64decode(message["data"]))["protoPayload"]["methodName"]
        return Event.INSTANCE_CHANGE if _INSTANCE_METHOD.search(method) else None
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        return None
