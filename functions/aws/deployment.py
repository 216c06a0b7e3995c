"""Builds the queue and the dispatcher from the environment, once for each warm function."""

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
