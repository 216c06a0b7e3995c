"""The parameters of a provider that reads error counters, and the reading of a saved file."""

import time
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from fabricmap.backends.clock import timestamp
from fabricmap.errors import FabricmapError
from fabricmap.graph import Finding
from fabricmap.graph.cables import Baseline, Reading, Wiring
from fabricmap.inputs.params import Need, Params
from fabricmap.inputs.text import Text, read_text
from fabricmap.plugin.cables.provider import CabledParams

COUNTERS = "counters"  # the kind of finding which says that counters were not read
_OLD_FILE = 3600  # seconds

Counted = tuple[Reading, list[Finding]]


class CounterParams(Params):
    """Where the links' error counters come from, and how many errors make a fault."""

    input: Annotated[str | None, Need.READ] = Field(
        None, description="Read the counters from this saved output, and not from the fabric."
    )
    errors_per_hour: int = Field(
        120, ge=0, description="A link with more errors than this within an hour has a fault."
    )


def _on_or_off(value: Any) -> Any:
    return {} if value is True else None if value is False else value


class CountingParams(CabledParams):
    counters: Annotated[
        CounterParams | None,
        BeforeValidator(_on_or_off, json_schema_input_type=CounterParams | bool),
    ] = Field(
        default_factory=CounterParams,
        description="A live scan also reads the links' error counters, unless this is `false`.",
    )


def with_counters(
    wiring: Wiring,
    params: CounterParams | None,
    parse: Callable[[Text], Counted],
    ask: Callable[[], Counted] | None,
) -> Wiring:
    """Add the counters to the cables, from the saved file or else from `ask`.

    A failure becomes a finding and a blank reading, since the map does not need the counters.
    """
    if params is None:
        return wiring
    try:
        if params.input:
            reading, findings = _read_saved(params.input, parse)
        elif ask:
            reading, findings = ask()
        else:
            return wiring
    except FabricmapError as error:
        message = (
            "the links' error counters were not read, so `errors` and `flapping` faults neither "
            "open nor close. The topology is not affected. Mend the cause, or set `counters: "
            f"false`: {error}"
        )
        reading, findings = Reading(Baseline({})), [Finding(COUNTERS, message)]
    reading = reading._replace(errors_per_hour=params.errors_per_hour)
    return replace(wiring, counters=reading, findings=[*wiring.findings, *findings])


def _read_saved(path: str, parse: Callable[[Text], Counted]) -> Counted:
    """Read counters from a file, and stamp the reading with the file's time and checksum.

    Without the stamp, a file that is never saved again would look like links without errors.
    """
    text, file = read_text(path), Path(path).expanduser()
    saved_at = time.time() if path == "-" else file.stat().st_mtime
    stamp = f"{saved_at} {zlib.crc32(text.content.encode(errors='replace'))}"
    reading, findings = parse(text)
    if time.time() - saved_at > _OLD_FILE:
        problem = (
            "so the links' errors since then are not known. The topology is not affected. Check "
            "the job that saves the file"
        )
        findings.append(Finding(COUNTERS, f"{path} was saved at {timestamp(saved_at)}, {problem}"))
    return reading._replace(stamp=stamp), findings
