"""Judges a deployment's first refresh: each source is discovered, and `doctor` passes."""

from collections.abc import Callable, Iterator

from fabricmap.config import Target
from fabricmap.plugin.engine import Check
from fabricmap.publishing.status import status_of
from fabricmap.records.ownership import read_target
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import Record

_NO_STEP = "no step has ended; see the functions' logs"
_SECONDS_BETWEEN_EXAMINATIONS = 30
# Only these checks can pass without a published map. An `observeOnly` target has no such map, and
# neither has a fleet with no placed instance.
_LINKS_BEFORE_THE_MAP = ("source", "access", "join")


class Examination(Record):
    """What `doctor` last said of a target during a first refresh."""

    at: float
    checks: list[Check]
    is_fleet_empty: bool = False  # the source has no instance with a place


def examination_key(target: str) -> str:
    return f"v1/targets/{target}/doctor.json"


class FirstRefresh:
    """Checks the refresh that began at `since`. `examine` asks a publisher to run `doctor`."""

    def __init__(self, runtime: Runtime, since: float, examine: Callable[[str], None]) -> None:
        self._runtime, self._since, self._examine = runtime, since, examine
        self._asked_at: dict[str, float] = {}

    def problems(self) -> Iterator[str]:
        """Yield what is wrong or unfinished.

        Sources and targets that depend on a site are left out, since the site may start later.
        """
        runtime, config = self._runtime, self._runtime.config
        undiscovered = set()
        for name in filter(self._needs_no_site, config.sources):
            head = runtime.records.head(name)
            if head.failure or head.observed_at < self._since:
                undiscovered.add(name)
                yield f"source {name}: {head.failure.message if head.failure else _NO_STEP}"
        for name, target in runtime.targets_here.items():
            if self._needs_no_site(target.source) and target.source not in undiscovered:
                yield from (f"target {name}: {line}" for line in self._problems_of(name, target))

    def _needs_no_site(self, source: str) -> bool:
        return self._runtime.sources_here.keys() >= set(self._runtime.config.with_inputs([source]))

    def _problems_of(self, name: str, target: Target) -> list[str]:
        runtime, now = self._runtime, self._runtime.clock()
        status = status_of(runtime.config, runtime.records, name, now)
        if status.suspended or status.paused or status.pinned is not None:
            return []
        state = read_target(runtime.config, runtime.records, name).state
        if status.error or state.handled_until < self._since:
            return [status.error or _NO_STEP]
        if not target.destination:
            return []
        found = runtime.records.read(examination_key(name), Examination)
        problems = ["`doctor` has not answered; see the functions' logs"]
        if found and found.at >= self._since:
            needs_map = not target.observe_only and (status.hold or not found.is_fleet_empty)
            problems = [
                f"{check.link}: {check.message}"
                + f"; to mend it: {check.remedy}" * bool(check.remedy)
                for check in found.checks
                if check.result == "fail" and (needs_map or check.link in _LINKS_BEFORE_THE_MAP)
            ]
        if problems and now - self._asked_at.get(name, 0) >= _SECONDS_BETWEEN_EXAMINATIONS:
            self._examine(name)
            self._asked_at[name] = now
        return problems
