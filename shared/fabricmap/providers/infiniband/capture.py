"""Reads the output of `ibnetdiscover` (default, `-g`, `--full` or `-p`) or of `iblinkinfo`.

Both list every cable at both ends. Ends that disagree mean that a part of the text is lost.
"""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from operator import itemgetter
from sys import intern
from typing import NamedTuple

from fabricmap.plugin import Finding, Lines, Text
from fabricmap.providers.infiniband.port_lists import Incomplete, Link, read_links

# A large capture has a million lines, so these patterns read whole records at a time. Each starts
# with a literal, which is fast, and takes the rest of its line, so that a host's description cannot
# pass for a record or a cable. `_RECORD` also finds all lines but cables, comments and GUIDs.
_RECORD = re.compile(
    r'\n[ \t]*+(?:Switch[ \t]++\d++[ \t]++"(S-[0-9a-f]{16})"(.*+)(?>(?:\n\[.*+)*)'
    r'|(Ca|Rt)[ \t]++\d++[ \t]++"(?:R-|H-([0-9a-f]{16})".*+(\s++\[[^"\n]*+"S-)?)'
    r".*+(?>(?:\n++[a-z]++=0x.*+)*)"
    r"|(ibwarn:)|(?![\[#]|[a-z]++=0x).)"
)
_CABLE_LINE = re.compile(r"\n[ \t]*+\[.*+")
_IRRELEVANT = (
    rf'{Lines.PROMPT}|Non-Chassis Nodes|Chassis \d++.*|Hostname: .*|\[\d++\][^"]*+"R-.*'
    r"|DR path .*"  # the progress that `-s` prints
)
_TO_SWITCH = re.compile(r'\n[^"\n]*+"(S-.{16})".*+')
_TO_ADAPTER = re.compile(r'"H-([0-9a-f]{16})"[^("\n]*+\(([0-9a-f]{1,16})\)[^"\n]*+"(.*)"')
# The same lines, with both ports and the rate.
_NEAR, _FAR = r'\n[ \t]*+(?>(?:\[(\d++)\])?)[^"\n]*+', r"(?>(?:\[(\d++)\])?)"
_RATE = r"(?>(?:[ \t]++lid[ \t]++\d++[ \t]++(\w++))?)"
_TRUNK = re.compile(rf'{_NEAR}"(S-.{{16}})"{_FAR}(?:.*"{_RATE})?')
_HOST_LINK = re.compile(
    rf'{_NEAR}"H-([0-9a-f]{{16}})"{_FAR}[^("\n]*+\(([0-9a-f]{{1,16}})\)[^"\n]*+"(.*)"{_RATE}'
)

Row = tuple[str, str, str]  # an adapter's GUID, its port's GUID, its description
Socket = tuple[str, str, str]  # for each Row: the switch's port, the adapter's port, the rate
Trunk = tuple[str, str, str, str]  # the switch's port, its peer, the peer's port, the rate


class Listed(NamedTuple):
    """A switch and its cables. Cables to adapters are three columns, which halves their memory."""

    description: str
    peers: list[str]  # `S-GUID`
    adapters: tuple[str, ...]  # GUIDs, in hex
    ports: "array[int]"  # the GUIDs of the adapters' ports
    descriptions: tuple[str, ...]
    # These two are filled only if the capture is read `with_cables`.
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


def parse_capture(text: Text, with_cables: bool = False) -> tuple[Capture, list[Finding]]:
    """Return the switches, and findings for the lines that were not understood.

    The text may hold several runs, on one subnet or on many.
    """
    capture: Capture = {}
    lines = Lines(text, "output of ibnetdiscover or iblinkinfo", _IRRELEVANT)
    try:
        for id_, listed in _records(lines, with_cables):
            add_switch(capture, id_, listed)
        for id_, listed in _switches_of(text, read_links(lines)):
            add_switch(capture, id_, listed)
        _check_both_ends(text, capture)
    except Incomplete as error:
        problem, line = error.args
        advice = "the capture is cut short or damaged; save the tool's whole output, of every port"
        causes = "".join(f"\n{finding.message}" for finding in lines.findings())
        raise text.fault(f"{problem}: {advice}{causes}", line) from None
    if not capture:
        raise text.fault(_why_empty(text.content))
    return capture, lines.findings()


def add_switch(capture: Capture, id_: str, listed: Listed) -> None:
    """Add a switch to a capture. If it is there already, merge the cables of both listings."""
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


def _records(lines: Lines, with_cables: bool) -> Iterator[tuple[str, Listed]]:
    """Yield each switch's record. The lines of other forms, and damaged ones, stay unread."""
    text = lines.text
    content = text.content if text.content.startswith("#") else "\n" + text.content
    recorded: dict[str, bool] = {}  # whether each adapter that a switch lists has its own record
    # Adapters whose record came before any switch listed them, and whether that record has a cable
    # to a switch.
    early: dict[str, bool] = {}
    others: list[int] = []  # the offset of the line end before each line that is not understood
    switch: re.Match[str] | None = None
    for record in chain(_RECORD.finditer(content), [None]):
        id_, _, kind, adapter, to_switch, warning = record.groups() if record else (None,) * 6
        if switch and not warning:  # Any other line ends a record: it may be a damaged heading.
            end = record.start() if record else len(content)
            listed = _switch(switch, end, with_cables, others)
            for guid in listed.adapters:
                recorded.setdefault(guid, False)
            yield switch[1], listed
            switch = None
        if adapter in recorded:
            recorded[adapter] = True
        elif adapter:
            early[adapter] = bool(to_switch)
        elif id_:
            switch = record
        elif record and not kind:
            others.append(record.start())
    lines.use_all_but(offset + 1 - (len(content) - len(text.content)) for offset in others)
    for adapter, found in recorded.items():
        if not found and adapter not in early:
            raise _damaged(text, f"H-{adapter}", "is cabled to a switch, but has no record")
    for adapter, cabled in early.items():
        if cabled and adapter not in recorded:
            raise _damaged(text, f"H-{adapter}", "has a cable that no switch lists")


def _switch(heading: re.Match[str], end: int, with_cables: bool, others: list[int]) -> Listed:
    """Read the cables from a switch's heading to `end`, and add any that is damaged to `others`."""
    span = heading.string, heading.end(2), end
    description = heading[2].partition('"')[2].rpartition('"')[0]
    to_switch, to_adapter = (_TRUNK, _HOST_LINK) if with_cables else (_TO_SWITCH, _TO_ADAPTER)
    trunks, links = to_switch.findall(*span), to_adapter.findall(*span)
    if len(trunks) + len(links) != heading.string.count("\n[", *span[1:]):
        others += (
            line.start()
            for line in _CABLE_LINE.finditer(*span)
            if not (to_switch.match(line[0]) or to_adapter.search(line[0]))
        )
    if not with_cables:
        return Listed.of(description, trunks, links)
    return Listed.of(
        description,
        map(itemgetter(1), trunks),
        map(itemgetter(1, 3, 4), links),
        [(intern(port), far, intern(rate)) for port, _, far, _, _, rate in links],
        [
            (intern(port), intern(peer), intern(far), intern(rate))
            for port, peer, far, rate in trunks
            if heading[1] < peer
        ],
    )


def _switches_of(text: Text, links: Iterable[Link]) -> Iterator[tuple[str, Listed]]:
    """Gather each switch's cables from a form that has a line for each port."""
    switches: dict[str, tuple[str, list[str], list[Row], list[Socket], list[Trunk]]] = {}
    seen = set()
    unlisted_ends: set[tuple[str, str]] = set()  # far ends whose own line has not come yet
    for near, far, rate in links:
        if (near.guid, near.number) in seen:
            continue
        seen.add((near.guid, near.number))
        unlisted_ends.discard((near.guid, near.number))
        if (far.guid, far.number) not in seen:
            unlisted_ends.add((far.guid, far.number))
        if near.kind == "SW":
            _, peers, rows, sockets, trunks = switches.setdefault(
                f"S-{near.guid}", (near.description, [], [], [], [])
            )
            if far.kind == "SW":
                peers.append(f"S-{far.guid}")
                trunks += [(near.number, peers[-1], far.number, rate)] * (near.guid < far.guid)
            elif far.kind == "CA":
                # These forms lack the adapter's own GUID. Derive it from the port's GUID, which is
                # the adapter's plus the port's number.
                adapter = f"{max(0, int(far.guid, 16) - int(far.number)):016x}"
                rows.append((adapter, far.guid, far.description))
                sockets.append((near.number, far.number, rate))
    if unlisted_ends:
        raise _damaged(text, f"0x{min(unlisted_ends)[0]}", "has a cable, but no line for it")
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


def _damaged(text: Text, guid: str, problem: str) -> Incomplete:
    return Incomplete(f"{guid} {problem}", text.line_at(max(0, text.content.find(guid))))


def _why_empty(content: str) -> str:
    start = content[:100_000]
    if not start.strip():
        return "is empty"
    if re.search(r"^(Ca|Switch)[ \t]+: 0x", start, re.MULTILINE):
        return "lists no cables; run ibnetdiscover without -l, -H or -S"
    if re.search(r'^\s*+(Ca|Rt)\s++\d++\s++"|^\s*+CA: ', start, re.MULTILINE):
        return "lists no switch; is the adapter's port up, and cabled to one?"
    if re.search(r"^\S+: +(Switch|Ca|SW|CA):?\s", start, re.MULTILINE):
        return "has a host name before each line; save it again with `pdsh -N`"
    return "is not the output of ibnetdiscover (default, -g, --full or -p) or of iblinkinfo"
