"""The queue's waiter. It is billed while it sleeps, so it loads no pipeline and stays small."""

import logging
import os
from functools import cache

from pydantic import ValidationError

from fabricmap.backends.oci.identity import default_identity
from fabricmap.backends.queue.oci import Delivery, Receipt, Waiter
from fabricmap.backends.store import open_store
from functions.oci.invocation import fdk_handler

log = logging.getLogger("fabricmap.wait")


@cache
def _waiter() -> Waiter:
    return Waiter(open_store(os.environ["FABRICMAP_STORE"]), default_identity())


@fdk_handler
def handler(body: bytes, _seconds: float) -> Receipt:
    try:
        delivery = Delivery.model_validate_json(body)
    except ValidationError:
        log.warning("dropped a malformed delivery")
    else:
        _waiter().serve(delivery)
    return Receipt()
