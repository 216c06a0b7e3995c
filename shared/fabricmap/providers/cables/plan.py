"""Gathers a plan's cables, whatever its form, and refuses a plan that contradicts itself."""

import re
from functools import lru_cache
from typing import NamedTuple

from fabricmap.plugin import MAX_NAME_LENGTH, BadInput, Finding, Lines
from fabricmap.plugin.cables import (
    MAX_CABLES,
    Cable,
    Wiring,
    parse_rate,
    switch_name,
    usual_spellings,
)

End = tuple[str, str]  # a device and its port

_NUMBERED = re.compile(r"(?:port\s*|p|#)?(\d+)", re.IGNORECASE)
_ADAPTER_PORT = re.compile(r"(mlx\d_\d+)/P(\d)", re.IGNORECASE)
_HOST_AND_ADAPTER = re.compile(r"(\S++) ++(mlx\d_\w+|hca-\d+|ib[ps]\d\w*|hfi1_\d+)", re.IGNORECASE)
# What people type, and what a spreadsheet's failed formula shows, where a name is not known.
_PLACEHOLDER = re.compile(
    r"[\W_]*+|#.*|0|tb[acd]|todo|n/?[ac]|none|null|unknown|spare|empty|unused|reserved"
    r"|not (?:connected|used)",
    re.IGNORECASE,
)
_FACTORY_DESCRIPTION = "Mellanox Technologies"
_NOT_IN_A_NAME = re.compile('["\x00-\x1f\ufffd]')


class Place(NamedTuple):
    """The line of a plan on which a cable or a role is given."""

    lines: Lines
    number: int

    def fault(self, problem: str) -> BadInput:
        return self.lines.text.fault(problem, self.number)

    def leave_out(self, reason: str) -> None:
        self.lines.leave_out(self.number, reason)

    def seen_from(self, other: "Place") -> str:
        """Describe this line for a message about `other`, naming the sheet if it differs."""
        sheet = "" if self.lines is other.lines else f" of {self.lines.text.origin}"
        return f"line {self.number}{sheet}"


class CablePlan:
    """The cables and the roles that the readers of a plan have found.

    Attributes:
        texts: The record of each text that was read. A workbook has one for each sheet.
        findings: What else was left out, such as a whole sheet.
    """

    def __init__(self, origin: str) -> None:
        self.texts: list[Lines] = []
        self.findings: list[Finding] = []
        self._origin = origin
        self._cables: list[tuple[Cable, Place, bool]] = []
        self._roles: dict[tuple[str, bool], Place] = {}
        self._spellings: dict[str, tuple[str, Place]] = {}

    def add(self, near: End, far: End, rate: str, place: Place, *, splits: bool = False) -> None:
        """Add a cable. With `splits`, a port may have several far ends, as on a breakout cable."""
        for device, _ in (near, far):
            if problem := _why_no_device(device):
                place.leave_out(problem)
                return
        if len(self._cables) >= MAX_CABLES:
            raise place.fault(f"the plan has more than the limit of {MAX_CABLES:,} cables")
        cable = Cable(*self._end(near, place), *self._end(far, place), *parse_rate(rate))
        self._cables.append((cable, place, splits))

    def set_role(self, device: str, is_host: bool, place: Place) -> None:
        if not _why_no_device(device):
            self._roles.setdefault((self._end((device, ""), place)[0], is_host), place)

    def wiring(self, *, has_pattern: bool) -> Wiring:
        """Return the plan's cables. `has_pattern` says whether the parameter `switches` is set."""
        usual = self._usual_spellings()
        is_host = self._one_role_each(usual)
        needs_roles = not has_pattern and len(set(is_host.values())) == 2
        cables = []
        far_ends: dict[End, tuple[End, Place]] = {}
        for listed, place, splits in self._cables:
            cable = Cable(usual[listed.a], listed.a_port, usual[listed.b], *listed[3:])
            if cable.a == cable.b:
                place.leave_out("both ends are on one device")
            elif needs_roles and not (cable.a in is_host and cable.b in is_host):
                place.leave_out(
                    "nothing says whether one of its devices is a host or a switch; give its "
                    "type, or set the parameter `switches`"
                )
            else:
                if not splits:
                    _claim_ports(cable, place, far_ends)
                cables.append(cable)
        findings = [*self.findings, *(found for text in self.texts for found in text.findings())]
        if not cables:
            causes = "".join(f"\n{finding.message}" for finding in findings[:5])
            raise BadInput(f"{self._origin}: lists no cable{causes}")
        hosts = {name for name in is_host if is_host[name]}
        return Wiring(cables, is_host.keys() - hosts, hosts, findings=findings)

    def _usual_spellings(self) -> dict[str, str]:
        """Give each device one name, although some lines have its domain and others do not."""
        names = [name for name, _ in self._spellings.values()]
        usual = usual_spellings(names)
        for name, place in self._spellings.values():
            short, dot, _ = name.lower().partition(".")
            if dot and name not in usual and short in self._spellings:
                raise self._spellings[short][1].fault(
                    f"{short} may be {name} of {place.seen_from(self._spellings[short][1])}, or a "
                    "device of that name in another domain; write its whole name"
                )
        return {name: usual.get(name, name) for name in names}

    def _one_role_each(self, usual: dict[str, str]) -> dict[str, bool]:
        roles: dict[str, tuple[bool, Place]] = {}
        for (name, is_host), place in self._roles.items():
            was_host, first = roles.setdefault(usual[name], (is_host, place))
            if was_host != is_host:
                now, before = ("host", "switch") if is_host else ("switch", "host")
                raise place.fault(f"{name} is a {now}, but on {first.seen_from(place)} a {before}")
        return {name: is_host for name, (is_host, _) in roles.items()}

    def _end(self, end: End, place: Place) -> End:
        """Spell a device as it was spelt first, and a port as a scan of the fabric does."""
        for name in end:
            if len(name) > MAX_NAME_LENGTH:
                raise place.fault(f"a name is over {MAX_NAME_LENGTH} characters long")
            if _NOT_IN_A_NAME.search(name):
                raise place.fault(f"the name {name[:80]!r} has a stray quote or a damaged letter")
        device, port = switch_name(end[0]), end[1]
        if port.lower().startswith(f"{device.lower()} "):  # NDT: `gpu01,gpu01 mlx5_0`
            port = port[len(device) :].strip()
        port = _plain_port(port)
        if described := _HOST_AND_ADAPTER.fullmatch(device):  # NDT: `gpu01 mlx5_0,Port 1`
            device, port = described[1], _port_of_adapter(described[2], port)
        return self._spellings.setdefault(device.lower(), (device, place))[0], port


def _why_no_device(name: str) -> str:
    if _PLACEHOLDER.fullmatch(name):
        return f"it has {name[:40]!r} in place of a device"
    if _FACTORY_DESCRIPTION in name:
        return "it has a factory's description in place of a device's name"
    return ""


@lru_cache(maxsize=4096)
def _plain_port(port: str) -> str:
    if numbered := _NUMBERED.fullmatch(port):
        return numbered[1]
    if adapter := _ADAPTER_PORT.fullmatch(port):
        return _port_of_adapter(adapter[1].lower(), adapter[2])
    return "" if _PLACEHOLDER.fullmatch(port) else port


def _port_of_adapter(adapter: str, number: str) -> str:
    return adapter if number in ("", "1") else f"{adapter}:{number}"


def _claim_ports(cable: Cable, place: Place, far_ends: dict[End, tuple[End, Place]]) -> None:
    """Raise BadInput if an earlier cable leads elsewhere from one of this cable's ports."""
    near, far = (cable.a, cable.a_port), (cable.b, cable.b_port)
    for end, other in ((near, far), (far, near)):
        first, earlier = far_ends.setdefault(end, (other, place))
        if end[1] and first != other:
            raise place.fault(
                f"{' '.join(end)} leads to {' '.join(other).strip()}, but on "
                f"{earlier.seen_from(place)} to {' '.join(first).strip()}; correct one of the two. "
                "A cable through a patch panel must be given by its two far ends"
            )
