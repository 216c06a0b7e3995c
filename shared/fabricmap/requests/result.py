"""Works out a request's result from its targets' states, so that no step has to report it."""

from typing import Literal, NamedTuple

from fabricmap.config.names import TEXT_TARGET
from fabricmap.records.ownership import read_target
from fabricmap.records.runtime import Runtime
from fabricmap.records.schema import StoredOutput
from fabricmap.records.store import target_key
from fabricmap.requests.records import PATIENCE, StoredRequest


class Result(NamedTuple):
    kind: Literal["pending", "done", "held", "input", "transient", "permanent"]
    text: str = ""


def result_of(runtime: Runtime, asked: StoredRequest) -> Result:
    """Return a request's result, which is pending until every target has finished.

    If several targets failed, the first one gives the kind of the result.
    """
    results = {
        name: _target_result(runtime, name, source, asked.due)
        for name, (source, _) in asked.targets.items()
    }
    if any(result.kind == "pending" for result in results.values()):
        if runtime.clock() < asked.due + PATIENCE:
            return Result("pending")
        return Result("transient", "the request was not carried out in time: send it again")
    failed = {name: result for name, result in results.items() if result.kind != "done"}
    if len(results) == 1:
        return next(iter(results.values()))
    if failed:
        text = "\n".join(f"{name}: {result.text}" for name, result in failed.items())
        return Result(next(iter(failed.values())).kind, text)
    return Result("done", "OK\n")


def _target_result(runtime: Runtime, name: str, source: str, due: float) -> Result:
    records = runtime.records
    state, override, *_ = read_target(runtime.config, records, name)
    configured = runtime.config.targets.get(name)
    if state.handled_until < due:
        # A later request may have given the target another source, so check both for a failure.
        spec = records.requested_target(name)
        for source_name in dict.fromkeys((source, spec.target.source if spec else source)):
            if (failure := records.head(source_name).failure) and failure.at >= due:
                return Result(failure.kind, failure.message)
        return Result("pending")
    # a failure after a newer observation is a later run's, not this request's
    if state.failure and (state.observed_at or 0) < due:
        return Result(state.failure.kind, state.failure.message)
    if state.hold:
        return Result("held", state.hold)
    if override.suspended:
        return Result("held", "the target is suspended until `fabricmap unpublish --release`")
    if state.is_paused:
        return Result("held", "the target is paused; `fabricmap pause --release` ends that")
    writes = configured.destination if configured else not name.startswith(TEXT_TARGET)
    returned = None if writes else records.read(target_key(name, "output"), StoredOutput)
    return Result("done", returned.text if returned else "OK\n")
