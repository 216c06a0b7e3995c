"""Cables, as a provider reads them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fabricmap.graph.model import Finding


class Cable(NamedTuple):
    """Two ends, in either order. A host goes by its name. What is not known stays empty."""

    a: str
    a_port: str
    b: str
    b_port: str
    width: int = 0  # lanes
    speed: str = ""  # of one lane if there is a width (`NDR`, `50G`), else of the link (`400G`)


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
    findings: Sequence[Finding] = ()  # an `unanswered` one names the devices that were not read

    def name(self, device: str) -> str:
        return self.names.get(device, device)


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
