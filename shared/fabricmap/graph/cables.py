"""Cables: as a provider reads them, and as they are kept and judged."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from fabricmap.graph.model import Finding

# Nominal Gb/s of one InfiniBand lane.
_LANES = {"SDR": 2.5, "DDR": 5, "QDR": 10, "FDR10": 10.3, "FDR": 14}
_LANES |= {"EDR": 25, "HDR": 50, "NDR": 100, "XDR": 200}
_SPEED = re.compile(r"(?:(\d{1,2})X-?\s*)?([SDQFEHNX]DR(?:10)?|\d{1,4}(?:\.\d{1,5})?(?=\s*G))")


class Cable(NamedTuple):
    """A cable between ports of devices `a` and `b`, in either order.

    A host is given by its name. Anything that is not known is left empty.

    Attributes:
        width: The number of lanes.
        speed: The speed of one lane if there is a width (`NDR`, `50G`), or else of the link
            (`400G`).
    """

    a: str
    a_port: str
    b: str
    b_port: str
    width: int = 0
    speed: str = ""

    @property
    def rate(self) -> str:
        """Return the width and the speed as one text, such as `4xNDR`."""
        return f"{self.width}x{self.speed}" if self.width and self.speed else self.speed

    @property
    def gigabits(self) -> float:
        """Return the link's speed in Gb/s, or 0 if it is not known."""
        return _gigabits(self.width, self.speed)


@lru_cache(maxsize=256)
def _gigabits(width: int, speed: str) -> float:
    if speed in _LANES:
        return _LANES[speed] * (width or 4)
    number = re.fullmatch(r"(\d+(?:\.\d+)?)G", speed)
    return float(number[1]) * (width or 1) if number else 0


@lru_cache(maxsize=256)
def parse_rate(text: str) -> tuple[int, str]:
    """Return the width and speed in `4xNDR`, `4x-50G` or `400 Gb/s`, or else `(0, "")`."""
    found = _SPEED.match(text.strip().upper())
    if not found:
        return 0, ""
    return int(found[1] or 0), found[2] if found[2] in _LANES else f"{found[2]}G"


@dataclass(frozen=True)
class Wiring:
    """What a cabled provider reads. A plan needs only `cables`.

    A device in neither `switches` nor `hosts` is a switch if the parameter `switches` matches its
    name, and else a host. Without that parameter it has the role of which none is given; if both
    are given, it is left out.
    """

    cables: Sequence[Cable]
    switches: Collection[str] = ()
    hosts: Collection[str] = ()
    names: Mapping[str, str] = field(default_factory=dict)  # of switches that go by an id
    findings: Sequence[Finding] = ()
    # The devices that reported their own cables, or None if all did. A cable between two other
    # devices may exist even though it is not listed.
    heard_from: Collection[str] | None = None

    def name(self, device: str) -> str:
        return self.names.get(device, device)

    def distinct_names(self) -> dict[str, str]:
        """Return the names that identify one switch each, by the switch's id.

        A name with a space in it is left out, because it is probably the factory's description.
        """
        uses = Counter(self.names.values())
        return {
            id_: name
            for id_, name in self.names.items()
            if name and uses[name] == 1 and " " not in name and name not in self.hosts
        }


def distinct(cables: Iterable[Cable]) -> Iterator[Cable]:
    """A cable that both of its ends report counts once. Each one without ports counts."""
    seen: set[tuple[str, ...]] = set()
    for cable in cables:
        a, a_port, b, b_port = cable[:4]
        ends = (a, a_port, b, b_port) if a < b else (b, b_port, a, a_port)
        if a != b and ends not in seen:
            if a_port or b_port:
                seen.add(ends)
            yield cable


class Layer(NamedTuple):
    """A switch's place in the tree."""

    tier: int = -1  # 0 for a leaf; -1 for a switch that gives no host a place
    group: str = ""


@dataclass(frozen=True)
class CableMap:
    """Each cable once, with its host or lower switch first. A switch goes by its name if it can."""

    cables: Sequence[Cable]
    switches: Mapping[str, Layer]
    parents: Mapping[str, str] = field(default_factory=dict)  # of the groups
    heard_from: Collection[str] | None = None
    left_out: Collection[str] = ()  # switches that `switchSelector` does not select
    ids: Mapping[str, str] = field(default_factory=dict)  # of the switches that go by a name

    def could_see(self, a: str, b: str) -> bool:
        """Whether a cable between the two would be listed."""
        if a in self.left_out or b in self.left_out:
            return False
        return self.heard_from is None or a in self.heard_from or b in self.heard_from

    @classmethod
    def of(
        cls,
        wiring: Wiring,
        layers: Mapping[str, Layer],
        parents: Mapping[str, str],
        with_hosts: Collection[str],
    ) -> "CableMap":
        """Of the switches in `layers`, and of the hosts on those `with_hosts`."""
        names = wiring.distinct_names()
        name = {id_: names.get(id_, id_) for id_ in layers}
        order = sorted(layers, key=lambda id_: (layers[id_].tier, name[id_]))
        rank = dict.fromkeys(wiring.hosts, -1) | {id_: n for n, id_ in enumerate(order)}
        cables, make = [], tuple.__new__  # twice as fast as Cable(), for 100,000 of them
        for a, a_port, b, b_port, width, speed in wiring.cables:
            if a in rank and b in rank:
                if rank[a] > rank[b]:
                    a, a_port, b, b_port = b, b_port, a, a_port
                if a in name or b in with_hosts:
                    cables.append(
                        make(Cable, (name.get(a, a), a_port, name[b], b_port, width, speed))
                    )
        heard = wiring.heard_from
        return cls(
            cables,
            {name[id_]: layer for id_, layer in layers.items()},
            parents,
            None if heard is None else {names.get(device, device) for device in heard},
            {names.get(id_, id_) for id_ in wiring.switches if id_ not in layers},
            {name[id_]: id_ for id_ in layers if name[id_] != id_},
        )


def end(device: str, port: str, *, is_host: bool = False) -> str:
    """`gpu007 mlx5_3`, or `su01-leaf3/7`."""
    return f"{device}{' ' if is_host else '/'}{port}" if port else device
