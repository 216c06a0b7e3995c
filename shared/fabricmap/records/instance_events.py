"""Notes when a cloud's instance events arrive, so that `doctor` can tell a broken event rule."""

import logging

from fabricmap.errors import FabricmapError
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Record

log = logging.getLogger(__name__)

_KEY = "v1/events/last.json"
_SECONDS_BETWEEN_NOTES = 60  # events come in bursts, and an object may take one write a second


class Events(Record):
    deployed_at: float = 0  # when the configuration or the functions last changed
    last_event_at: float = 0


def read_events(runtime: Runtime) -> Events | None:
    return runtime.records.read(_KEY, Events)


def note_deployment(runtime: Runtime) -> None:
    _note(runtime, "deployed_at")


def note_instance_event(runtime: Runtime) -> None:
    now = runtime.clock()
    if not 0 <= now - runtime.tidied.get(_KEY, 0) < _SECONDS_BETWEEN_NOTES:
        runtime.tidied[_KEY] = now
        _note(runtime, "last_event_at")


def _note(runtime: Runtime, field: str) -> None:
    """Store the time. The refresh has been queued already, so a failure here is only logged."""
    change = {field: runtime.clock()}
    try:
        runtime.records.update(
            _KEY, Events, lambda old: (old or Events()).model_copy(update=change)
        )
    except FabricmapError as error:
        log.warning("the time of the event was not stored: %s", error)
