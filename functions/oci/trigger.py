"""Turns events into messages: instance changes, the schedule, a deployment, a site's write."""

import json
import logging

from fabricmap.backends.queue.oci import Receipt
from functions.oci.deployment import pipeline
from functions.oci.invocation import fdk_handler

log = logging.getLogger("fabricmap.trigger")

CHANGES = (
    "com.oraclecloud.computeapi.launchinstance.end",
    "com.oraclecloud.computeapi.instanceaction.end",
    "com.oraclecloud.computeapi.terminateinstance.begin",
    "com.oraclecloud.computeapi.terminateinstance.end",
    "fabricmap.deployed",
)
WRITES = (
    "com.oraclecloud.objectstorage.createobject",
    "com.oraclecloud.objectstorage.updateobject",
)


@fdk_handler
def handler(body: bytes, _seconds: float) -> Receipt:
    try:
        event = json.loads(body.strip() or "{}")
    except (ValueError, RecursionError):
        event = None
    match event:
        case {"eventType": kind} if kind in CHANGES:
            pipeline().on_event()
        case {"eventType": kind, "data": {"resourceName": str(key)}} if kind in WRITES:
            pipeline().on_stored(key)
        case {} if not event:  # Resource Scheduler sends no body
            pipeline().on_schedule()
        case _:
            log.warning("dropped an event that is malformed or of another kind")
    return Receipt()
