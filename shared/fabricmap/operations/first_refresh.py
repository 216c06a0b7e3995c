"""Lets a deployment wait until its functions have published. It only reads the store."""

import time
from collections.abc import Iterator

from fabricmap.config import Config
from fabricmap.config.specs import runs_at
from fabricmap.errors import FabricmapError, Permanent
from fabricmap.publishing.status import status_of
from fabricmap.records.store import RecordStore

_PAUSE = 2


def await_publications(config: Config, records: RecordStore, since: float, seconds: float) -> None:
    """Raises with each target's own error. It sits out failures, since new roles take a while."""
    give_up = time.monotonic() + seconds
    while True:
        try:
            problems = list(_unpublished(config, records, since))
        except FabricmapError as error:
            problems = [str(error)]
        if not problems:
            return
        if time.monotonic() + _PAUSE > give_up:
            lines = "\n".join(problems)
            raise Permanent(
                f"deployed, but not every target has published in {seconds:.0f} s:\n{lines}"
            )
        time.sleep(_PAUSE)


def _unpublished(config: Config, records: RecordStore, since: float) -> Iterator[str]:
    """A site may not have been started yet, so what needs one is not waited for."""
    for name, target in config.targets.items():
        sources = (config.sources[each] for each in config.with_inputs([target.source]))
        if not (runs_at(target, None) and all(runs_at(source, None) for source in sources)):
            continue
        now = time.time()
        status = status_of(config, records, name, now)
        if status.suspended or status.paused or status.pinned is not None:
            continue
        if target.observe_only:
            is_done = records.state(name).handled_until >= since
        else:
            is_done = status.age is not None and now - status.age >= since
        if status.error or not is_done:
            why = status.error or status.hold or "no step has ended; see the functions' logs"
            yield f"target {name}: {why}"
