"""Turns events into messages: instance changes, the schedule, a deployment, a site's write."""

import json
import logging
import os

from pydantic import Field

from fabricmap.backends.queue.oci import Receipt
from fabricmap.errors import BadInput
from fabricmap.inputs.params import Params
from functions.oci.deployment import dispatcher
from functions.oci.invocation import fdk_handler

log = logging.getLogger("fabricmap.trigger")

CHANGES = (
    "com.oraclecloud.computeapi.launchinstance.end",
    "com.oraclecloud.computeapi.instanceaction.end",
    "com.oraclecloud.computeapi.terminateinstance.begin",
    "com.oraclecloud.computeapi.terminateinstance.end",
)
WRITES = (
    "com.oraclecloud.objectstorage.createobject",
    "com.oraclecloud.objectstorage.updateobject",
)
_TIME_TO_ANSWER = 10


class Verdict(Params):
    """The answer to Terraform. OCI passes on no text from an invocation that fails."""

    problems: str = Field(description="What is wrong; empty if the first refresh has passed.")


@fdk_handler
def handler(body: bytes, seconds: float) -> Receipt | Verdict:
    try:
        event = json.loads(body.strip() or "{}")
    except (ValueError, RecursionError):
        event = None
    match event:
        case {"eventType": kind} if kind in CHANGES:
            dispatcher().on_instance_event()
        case {"eventType": "fabricmap.deployed"}:
            dispatcher().on_deployment()
        case {"eventType": kind, "data": {"resourceName": str(key)}} if kind in WRITES:
            dispatcher().on_stored(key)
        case {"eventType": "fabricmap.wait", "seconds": int(wanted)}:
            return Verdict(problems=_first_refresh(min(wanted, seconds - _TIME_TO_ANSWER)))
        case {} if not event:  # Resource Scheduler sends no body
            dispatcher().on_schedule()
        case _:
            log.warning("dropped an event that is malformed or of another kind")
    return Receipt()


def _first_refresh(seconds: float) -> str:
    from functions.first_refresh import Platform, run_first_refresh  # other events start faster

    try:
        config_url = os.environ["FABRICMAP_CONFIG"]
        return run_first_refresh(config_url, Platform("oci"), dispatcher, seconds=seconds)
    except BadInput as error:
        return str(error)
