"""Serves the HTTP API behind a function URL, which has checked the caller's signature."""

import base64
import json
import logging
import os
import uuid
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from werkzeug import Request, Response

from fabricmap.api import create_app
from fabricmap.backends.store.s3 import S3Store
from fabricmap.errors import FabricmapError
from functions.aws import deployment

log = logging.getLogger("fabricmap.api")

_MAX_REPLY_BYTES = 6 * 2**20  # Lambda's limit, on the reply as JSON
_LINK_SECONDS = 300


def handler(event: Any, _context: Any) -> dict[str, Any]:
    try:
        app = _app()
        if (request := _request(event)) is None:
            log.warning("dropped an event that is no request to a function URL")
            return _reply(Response("not a request to a function URL\n", 400))
        response = Response.from_app(app, request.environ, buffered=True)
        reply = _reply(response)
        return reply if len(json.dumps(reply)) < _MAX_REPLY_BYTES else _redirect(response)
    except FabricmapError as error:
        log.error("%s", error)
        return _reply(Response(f"{error}\n", 503))


@cache
def _app() -> Any:
    return create_app(deployment.pipeline())


def _request(event: Any) -> Request | None:
    try:
        body = event.get("body") or ""
        return Request.from_values(
            method=event["requestContext"]["http"]["method"],
            base_url=f"https://{event['requestContext']['domainName']}",
            path=event["rawPath"],
            query_string=event.get("rawQueryString", ""),
            headers=event.get("headers", {}),
            data=base64.b64decode(body) if event.get("isBase64Encoded") else body.encode(),
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        return None


def _reply(response: Response) -> dict[str, Any]:
    """Every answer of the API is UTF-8 text."""
    return {
        "statusCode": response.status_code,
        "headers": dict(response.headers),
        "body": response.get_data(as_text=True),
    }


def _redirect(response: Response) -> dict[str, Any]:
    """The bucket's lifecycle rule removes the object."""
    answers = S3Store(urlsplit(os.environ["FABRICMAP_CONFIG"]).netloc, "answers/")
    key = uuid.uuid4().hex
    answers.create(key, response.get_data())
    location = answers.signed_url("get", key, _LINK_SECONDS)
    return _reply(Response(status=303, headers={"Location": location}))
