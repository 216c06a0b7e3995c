"""Handles the calls to each Cloud Run function."""

import json
import logging
import os
from functools import cache
from typing import Any

from flask import Request, Response

from fabricmap.backends.queue.cloud_tasks import CloudTasks, Route
from fabricmap.dispatch import Dispatcher, load_dispatcher
from fabricmap.errors import FabricmapError, Transient
from functions import readers
from functions.delivery import deliver
from functions.gcp.events import AwaitedDeployment, Event, decode_push

log = logging.getLogger("fabricmap.gcp")

_MAX_RETRIES = 30  # below the queue's own limit, at which Cloud Tasks would drop a task unseen
_TRY_AGAIN = 409  # not 429 or 503, for which Cloud Tasks slows down the whole queue


def api(request: Request) -> Any:
    """Serve the HTTP API. Cloud Run has already checked the caller's ID token."""
    if readers.is_refused(request.method, request.path):
        return Response(readers.REFUSAL, 403, mimetype="text/plain")
    try:
        return Response.from_app(_app(), request.environ, buffered=True)
    except FabricmapError as error:
        return _unavailable(error)


def trigger(request: Request) -> Response:
    """Handle a push from Pub/Sub, which delivers it again after any status but 2xx."""
    try:
        match decode_push(request.get_data()):
            case Event.INSTANCE_CHANGE:
                _dispatcher().on_instance_event()
            case Event.DEPLOYMENT:
                _dispatcher().on_deployment()
            case Event.SCHEDULE:
                _dispatcher().on_schedule()
            case AwaitedDeployment() as deployment:
                from functions.gcp.verdict import judge  # other events start faster without it

                if not judge(deployment, _dispatcher):
                    return Response(status=_TRY_AGAIN)
            case str(key):
                _dispatcher().on_stored(key)
            case None:
                _dispatcher()  # sets up the logs
                log.warning("dropped an event that is malformed or of another kind")
    except FabricmapError as error:
        return _unavailable(error)
    return Response(status=204)


def worker(request: Request) -> Response:
    """Run a task from Cloud Tasks, which delivers it again after any status but 2xx."""
    try:
        dispatcher = _dispatcher()
    except Transient as error:
        log.info("the task will be tried again: %s", error)
        return Response(status=_TRY_AGAIN)
    except FabricmapError as error:
        return _unavailable(error)
    tries = request.headers.get("X-CloudTasks-TaskRetryCount", 0, int)
    # The function's timeout is as long as a step may hold its lease, so the step's deadline fits.
    retry = deliver(
        dispatcher,
        request.get_data(),
        is_last_try=tries == _MAX_RETRIES - 1,
        give_up=tries >= _MAX_RETRIES,
    )
    return Response(status=_TRY_AGAIN if retry else 204)


@cache
def _dispatcher() -> Dispatcher:
    """Build the dispatcher at the first request.

    Building it at import could fail a deployment whose IAM roles have not taken effect yet.
    """
    queues = json.loads(os.environ["FABRICMAP_QUEUES"])
    routes = {name: Route(**route) for name, route in queues.items()}
    queue = CloudTasks(routes, os.environ["FABRICMAP_INVOKER"])
    return load_dispatcher(os.environ["FABRICMAP_CONFIG"], queue)


@cache
def _app() -> Any:
    from fabricmap.api import create_app  # the other functions start faster without it

    return create_app(_dispatcher())


def _unavailable(error: FabricmapError) -> Response:
    log.error("%s", error)
    return Response(f"{error}\n", 503, mimetype="text/plain")
