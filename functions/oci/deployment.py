"""Builds the dispatcher from the environment, once for each warm function."""

import os
from functools import cache

from fabricmap.backends.oci.functions import Function
from fabricmap.backends.oci.identity import default_identity
from fabricmap.backends.queue.oci import WaiterQueue
from fabricmap.dispatch import Dispatcher, load_dispatcher


@cache
def dispatcher() -> Dispatcher:
    queue = WaiterQueue(Function(os.environ["FABRICMAP_WAITER"], default_identity()))
    # Queue one re-check at a time: each waiter takes a container, and is billed while it sleeps.
    return load_dispatcher(os.environ["FABRICMAP_CONFIG"], queue, chains_rechecks=True)
