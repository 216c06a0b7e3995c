"""Adapts a handler that maps a body to a JSON answer to fdk's calling convention."""

import logging
import time
from collections.abc import Callable
from datetime import datetime
from io import BytesIO
from typing import Any

from fdk.response import Response

from fabricmap import logs
from fabricmap.inputs.params import Params

log = logging.getLogger("fabricmap.function")


def fdk_handler(handle: Callable[[bytes, float], Params]) -> Callable[[Any, BytesIO], Any]:
    """Wrap `handle`, which takes the body and the seconds left, as an fdk handler.

    If `handle` raises, the invocation fails.
    """

    def handler(context: Any, data: BytesIO) -> Any:
        seconds = datetime.fromisoformat(context.Deadline()).timestamp() - time.time()
        try:
            answer = handle(data.getvalue(), seconds)
        except Exception as error:
            log.error("%s", logs.expected(error))
            return Response(context, status_code=502)
        body = answer.model_dump_json(exclude_none=True)
        return Response(context, body, {"Content-Type": "application/json"})

    return handler
