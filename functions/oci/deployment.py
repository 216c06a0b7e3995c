"""What the module's environment describes, made once and kept while the function is warm."""

import os
from functools import cache

from fabricmap.backends.oci.functions import Function
from fabricmap.backends.oci.identity import default_identity
from fabricmap.backends.queue.oci import WaiterQueue
from fabricmap.dispatch import Dispatcher, load_dispatcher


@cache
def dispatcher() -> Dispatcher:
    queue = WaiterQueue(Function(os.environ["FABRICMAP_WAITER"], default_identity()))
    # A waiter is billed while it sleeps, and starting one takes a container.
    return load_dispatcher(os.environ["FABRICMAP_CONFIG"], queue, chains_rechecks=True)
