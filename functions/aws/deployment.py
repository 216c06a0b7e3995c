"""What the module's environment describes, made once and kept while the function is warm."""

import json
import os
from functools import cache

from fabricmap.backends.queue.sqs import SqsQueue
from fabricmap.dispatch import Dispatcher, load_dispatcher


@cache
def queue() -> SqsQueue:
    return SqsQueue(json.loads(os.environ["FABRICMAP_QUEUES"]))


@cache
def dispatcher() -> Dispatcher:
    return load_dispatcher(os.environ["FABRICMAP_CONFIG"], queue())
