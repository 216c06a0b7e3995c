"""Reports the first refresh's result to Terraform, which cannot call a function.

The verdict is written to the bucket, where infra/gcp/first_refresh.tf reads it.
"""

import json
import os
import time
from collections.abc import Callable

from fabricmap.backends.store import open_store
from fabricmap.dispatch import Dispatcher
from fabricmap.errors import BadInput
from functions.first_refresh import Platform, run_first_refresh
from functions.gcp.events import AwaitedDeployment

_VERDICT_KEY = "first-refresh/verdict.json"
_SECONDS_PER_DELIVERY = 40  # the function has 60


def judge(deployment: AwaitedDeployment, dispatcher: Callable[[], Dispatcher]) -> bool:
    """Wait for a while, and store the verdict. Return False if Pub/Sub must deliver again."""
    config_url = os.environ["FABRICMAP_CONFIG"]
    seconds_left = deployment.at + deployment.seconds - time.time()
    try:
        problems = run_first_refresh(
            config_url,
            Platform("gcp"),
            dispatcher,
            seconds=min(seconds_left, _SECONDS_PER_DELIVERY),
            since=deployment.at,
        )
        is_final = not problems or seconds_left <= _SECONDS_PER_DELIVERY
    except BadInput as error:
        problems, is_final = str(error), True

    store = open_store(config_url.rpartition("/config/")[0])
    started_by = store.get(deployment.key)
    if started_by is None or started_by.version != deployment.generation:
        return True  # a later apply waits for a verdict of its own
    verdict = {"generation": deployment.generation, "final": is_final, "problems": problems}
    data, earlier = json.dumps(verdict).encode(), store.get(_VERDICT_KEY)
    if earlier:
        is_stored = store.replace(_VERDICT_KEY, data, earlier.version)
    else:
        is_stored = store.create(_VERDICT_KEY, data)
    if is_stored and is_final and problems:
        # The next apply then writes this object again, which starts a new refresh.
        store.delete(deployment.key)
    return bool(is_stored) and is_final
