"""Recognises one device under the several names that tools and people give it."""

import re
from collections import defaultdict
from collections.abc import Iterable

_MANAGED = re.compile(r"[^;:]+;([^;:]+):[^;:]+")


def switch_name(description: str) -> str:
    """Return `leaf1` for the InfiniBand description `MF0;leaf1:MQM9700/U1`, and any other whole."""
    managed = _MANAGED.fullmatch(description)
    return managed[1] if managed else description


def usual_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map names that differ only in letter case, or in having a domain, to the shortest of them.

    Names in two different domains are different devices, and are not mapped.
    """
    spellings = defaultdict(list)
    for name in names:
        spellings[name.lower().partition(".")[0]].append(name)
    usual: dict[str, str] = {}
    for alike in spellings.values():
        if len(alike) > 1 and len({name.lower() for name in alike if "." in name}) < 2:
            usual |= dict.fromkeys(alike, min(alike, key=lambda name: (len(name), name.swapcase())))
    return usual
