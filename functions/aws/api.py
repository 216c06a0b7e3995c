"""Serves the HTTP API to a function URL or to Invoke. Either has checked the caller's signature."""

import json
import logging
import os
import uuid
from collections.abc import Callable
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from apig_wsgi import make_lambda_handler

from fabricmap.api import create_app
from fabricmap.backends.store.s3 import S3Store
from fabricmap.errors import FabricmapError
from functions.aws import deployment

log = logging.getLogger("fabricmap.api")

_MAX_REPLY_BYTES = 6 * 2**20  # Lambda's limit, on the reply as JSON
_LINK_SECONDS = 300


def handler(event: Any, context: Any) -> dict[str, Any]:
    try:
        serve = _app()
        try:
            reply = serve(event, context)
        except (AttributeError, KeyError, TypeError, ValueError):
            # Flask answers its own errors with a 500, so these come from reading the event.
            log.warning("dropped an event that is not a request to a function URL")
            return _text_reply(400, "not a request to a function URL")
        return reply if len(json.dumps(reply)) < _MAX_REPLY_BYTES else _redirect(reply["body"])
    except FabricmapError as error:
        log.error("%s", error)
        return _text_reply(503, str(error))


@cache
def _app() -> Callable[[Any, Any], dict[str, Any]]:
    """Wrap the API for Lambda. Every answer is UTF-8 text, so none is encoded as base64."""
    app = create_app(deployment.dispatcher())
    return make_lambda_handler(app, non_binary_content_type_prefixes=[""])


def _text_reply(status: int, text: str) -> dict[str, Any]:
    headers = {"content-type": "text/plain; charset=utf-8"}
    return {"statusCode": status, "headers": headers, "body": f"{text}\n"}


def _redirect(body: str) -> dict[str, Any]:
    """Store an answer that is too large for Lambda, and redirect the caller to it.

    The bucket's lifecycle rule removes the object.
    """
    answers = S3Store(urlsplit(os.environ["FABRICMAP_CONFIG"]).netloc, "answers/")
    key = uuid.uuid4().hex
    answers.create(key, body.encode())
    location = answers.signed_url("get", key, _LINK_SECONDS)
    return {"statusCode": 303, "headers": {"location": location}, "body": ""}
