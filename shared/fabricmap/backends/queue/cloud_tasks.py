"""Cloud Tasks: a queue for each function, whose tasks are signed POSTs to that function."""

import base64
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from fabricmap.backends.gcp import RestApi, default_credentials
from fabricmap.backends.queue import Message
from fabricmap.errors import Permanent


class Route(NamedTuple):
    queue: str  # projects/P/locations/L/queues/Q
    url: str  # of the function


class CloudTasks:
    """A queue on Cloud Tasks, whose tasks call their function as the account `invoker`.

    `routes` is keyed by function name, such as `discover-gcp`. Tasks are not named to remove
    duplicates, because a name stays taken long after its task ran, and a duplicate costs only one
    read.
    """

    def __init__(self, routes: Mapping[str, Route], invoker: str) -> None:
        self._routes = routes
        self._invoker = invoker
        self._api = RestApi("cloudtasks", default_credentials()[0])

    def send(self, message: Message, delay: float) -> None:
        route = self._routes.get(message.function)
        if route is None:
            raise Permanent(f"no function {message.function} is deployed")
        task = {
            "scheduleTime": datetime.fromtimestamp(time.time() + delay, UTC).isoformat(),
            "httpRequest": {
                "httpMethod": "POST",
                "url": route.url,
                "headers": {"Content-Type": "application/json"},
                "body": base64.b64encode(message.encode().encode()).decode(),
                "oidcToken": {"serviceAccountEmail": self._invoker, "audience": route.url},
            },
        }
        self._api.call(
            f"add a task to {route.queue}",
            f"cloudtasks.tasks.create, and iam.serviceAccounts.actAs on {self._invoker}",
            f"/v2/{route.queue}/tasks",
            {"task": task},
        )
