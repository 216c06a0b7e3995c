"""Reads the forms that have a line for each port: `ibnetdiscover -p`, and `iblinkinfo`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from fabricmap.plugin import Lines

_END = r"(SW|CA|RT)\s++\d++\s++(\d{1,3})\s++0x([0-9a-f]{16})"
_CABLED_PORT = re.compile(
    rf"{_END}([^'-]*+)-\s++{_END}\s++\(\s++'(.{{0,255}}?)' - '(.{{0,255}})' \)"
)
_FREE_PORT = re.compile(rf"{_END}[\w\s?]*+'.*'")

_GUID = r"0x[0-9a-f]{16}"
_HEADING = re.compile(rf"(?:Switch:? ++(?P<guid>{_GUID})|CA:) ?(?P<name>.*):")
_LINK = re.compile(
    rf'(?:(?P<guid>{_GUID})\s++(?:"(?P<name>.{{0,255}}?)"\s++)?)?'
    r"(?P<lid>\d++)\s++(?P<port>\d{1,3})\[[\d ]*+\]\s*+==\((?P<state>[^=]*)\)==>\s*+"
    rf"(?:(?:{_GUID}\s++)?(?P<far_lid>\d++)\s++(?P<far_port>\d{{1,3}}))?"
    r'\[[\d ]*+\]\s*+"(?P<far_name>.{0,255})"\s*+\([^"]*\)'
)
_RATE = re.compile(r"\s*+(\d++)X\s++([\d.]++) Gbps")
# iblinkinfo gives a lane's signalling rate, where ibnetdiscover gives the speed's name.
_SPEEDS = {"2.5": "SDR", "5.0": "DDR", "10.0": "QDR", "14.0625": "FDR", "25.78125": "EDR"}
_SPEEDS |= {"53.125": "HDR", "106.25": "NDR", "212.5": "XDR"}


class Port(NamedTuple):
    kind: str  # SW, CA or RT
    guid: str  # 16 hex digits: the switch's GUID, or an adapter port's own
    number: str
    description: str


class Link(NamedTuple):
    """A cable, as the line of its `near` end describes it."""

    near: Port
    far: Port
    rate: str


class Incomplete(Exception):
    """Lines are missing from a capture. The arguments are the problem and its line number."""


def read_links(lines: Lines) -> Iterator[Link]:
    """Yield a link for each line of a cabled port, and use the lines of the other ports."""
    for _, line in lines.matching(_CABLED_PORT):
        kind, port, guid, rate, far_kind, far_port, far_guid, name, far_name = line.groups()
        yield Link(Port(kind, guid, port, name), Port(far_kind, far_guid, far_port, far_name), rate)
    for _ in lines.matching(_FREE_PORT):
        pass
    yield from _link_info(lines)


def _link_info(lines: Lines) -> Iterator[Link]:
    """Read the output of `iblinkinfo`.

    Its default form gives only the far end's LID, so each far end is looked up by that end's own
    line.
    """
    ends: dict[tuple[str, ...], tuple[Port, str, int]] = {}  # by both ends' LID, port and name
    numbers = defaultdict(set)
    heading = None
    for number, line in lines:
        link = _LINK.fullmatch(line.strip())
        if link and link["name"] is not None:  # `iblinkinfo -l`, which has no headings
            kind, guid, name = "", link["guid"], link["name"]
        elif link and heading and bool(heading["guid"]) != bool(link["guid"]):
            kind, guid = ("SW", heading["guid"]) if heading["guid"] else ("CA", link["guid"])
            name = heading["name"]
        else:
            if heading := _HEADING.fullmatch(line.strip()):
                lines.use(number)
            continue
        lines.use(number)
        port = Port(kind, guid[2:], link["port"], name.strip())
        numbers[port.guid].add(port.number)
        if link["far_port"]:
            near = link["lid"], port.number, port.description
            both = *near, link["far_lid"], link["far_port"], link["far_name"].strip()
            other, _, earlier = ends.setdefault(both, (port, _rate(link["state"]), number))
            if other != port:
                problem = (
                    f"cannot be told from the cable on line {earlier}; save the output of "
                    "ibnetdiscover instead"
                )
                raise lines.text.fault(problem, number)
        elif "LinkUp" in link["state"]:
            lines.leave_out(number, "the link is up, but its far end did not answer")

    def with_kind(port: Port) -> Port:
        """Fill in a port's kind. Only a switch has several ports under one GUID."""
        return port._replace(kind=port.kind or ("SW" if len(numbers[port.guid]) > 1 else "CA"))

    for key, (port, rate, number) in ends.items():
        if not (far := ends.get((*key[3:], *key[:3]))):
            raise Incomplete(f"the far end {key[5][:80]!r} has no line for this cable", number)
        yield Link(with_kind(port), with_kind(far[0]), rate)


def _rate(state: str) -> str:
    rate = _RATE.match(state)
    speed = "FDR10" if "FDR10" in state else rate and _SPEEDS.get(rate[2])
    return f"{rate[1]}x{speed}" if rate and speed else ""
