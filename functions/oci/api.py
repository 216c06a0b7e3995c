"""Serves the HTTP API inside OCI's invoke call, which has checked the caller's policy."""

import hashlib
import json
from functools import cache

from flask import Flask
from werkzeug import Request, Response

from fabricmap.api import create_app
from fabricmap.backends.oci.functions import MAX_BODY_BYTES, Answer, Call
from fabricmap.errors import BadInput, FabricmapError
from fabricmap.inputs.documents import parse_json
from fabricmap.inputs.text import decode_text
from functions import readers
from functions.oci.deployment import dispatcher
from functions.oci.invocation import fdk_handler


@cache
def _app() -> Flask:
    return create_app(dispatcher())


@fdk_handler
def handler(body: bytes, _seconds: float) -> Answer:
    try:
        call = Call.parse(parse_json(decode_text("the body", body)))
    except BadInput as error:
        return Answer(status=400, body=f"send {{method, path, query, body}} as JSON; {error}\n")
    if readers.is_refused(call.method, call.path):
        return Answer(status=403, body=readers.REFUSAL)
    try:
        app = _app()
    except FabricmapError as error:
        return Answer(status=503, body=f"{error}\n")
    data = call.body if isinstance(call.body, str) else json.dumps(call.body)
    request = Request.from_values(
        method=call.method, path=call.path, query_string=call.query, data=data
    )
    return _part(Response.from_app(app, request.environ, buffered=True), call.offset)


def _part(response: Response, offset: int) -> Answer:
    """Return as much of the response, from `offset` on, as fits in an invocation's answer."""
    text, size = response.get_data(as_text=True), MAX_BODY_BYTES - 1000
    while True:
        end = offset + size
        answer = Answer(
            status=response.status_code,
            body=text[offset:end],
            next=end if end < len(text) else None,
            digest=hashlib.sha256(response.data).hexdigest() if offset or end < len(text) else None,
        )
        if len(answer.model_dump_json().encode()) <= MAX_BODY_BYTES:
            return answer
        size = size * 3 // 4
