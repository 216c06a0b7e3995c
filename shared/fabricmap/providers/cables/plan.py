"""Gathers a plan's cables, whatever its form, and refuses a port that is given two."""

import re

from fabricmap.plugin import MAX_NAME_LENGTH, Text
from fabricmap.plugin.cables import Cable, Wiring, parse_rate

End = tuple[str, str]  # a device and its port

_NUMBERED = re.compile(r"(?:port\s*|p)(\d+)", re.IGNORECASE)
_ADAPTER = re.compile(r"(mlx\d_\d+)/P(\d)", re.IGNORECASE)


class CablePlan:
    def __init__(self, text: Text) -> None:
        self._text = text
        self._cables: list[Cable] = []
        self._far_end: dict[End, tuple[End, int]] = {}
        self._spellings: dict[str, str] = {}
        self._roles: dict[str, tuple[bool, int]] = {}

    def add(self, near: End, far: End, rate: str, line: int, *, splits: bool = False) -> None:
        """With `splits`, a port may have several far ends, as a breakout cable has."""
        near, far = self._end(near, line), self._end(far, line)
        for end, other in ((near, far), (far, near)) if not splits else ():
            first, at = self._far_end.setdefault(end, (other, line))
            if end[1] and first != other:
                raise self._text.fault(
                    f"{' '.join(end)} leads to {' '.join(other).strip()}, but on line {at} to "
                    f"{' '.join(first).strip()}; correct one of the two. A cable through a patch "
                    "panel must be given by its two far ends",
                    line,
                )
        self._cables.append(Cable(*near, *far, *parse_rate(rate)))

    def set_role(self, device: str, is_host: bool, line: int) -> None:
        name = self._device(device, line)
        was_host, at = self._roles.setdefault(name, (is_host, line))
        if was_host != is_host:
            now, before = ("host", "switch") if is_host else ("switch", "host")
            raise self._text.fault(f"{name} is a {now}, but on line {at} a {before}", line)

    def wiring(self) -> Wiring:
        if not self._cables:
            raise self._text.fault("lists no cable")
        hosts = {name for name, (is_host, _) in self._roles.items() if is_host}
        return Wiring(self._cables, self._roles.keys() - hosts, hosts)

    def _device(self, name: str, line: int) -> str:
        """Spelt as it was first, whatever its letter case."""
        if len(name) > MAX_NAME_LENGTH:
            raise self._text.fault(f"a name is over {MAX_NAME_LENGTH} characters long", line)
        return self._spellings.setdefault(name.lower(), name)

    def _end(self, end: End, line: int) -> End:
        device, port = end
        if port.lower().startswith(f"{device.lower()} "):  # NDT: `gpu01 mlx5_0`
            port = port[len(device) :].strip()
        if numbered := _NUMBERED.fullmatch(port):
            port = numbered[1]
        elif adapter := _ADAPTER.fullmatch(port):
            port = adapter[1].lower() + ("" if adapter[2] == "1" else f":{adapter[2]}")
        return self._device(device, line), port
