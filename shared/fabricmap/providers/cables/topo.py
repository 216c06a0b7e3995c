"""Reads ibdiagnet's `.topo` files."""

import re

from fabricmap.plugin import Lines, Text
from fabricmap.providers.cables.plan import CablePlan, Place

_DEVICE = re.compile(r"([\w.-]++)\s++([\w./-]++)(?:\s++CFG\s*+:.*)?", re.IGNORECASE)
_LINK = re.compile(r"(\S++)\s++-(?:([\w.-]*?)-)?>\s++([\w.-]++)\s++(\S++)\s++(\S++)")
_ARROW = re.compile(r"^[ \t]*+\S++[ \t]++-(?:[\w.-]{0,20})>[ \t]", re.MULTILINE)


def is_topo(text: Text) -> bool:
    return bool(_ARROW.search(text.content))


def read_topo(text: Text, plan: CablePlan) -> None:
    """Read each line `TYPE NAME`, and below it a `PORT -4x-50G-> TYPE NAME PORT` for each cable."""
    lines = Lines(text, "`PORT -> TYPE NAME PORT`, below a line `TYPE NAME`", irrelevant="#.*")
    plan.texts.append(lines)
    device = ""
    for number, line in lines:
        code, place = line.partition("#")[0].strip(), Place(lines, number)
        if device and (link := _LINK.fullmatch(code)):
            port, rate, kind, name, far_port = link.groups("")
            plan.add((device, port), (name, far_port), rate, place)
        elif heading := _DEVICE.fullmatch(code):
            kind, name = heading.groups()
            device = name
        else:
            continue
        lines.use(number)
        if kind.upper().startswith("HCA"):
            plan.set_role(name, True, place)
    lines.refuse_unread()
