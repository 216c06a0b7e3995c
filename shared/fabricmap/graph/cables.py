"""The data types for cables: `Wiring` as a provider reads them, `CableMap` as they are stored."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import NamedTuple, TypeVar

from fabricmap.graph.model import Finding

# Nominal Gb/s of one InfiniBand lane.
_LANES = {"SDR": 2.5, "DDR": 5, "QDR": 10, "FDR10": 10.3, "FDR": 14}
_LANES |= {"EDR": 25, "HDR": 50, "NDR": 100, "XDR": 200}
_SPEED = re.compile(r"(?:(\d{1,2})X-?\s*)?([SDQFEHNX]DR(?:10)?|\d{1,4}(?:\.\d{1,5})?(?=\s*G))")
_NUMBERS = re.compile(r"[0-9]+")

QUORUM = 3  # the fewest peers from which a usual value can be told
K = TypeVar("K", bound=Hashable)
Link = tuple[str, str, str, str]  # a device and its port, then the far device and its port


def turned(link: Link) -> Link:
    """Return a link as its other end sees it."""
    return link[2], link[3], link[0], link[1]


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
    def link(self) -> Link:
        return self[:4]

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


class Counts(NamedTuple):
    """The error counters of one port.

    Attributes:
        receive: Packets that arrived damaged, which on Ethernet are CRC errors.
        downs: How often the link was lost.
        epoch: A number that changes when the counters start again from zero, if the source has one.
    """

    symbol: int = 0
    receive: int = 0
    downs: int = 0
    epoch: int = 0


class Baseline(NamedTuple):
    """The counters of a fabric's ports at one time, each under the link that starts at its port.

    Attributes:
        is_complete: Whether a port that is in neither `counts` nor `unread` has counted nothing.
    """

    counts: Mapping[Link, Counts]
    is_complete: bool = False
    unread: Collection[Link] = ()

    def of(self, link: Link) -> Counts | None:
        """Return the counts of a link's first port, or None if they are not known."""
        if link in self.unread:
            return None
        return self.counts.get(link, _ZERO if self.is_complete else None)


_ZERO = Counts()


class Reading(NamedTuple):
    """What a provider has read of the error counters.

    Attributes:
        has_both_ends: Whether switches are read as well as hosts.
        saturated: The ports whose counters have stopped, by the kind of fault that this hides.
        stamp: For a saved file, a text that changes whenever the file is saved again.
    """

    ports: Baseline
    has_both_ends: bool = False
    saturated: Mapping[str, Collection[Link]] = {}
    stamp: str = ""
    errors_per_hour: int = 0

    def renamed(self, names: Mapping[str, str]) -> "Reading":
        """Return the reading with these names in place of the switches' ids."""

        def named(link: Link) -> Link:
            a, a_port, b, b_port = link
            return names.get(a, a), a_port, names.get(b, b), b_port

        counts = {named(link): counts for link, counts in self.ports.counts.items()}
        return self._replace(
            ports=Baseline(counts, self.ports.is_complete, set(map(named, self.ports.unread))),
            saturated={kind: set(map(named, links)) for kind, links in self.saturated.items()},
        )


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
    names: Mapping[str, str] = field(default_factory=dict)  # the name of each switch, by its id
    findings: Sequence[Finding] = ()
    # The devices that reported their own cables, or None if all did. A cable between two other
    # devices may exist even though it is not listed.
    heard_from: Collection[str] | None = None
    counters: Reading | None = None
    # What each adapter calls itself, under a key that tells the adapter and where it is plugged in.
    adapter_names: Mapping[str, str] = field(default_factory=dict)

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
    """Yield each cable once, even if both of its ends report it.

    Cables without ports cannot be told from parallel ones, so all of them are kept.
    """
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
    """A fabric's cables, each listed once with its host or lower switch first.

    A switch is identified by its name if that is unique, and otherwise by its id.
    """

    cables: Sequence[Cable]
    switches: Mapping[str, Layer]
    parents: Mapping[str, str] = field(default_factory=dict)  # the parent of each group
    heard_from: Collection[str] | None = None
    left_out: Collection[str] = ()  # switches that `switchSelector` does not select
    ids: Mapping[str, str] = field(default_factory=dict)  # the id of each named switch
    counters: Reading | None = None
    adapter_names: Mapping[str, str] = field(default_factory=dict)

    def devices(self) -> set[str]:
        return {*self.switches, *map(itemgetter(0), self.cables)}

    @cached_property
    def hosts_on(self) -> Mapping[str, tuple[str, ...]]:
        """Return the hosts that are cabled to each switch."""
        hosts = defaultdict(set)
        for cable in self.cables:
            if cable.a not in self.switches:
                hosts[cable.b].add(cable.a)
        return {switch: tuple(sorted(names)) for switch, names in hosts.items()}

    def degrees(self, cables: Sequence[Cable]) -> Counter[str]:
        """Count each host's cables, and each switch's cables to other switches.

        A switch's cables count in both directions, since tiers may differ from scan to scan.
        """
        degrees = Counter(map(itemgetter(0), cables))
        degrees.update(cable.b for cable in cables if cable.a in self.switches)
        return degrees

    def lower_end_first(self, link: Link) -> Link:
        """Return a link in the direction that `cables` has it."""
        near, far = ((self.switches.get(name, Layer(-2)).tier, name) for name in link[::2])
        return link if near <= far else turned(link)

    def describe(self, link: Link) -> str:
        """Return words such as `gpu007 mlx5_3 - su01-leaf3/7`, for a link that ends at a switch."""
        return f"{end(*link[:2], is_host=link[0] not in self.switches)} - {end(*link[2:])}"

    def could_see(self, a: str, b: str) -> bool:
        """Return whether the scan would have listed a cable between the two devices."""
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
        """Build the map of the switches in `layers`, and of the hosts on those in `with_hosts`."""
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
            wiring.counters and _selected(wiring.counters, rank, with_hosts, name).renamed(name),
            wiring.adapter_names,
        )


def _selected(
    reading: Reading,
    devices: Collection[str],
    with_hosts: Collection[str],
    switches: Collection[str],
) -> Reading:
    """Drop the counts of the cables that `CableMap.of` leaves out."""
    counts = {
        link: counts
        for link, counts in reading.ports.counts.items()
        for a, _, b, _ in [link]
        if a in devices and b in devices
        if a in with_hosts or b in with_hosts or (a in switches and b in switches)
    }
    return reading._replace(ports=reading.ports._replace(counts=counts))


def usual_value(values: Iterable[K], quorum: int = QUORUM) -> K | None:
    """Return the value that occurs in more than half of at least `quorum` values, or None."""
    counts = Counter(values)
    if counts.total() < quorum:
        return None
    ((value, count),) = counts.most_common(1)
    return value if 2 * count > counts.total() else None


def short_name(host: str) -> str:
    """Return a name without its domain and in lower case, to compare two spellings of it."""
    return host.lower().partition(".")[0]


def name_patterns(hosts: Collection[str]) -> dict[str, str]:
    """Return each host's name with its numbers masked. Hosts with equal patterns are peers.

    If most names follow no pattern, all hosts get the empty pattern, and so are peers.
    """
    stems = {host: _NUMBERS.sub("#", short_name(host)) for host in hosts}
    loners = sum(count == 1 for count in Counter(stems.values()).values())
    return dict.fromkeys(hosts, "") if 2 * loners > len(hosts) else stems


def end(device: str, port: str, *, is_host: bool = False) -> str:
    """Describe one end of a cable: `gpu007 mlx5_3` for a host, or `su01-leaf3/7` for a switch."""
    return f"{device}{' ' if is_host else '/'}{port}" if port else device
