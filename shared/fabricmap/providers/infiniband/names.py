"""Works out each adapter's host, and each switch's name, from their descriptions."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

from fabricmap.plugin import Finding, Lines, Text
from fabricmap.plugin.cables import (
    Cable,
    Cabling,
    Switch,
    Wiring,
    end,
    parse_rate,
    switch_name,
    usual_spellings,
)
from fabricmap.providers.infiniband.capture import Capture

NameMap = Mapping[int, str]  # GUID -> description

_HOST = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}")
# Matches a host's default name before it is given its own, and an adapter's name without a host's
# name before it.
_PLACEHOLDER = re.compile(r"localhost(\..*)?|ubuntu|debian|hca-\d+|mlx\d_\d+|ibp\d+s\w+", re.I)
_VENDOR = re.compile(r"\b(Mellanox|NVIDIA|QLogic|Intel|Voltaire|ConnectX\w*|BlueField\w*)\b(?!-)")
_IN_SWITCH = "Aggregation Node"  # SHARP's engine shows as an adapter

_GUID = r"(?:0x|[HSR]-)([0-9a-f]{1,16})|([0-9a-f]{16}|[0-9a-f]{2,4}(?::[0-9a-f]{2,4}){3,7})"
_ENTRY = re.compile(
    rf"""(["']?)(?:{_GUID})\1[\s,;=]++(?:"([^"]*+)"|'([^']*+)'|([^#"',;]++))\s*+(?:[#,;].*)?""",
    re.IGNORECASE,
)
_LIKE_GUID = re.compile(r"0x[0-9a-f]|[0-9a-f:]{12}", re.I)


def parse_name_map(text: Text) -> tuple[dict[int, str], list[Finding]]:
    """Read a GUID and a name from each line. A title above the first entry gives a finding."""
    names: dict[int, str] = {}
    example = 'a GUID and a name: 0x0002c90300080e84 "node1"'
    lines = Lines(text, example, irrelevant=r"#.*|[,;\s]*|(?i:\W*(?:node.?)?guid\W.*)")
    for number, line in lines:
        entry = _ENTRY.fullmatch(line.strip())
        digits = (entry[2] or entry[3]).replace(":", "") if entry else ""
        name = (entry[4] or entry[5] or entry[6] or "").strip() if entry else ""
        if name and len(digits) <= 16:
            lines.use(number)
            if (other := names.setdefault(int(digits, 16), name)) != name:
                raise text.fault(f"this GUID already has the name {other[:80]!r}", number)
        elif not names and not _LIKE_GUID.search(line):
            lines.leave_out(number, "it is above the first GUID, and is taken for a title")
    lines.refuse_unread()
    if not names:
        raise text.fault('holds no GUID and name, such as: 0x0002c90300080e84 "node1"')
    return names, lines.findings()


def name_cabling(capture: Capture, names: NameMap) -> tuple[Cabling, list[Finding]]:
    """Name the hosts on each switch.

    Adapters whose description names no host are left out, with a finding for each such description.
    """
    return _named(capture, names)[:2]


def name_wiring(capture: Capture, names: NameMap) -> tuple[Cabling, list[Finding], Wiring]:
    """Do what `name_cabling` does, and also list each cable.

    The capture must have been read `with_cables`.
    """
    cabling, findings, left_out = _named(capture, names)
    cables, make = [], tuple.__new__  # twice as fast as Cable()
    for id_, listed in capture.items():
        columns = zip(listed.ports, listed.descriptions, listed.sockets, strict=True)
        named = (column for column in columns if column[0] not in left_out)
        for host, (_, description, (port, far, rate)) in zip(
            cabling[id_].hosts, named, strict=True
        ):
            adapter = _adapter(description.strip().partition(" ")[2], far)
            cables.append(make(Cable, (host, adapter, id_, port, *parse_rate(rate))))
        cables += [
            make(Cable, (id_, a, peer, b, *parse_rate(rate))) for a, peer, b, rate in listed.trunks
        ]
    hosts = {host for switch in cabling.values() for host in switch.hosts}
    return (
        cabling,
        findings,
        Wiring(cables, cabling, hosts, {i: s.name for i, s in cabling.items()}),
    )


@lru_cache(maxsize=256)
def _adapter(words: str, port: str) -> str:
    """Return an adapter's name, such as `mlx5_0`, or `mlx4_0:2` for its second port.

    A factory description gives "".
    """
    name = words.strip()
    if not name or " " in name:
        return ""
    return name if port in ("", "1") else f"{name}:{port}"


def _named(capture: Capture, names: NameMap) -> tuple[Cabling, list[Finding], set[int]]:
    cabling, left_out = {}, set()
    unnamed = defaultdict(list)
    host_in = _HostNames()
    for id_, listed in capture.items():
        hosts = []
        name = switch_name(names.get(int(id_[2:], 16), listed.description))
        columns = zip(listed.adapters, listed.ports, listed.descriptions, strict=True)
        for adapter, port, description in columns:
            mapped = names and (names.get(port) or names.get(int(adapter, 16)))
            word, _, rest = (mapped or description).strip().partition(" ")
            host = host_in[word]
            if mapped and _HOST.fullmatch(word) and not _VENDOR.match(word):
                hosts.append(word)
            elif host and not (" " in rest and _VENDOR.search(rest)):
                hosts.append(host)
            else:
                left_out.add(port)
                if _IN_SWITCH not in description:
                    socket = listed.sockets[listed.ports.index(port)][0] if listed.sockets else ""
                    where = end(name if name and " " not in name else id_, socket)
                    unnamed[" ".join((mapped or description).split())].append((port, where))
        cabling[id_] = Switch(name, hosts, listed.peers)
    if usual := usual_spellings({host for switch in cabling.values() for host in switch.hosts}):
        for switch in cabling.values():
            switch.hosts = [usual.get(host, host) for host in switch.hosts]
    return cabling, [_unnamed_finding(*pair) for pair in sorted(unnamed.items())], left_out


def host_and_adapter(description: str, port: str) -> tuple[str, str] | None:
    """Split a description into its host and its adapter, both "" if it names no host.

    Return None for SHARP's aggregation node, which is not an adapter.
    """
    if _IN_SWITCH in description:
        return None
    word, _, rest = description.strip().partition(" ")
    host = "" if " " in rest and _VENDOR.search(rest) else _HostNames()[word]
    return host, host and _adapter(rest, port)


class _HostNames(dict[str, str]):
    """Maps a description's first word to itself if it can be a host's name, and else to "".

    Each word is checked once, for all of that host's adapters.
    """

    def __missing__(self, word: str) -> str:
        named = _HOST.fullmatch(word) and not (_PLACEHOLDER.fullmatch(word) or _VENDOR.match(word))
        self[word] = word if named else ""
        return self[word]


def _unnamed_finding(description: str, ports: list[tuple[int, str]]) -> Finding:
    """Name each adapter's GUID, and the switch and port that it is cabled to."""
    guids = ", ".join(f"{port:#018x} on {where}" for port, where in sorted(ports)[:8])
    more = f" and {len(ports) - 8:,} more" if len(ports) > 8 else ""
    return Finding(
        "unnamed",
        f"the description {description[:80]!r} names no host, so these adapters are left out: "
        f"{guids}{more}. Jobs cannot be placed by topology on a host that has no other adapter. "
        "Run rdma-ndd on the hosts, or put the port GUIDs in a nodeNameMap",
    )
