"""The one place where errors and results become HTTP statuses."""

from flask import Response

from fabricmap.config.allow import Forbidden
from fabricmap.config.request import Conflict
from fabricmap.errors import BadInput, FabricmapError, Transient
from fabricmap.pipeline.requests import Result, TooMany
from fabricmap.reports.archive import NotFound

_OF_RESULT = {"pending": 202, "done": 200, "held": 409, "input": 400, "transient": 502}
_OF_ERROR = (
    (NotFound, 404),
    (Forbidden, 403),
    (Conflict, 409),
    (BadInput, 400),
    (TooMany, 429),
    (Transient, 503),
)


def plain(text: str, status: int = 200) -> Response:
    return Response(text.encode(errors="backslashreplace"), status, mimetype="text/plain")


def for_result(result: Result) -> Response:
    if result.kind == "done":
        return plain(result.text)
    return plain(f"{result.text or 'pending'}\n", _OF_RESULT.get(result.kind, 500))


def for_error(error: FabricmapError) -> Response:
    status = next((status for kind, status in _OF_ERROR if isinstance(error, kind)), 500)
    answer = plain(f"{error}\n", status)
    if isinstance(error, Transient):
        answer.headers["Retry-After"] = "15"
    return answer
