"""Logs as one JSON object to a line, each with the step and the requests that it serves."""

import json
import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fabricmap.backends.clock import timestamp
from fabricmap.errors import FabricmapError, Permanent

log = logging.getLogger(__name__)
_about: ContextVar[dict[str, object] | None] = ContextVar("about", default=None)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": timestamp(record.created),
            "severity": record.levelname,
            "message": record.getMessage(),
            **(_about.get() or {}),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[0]:
            line |= {"error": record.exc_info[0].__name__}
            line |= {"stack": traceback.format_tb(record.exc_info[2])}
        return json.dumps({key: value for key, value in line.items() if value not in (None, [])})


def log_as_json() -> None:
    """Send all logs to stderr as JSON, in place of the platform's own handlers.

    SDKs stay at WARNING, because below that level they log their requests.
    """
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("fabricmap").handlers = []
    logging.getLogger("fabricmap").setLevel(logging.INFO)


@contextmanager
def about(**fields: object) -> Iterator[None]:
    token = _about.set(fields)
    try:
        yield
    finally:
        _about.reset(token)


def mention(**fields: object) -> None:
    """Add fields to every later log line of the enclosing `about` block."""
    if (current := _about.get()) is not None:
        current.update(fields)


def note(logger: logging.Logger, message: str, **fields: object) -> None:
    logger.info(message, extra={"fields": fields})


def expected(error: Exception) -> FabricmapError:
    """Return any exception as a FabricmapError, and log the stack of an unexpected one.

    A bug in one provider or engine is then recorded as its failure, and stops nothing else.
    """
    if isinstance(error, FabricmapError):
        return error
    log.error("unexpected %s", type(error).__name__, exc_info=error)
    return Permanent(f"unexpected {type(error).__name__}: {error}")
