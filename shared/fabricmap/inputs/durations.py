"""Durations as Go writes them (`15s`, `1m30s`), with days besides."""

import re

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = re.compile(r"([0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(ns|us|µs|ms|s|m|h|d)")


def parse_duration(text: str) -> float:
    """Return a duration in seconds.

    Raise ValueError if it is not valid, so that pydantic or argparse names the field or option.
    """
    compact = text.replace(" ", "").lower()
    if compact != "0" and (not compact or _PART.sub("", compact)):
        raise ValueError(f"{text[:40]!r} is not a duration; write it as 15s, 1m30s or 2h")
    return sum((float(number) * _SECONDS[unit] for number, unit in _PART.findall(compact)), 0.0)


def format_duration(seconds: float) -> str:
    """Format a duration for people, in its two largest units: `2d3h`, `1m30s`."""
    rest = max(0, round(seconds))
    parts: list[str] = []
    for unit in "dhms":
        count, rest = divmod(rest, int(_SECONDS[unit]))
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"
