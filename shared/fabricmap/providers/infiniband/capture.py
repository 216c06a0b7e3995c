"""Reads the output of `ibnetdiscover`, in its default, `-g`, `--full` and `-p` forms.

It lists every cable at both ends. Ends that disagree mean that a part of the text is lost.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from fabricmap.errors import BadInput
from fabricmap.inputs.text import Text

# Each pattern starts at a line break: that is fast, and no description can pass for a line.
_RECORD = re.compile(
    r'\n[ \t]*+(?:Switch[ \t]++\d++[ \t]++"(S-[0-9a-f]{16})"(.*+)'
    r'|(?:Ca|Rt)[ \t]++\d++[ \t]++"([HR]-[0-9a-f]{16})".*+(\s++\[[^"\n]*+"S-)?)'
)
_TO_SWITCH = re.compile(r'\n[ \t]*+\[[^"\n]*+"(S-[0-9a-f]{16})".*+')
_TO_ADAPTER = re.compile(
    r'\n[ \t]*+\[[^"\n]*+"(H-[0-9a-f]{16})"[^(\n]*+\(([0-9a-f]{1,16})\)[^"\n]*+"(.*)".*+'
)
_END = r"(SW|CA|RT)[ \t]++\d++[ \t]++(\d{1,3})[ \t]++0x([0-9a-f]{16})"
_PORT_LINE = re.compile(
    rf"^[ \t]*+{_END}[^'\n-]*+-[ \t]++{_END}[ \t]++\([ \t]++'(.{{0,255}}?)' - '(.{{0,255}})' \)",
    re.MULTILINE,
)


class Listed(NamedTuple):
    """A switch and its cables."""

    description: str
    peers: list[str]  # `S-GUID`
    adapters: list[tuple[str, str, str]]  # `H-GUID`, the port's GUID in hex, the description


Capture = dict[str, Listed]  # by `S-GUID`


def parse_capture(text: Text) -> Capture:
    """The text may hold several runs, on one subnet or on many."""
    capture: Capture = {}
    for id_, listed in chain(_records(text), _port_lines(text)):
        add_switch(capture, id_, listed)
    if not capture:
        raise text.fault(_why_empty(text.content))
    _check_both_ends(text, capture)
    return capture


def add_switch(capture: Capture, id_: str, listed: Listed) -> None:
    """A switch that is listed again has every cable that either listing shows, once."""
    if earlier := capture.get(id_):
        peers = Counter(earlier.peers) | Counter(listed.peers)
        adapters = {adapter[1]: adapter for adapter in (*earlier.adapters, *listed.adapters)}
        listed = Listed(listed.description, list(peers.elements()), list(adapters.values()))
    capture[id_] = listed


def _records(text: Text) -> Iterator[tuple[str, Listed]]:
    content = text.content
    if _RECORD.match("\n" + content[:200]):
        content = "\n" + content
    recorded, cabled, listed = set(), set(), set[str]()
    for record, following in pairwise(chain(_RECORD.finditer(content), [None])):
        assert record
        switch, rest, adapter, to_switch = record.groups()
        if switch:
            lines = record.end(), following.start() if following else len(content)
            peers = list(map(sys.intern, _TO_SWITCH.findall(content, *lines)))
            adapters = _TO_ADAPTER.findall(content, *lines)
            listed.update([each[0] for each in adapters])
            yield switch, Listed(rest.partition('"')[2].rpartition('"')[0], peers, adapters)
        else:
            recorded.add(adapter)
            if to_switch and adapter[0] == "H":
                cabled.add(adapter)
    if absent := listed - recorded:
        raise _damaged(text, min(absent), "is cabled to a switch, but has no record")
    if unlisted := cabled - listed:
        raise _damaged(text, min(unlisted), "has a cable that no switch lists")


def _port_lines(text: Text) -> Iterator[tuple[str, Listed]]:
    if "' - '" not in text.content:
        return
    switches: Capture = {}
    seen, unanswered = set(), {}
    for line in _PORT_LINE.finditer(text.content):
        kind, port, guid, far_kind, far_port, far_guid, description, far_description = line.groups()
        near, far = f"{guid}/{port}", f"{far_guid}/{far_port}"
        if near in seen:
            continue
        seen.add(near)
        unanswered.pop(near, None)
        if far not in seen:
            unanswered[far] = far_guid
        if kind == "SW":
            listed = switches.setdefault(f"S-{guid}", Listed(description, [], []))
            if far_kind == "SW":
                listed.peers.append(sys.intern(f"S-{far_guid}"))
            elif far_kind == "CA":
                # This form lacks the adapter's own GUID. Ports, where theirs differ, count from it.
                adapter = f"H-{max(0, int(far_guid, 16) - int(far_port)):016x}"
                listed.adapters.append((adapter, far_guid.lstrip("0") or "0", far_description))
    if unanswered:
        raise _damaged(text, f"0x{min(unanswered.values())}", "has a cable, but no line for it")
    yield from switches.items()


def _check_both_ends(text: Text, capture: Capture) -> None:
    listed_by: dict[str, list[str]] = {id_: [] for id_ in capture}
    try:
        for id_, listed in capture.items():
            for peer in listed.peers:
                listed_by[peer].append(id_)
    except KeyError:
        raise _damaged(text, peer, "is cabled to a switch, but has no record") from None
    for id_, listed in capture.items():
        if one_sided := set(listed_by[id_]).difference(listed.peers):
            raise _damaged(text, id_, f"does not list its cable to {min(one_sided)}")


def _damaged(text: Text, guid: str, problem: str) -> BadInput:
    line = text.line_at(max(0, text.content.find(guid)))
    advice = "the capture is cut short or damaged; save the whole output of ibnetdiscover"
    return text.fault(f"{guid} {problem}: {advice}", line)


def _why_empty(content: str) -> str:
    start = content[:100_000]
    if not start.strip():
        return "is empty"
    if re.search(r"^(Ca|Switch)[ \t]+: 0x", start, re.MULTILINE):
        return "lists no cables; run ibnetdiscover without -l, -H or -S"
    if _RECORD.search("\n" + start):
        return "lists no switch; is the adapter's port up, and cabled to one?"
    if re.search(r"^\S+: +(Switch|Ca|SW|CA)\s", start, re.MULTILINE):
        return "has a host name before each line; save it again with `pdsh -N`"
    return "is not the output of ibnetdiscover, in its default, -g, --full or -p form"
