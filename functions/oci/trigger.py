"""Turns events into messages: instance changes, the schedule, a deployment, a site's write."""

import json
import logging
import time

from fabricmap.backends.queue.oci import Receipt
from fabricmap.errors import FabricmapError
from fabricmap.operations.first_refresh import await_publications
from functions.oci.deployment import dispatcher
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
_TIME_TO_ANSWER = 10


@fdk_handler
def handler(body: bytes, seconds: float) -> Receipt:
    try:
        event = json.loads(body.strip() or "{}")
    except (ValueError, RecursionError):
        event = None
    match event:
        case {"eventType": kind} if kind in CHANGES:
            dispatcher().on_event()
        case {"eventType": kind, "data": {"resourceName": str(key)}} if kind in WRITES:
            dispatcher().on_stored(key)
        case {"eventType": "fabricmap.wait", "seconds": int(wanted)}:
            _await(min(wanted, seconds - _TIME_TO_ANSWER))
        case {} if not event:  # Resource Scheduler sends no body
            dispatcher().on_schedule()
        case _:
            log.warning("dropped an event that is malformed or of another kind")
    return Receipt()


def _await(seconds: float) -> None:
    """Even the configuration cannot be read until the new policies have taken effect."""
    began = time.time()
    while True:
        left = began + seconds - time.time()
        try:
            ready = dispatcher()
            ready.refresh()
        except FabricmapError:
            if left < _TIME_TO_ANSWER:
                raise
            time.sleep(_TIME_TO_ANSWER / 2)
        else:
            return await_publications(ready.config, ready.records, began, left)
