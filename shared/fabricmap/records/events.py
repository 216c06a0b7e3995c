"""Keeps the recent events of a source or a target, for `history`, and writes them to the log."""

import logging
from collections.abc import Sequence

from fabricmap import logs
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Event, Failure

log = logging.getLogger(__name__)

_MOST = 300  # events are stored in a record that every refresh rewrites, so keep few
_WIDTH = 400


def kept_events(runtime: Runtime, old: Sequence[Event], new: Sequence[Event]) -> list[Event]:
    """Add the new events, and drop the oldest beyond `retention.history` or a fixed number."""
    since = runtime.clock() - runtime.config.retention.history
    short = (event._replace(message=event.message[:_WIDTH]) for event in new)
    return [event for event in (*old, *short) if event.at >= since][-_MOST:]


def log_events(events: Sequence[Event]) -> None:
    """Log events that have been stored."""
    for event in events:
        logs.note(log, event.message, event=event.kind)


def outage_events(
    step: str, before: Failure | None, after: Failure | None, now: float
) -> list[Event]:
    """Return an event when a step begins to fail or works again, but none for a repeated
    failure."""
    if after and not before:
        return [Event(now, "outage", f"{step} fails: {after.message}")]
    return [Event(now, "recovered", f"{step} works again")] if before and not after else []
