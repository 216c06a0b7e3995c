"""Reads the output of `ibnetdiscover`, in its default, `-g`, `--full` and `-p` forms.

It lists every cable at both ends. Ends that disagree mean that a part of the text is lost.
"""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise, repeat
from operator import itemgetter
from sys import intern
from typing import NamedTuple

from fabricmap.plugin import BadInput, Text

# Each pattern starts with a literal, which is fast, and takes the rest of its line, so that
# a host's description cannot pass for a record or a cable.
_RECORD = re.compile(
    r'\n[ \t]*+(?:Switch[ \t]++\d++[ \t]++"(S-[0-9a-f]{16})"(.*+)'
    r'|(?:Ca|Rt)[ \t]++\d++[ \t]++"(?:R-|H-([0-9a-f]{16})".*+(\s++\[[^"\n]*+"S-)?))'
)
_TO_SWITCH = re.compile(r'\n[^"\n]*+"(S-.{16})".*+')
_TO_ADAPTER = re.compile(r'"H-([0-9a-f]{16})"[^("\n]*+\(([0-9a-f]{1,16})\)[^"\n]*+"(.*)"')
# The same lines, with both ports and the rate.
_NEAR, _FAR = r'\n[ \t]*+(?:\[(\d++)\])?+[^"\n]*+', r"(?:\[(\d++)\])?+"
_RATE = r"(?:[ \t]++lid[ \t]++\d++[ \t]++(\w++))?+"
_TRUNK = re.compile(rf'{_NEAR}"(S-.{{16}})"{_FAR}(?:.*"{_RATE})?')
_HOST_LINK = re.compile(
    rf'{_NEAR}"H-([0-9a-f]{{16}})"{_FAR}[^("\n]*+\(([0-9a-f]{{1,16}})\)[^"\n]*+"(.*)"{_RATE}'
)
_END = r"(SW|CA|RT)[ \t]++\d++[ \t]++(\d{1,3})[ \t]++0x([0-9a-f]{16})"
_PORT_LINE = re.compile(
    rf"^[ \t]*+{_END}([^'\n-]*+)-[ \t]++{_END}[ \t]++\([ \t]++'(.{{0,255}}?)' - '(.{{0,255}})' \)",
    re.MULTILINE,
)

Row = tuple[str, str, str]  # an adapter's GUID, its port's GUID, its description
Socket = tuple[str, str, str]  # of a row: the switch's port, the adapter's port, the rate
Trunk = tuple[str, str, str, str]  # the switch's port, its peer, the peer's port, the rate


class Listed(NamedTuple):
    """A switch and its cables. Those to adapters are three columns, which halves their memory."""

    description: str
    peers: list[str]  # `S-GUID`
    adapters: tuple[str, ...]  # GUIDs, in hex
    ports: "array[int]"  # the GUIDs of the adapters' ports
    descriptions: tuple[str, ...]
    # Only where the cables are kept:
    sockets: Sequence[Socket] = ()
    trunks: Sequence[Trunk] = ()  # each is listed at the end with the lower GUID

    @classmethod
    def of(
        cls,
        description: str,
        peers: Iterable[str],
        rows: Iterable[Row],
        sockets: Sequence[Socket] = (),
        trunks: Sequence[Trunk] = (),
    ) -> "Listed":
        adapters, ports, descriptions = tuple(zip(*rows, strict=True)) or ((), (), ())
        guids = array("Q", map(int, ports, repeat(16)))
        peers = list(map(intern, peers))
        return cls(description, peers, adapters, guids, descriptions, sockets, trunks)

    def rows(self) -> Iterator[Row]:
        return zip(self.adapters, map(hex, self.ports), self.descriptions, strict=True)


Capture = dict[str, Listed]  # by `S-GUID`


def parse_capture(text: Text, with_cables: bool = False) -> Capture:
    """The text may hold several runs, on one subnet or on many."""
    capture: Capture = {}
    for id_, listed in chain(_records(text, with_cables), _port_lines(text)):
        add_switch(capture, id_, listed)
    if not capture:
        raise text.fault(_why_empty(text.content))
    _check_both_ends(text, capture)
    return capture


def add_switch(capture: Capture, id_: str, listed: Listed) -> None:
    """A switch that is listed again has every cable that either listing shows, once."""
    if earlier := capture.get(id_):
        peers = Counter(earlier.peers) | Counter(listed.peers)
        rows = {row[1]: row for row in chain(earlier.rows(), listed.rows())}
        both = earlier, listed
        sockets = dict(
            pair for capture in both for pair in zip(capture.ports, capture.sockets, strict=False)
        )
        trunks = list({trunk[0]: trunk for capture in both for trunk in capture.trunks}.values())
        listed = Listed.of(
            listed.description, peers.elements(), rows.values(), list(sockets.values()), trunks
        )
    capture[id_] = listed


def _records(text: Text, with_cables: bool) -> Iterator[tuple[str, Listed]]:
    content = text.content
    if _RECORD.match("\n" + content[:200]):
        content = "\n" + content
    recorded: dict[str, bool] = {}  # for each adapter that a switch lists
    early: dict[str, bool] = {}  # records that came before any such switch: is one named there?
    for record, following in pairwise(chain(_RECORD.finditer(content), [None])):
        assert record
        switch, rest, adapter, to_switch = record.groups()
        if adapter in recorded:
            recorded[adapter] = True
        elif adapter:
            early[adapter] = bool(to_switch)
        elif switch:
            lines = record.end(), following.start() if following else len(content)
            description = rest.partition('"')[2].rpartition('"')[0]
            if with_cables:
                trunks, links = _TRUNK.findall(content, *lines), _HOST_LINK.findall(content, *lines)
                listed = Listed.of(
                    description,
                    map(itemgetter(1), trunks),
                    map(itemgetter(1, 3, 4), links),
                    [(intern(port), far, intern(rate)) for port, _, far, _, _, rate in links],
                    [
                        (intern(port), intern(peer), intern(far), intern(rate))
                        for port, peer, far, rate in trunks
                        if switch < peer
                    ],
                )
            else:
                peers, rows = (
                    _TO_SWITCH.findall(content, *lines),
                    _TO_ADAPTER.findall(content, *lines),
                )
                listed = Listed.of(description, peers, rows)
            for adapter in listed.adapters:
                recorded.setdefault(adapter, False)
            yield switch, listed
    for adapter, found in recorded.items():
        if not found and adapter not in early:
            raise _damaged(text, f"H-{adapter}", "is cabled to a switch, but has no record")
    for adapter, cabled in early.items():
        if cabled and adapter not in recorded:
            raise _damaged(text, f"H-{adapter}", "has a cable that no switch lists")


def _port_lines(text: Text) -> Iterator[tuple[str, Listed]]:
    if "'" not in text.content:
        return
    switches: dict[str, tuple[str, list[str], list[Row], list[Socket], list[Trunk]]] = {}
    seen = set()
    unlisted_ends: dict[str, str] = {}  # far ends whose own line has not come yet
    for line in _PORT_LINE.finditer(text.content):
        kind, port, guid, rate, far_kind, far_port, far_guid, description, far_description = (
            line.groups()
        )
        near, far = f"{guid}/{port}", f"{far_guid}/{far_port}"
        if near in seen:
            continue
        seen.add(near)
        unlisted_ends.pop(near, None)
        if far not in seen:
            unlisted_ends[far] = far_guid
        if kind == "SW":
            _, peers, rows, sockets, trunks = switches.setdefault(
                f"S-{guid}", (description, [], [], [], [])
            )
            if far_kind == "SW":
                peers.append(f"S-{far_guid}")
                trunks += [(port, peers[-1], far_port, rate)] * (guid < far_guid)
            elif far_kind == "CA":
                # This form lacks the adapter's own GUID. Ports, where theirs differ, count from it.
                adapter = f"{max(0, int(far_guid, 16) - int(far_port)):016x}"
                rows.append((adapter, far_guid, far_description))
                sockets.append((port, far_port, rate))
    if unlisted_ends:
        raise _damaged(text, f"0x{min(unlisted_ends.values())}", "has a cable, but no line for it")
    yield from ((id_, Listed.of(*parts)) for id_, parts in switches.items())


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
