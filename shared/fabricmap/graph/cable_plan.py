"""Compares the cables that were found with a cabling plan.

Cables are matched by their two devices, and by their ports where the names are comparable.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product

from fabricmap.graph.cable_faults import in_order
from fabricmap.graph.cables import Cable, CableMap, distinct, end, short_name
from fabricmap.graph.model import CableFault, Task

_CAGE = re.compile(r"1/(\d{1,3})/([12])")
_STYLE = re.compile(r"[a-z]*")
# A fault of these kinds is dropped when the comparison with the plan reports the same cable.
_SUPERSEDED_BY = {"miscabled": "misplaced", "wrong-rail": "misplaced", "missing-rail": "missing"}
_ACTIONS = {
    "missing": "connect this planned cable",
    "unplanned": "remove this cable, or add it to the plan",
}
_DEVICE_ACTIONS = {
    "missing": "power this device on, and cable it as planned",
    "unplanned": "remove this device, or add it to the plan",
}

Style = tuple[str, int] | None  # a port's first letters and its slashes; None without a port


def with_plan(
    fabric: CableMap, faults: Sequence[CableFault], plan: Iterable[Cable]
) -> list[CableFault]:
    differences = list(_Comparison(fabric, plan).faults())
    reported = {(fault.kind, fault.nodes) for fault in differences}
    own = (
        fault for fault in faults if (_SUPERSEDED_BY.get(fault.kind), fault.nodes) not in reported
    )
    return in_order([*own, *differences])


class _Comparison:
    def __init__(self, fabric: CableMap, plan: Iterable[Cable]) -> None:
        self.fabric = fabric
        self.devices = {c.a for c in fabric.cables} | {c.b for c in fabric.cables}
        self.hosts = self.devices - fabric.switches.keys()
        # Cage numbers are certain only on NDR switches whose ports are not split.
        rates = defaultdict(set)
        for cable in fabric.cables:
            for device in (cable.a, cable.b):
                rates[device].add((cable.width, cable.speed))
        self.caged = {d for d, own in rates.items() if (4, "NDR") in own and (2, "NDR") not in own}
        name = _Spellings({*self.devices, *fabric.left_out})
        planned = distinct(cable._replace(a=name[cable.a], b=name[cable.b]) for cable in plan)
        self.plan = [self._turned(c) for c in planned if fabric.could_see(c.a, c.b)]

    def _turned(self, cable: Cable) -> Cable:
        """Order a planned cable's ends as the fabric does, with the host or lower switch first.

        A device that was not found is taken for a host, so it comes before any switch.
        """

        def rank(device: str) -> tuple[int, str]:
            layer = self.fabric.switches.get(device)
            return (layer.tier + 1 if layer else -2 if device in self.hosts else -1), device

        if rank(cable.a) <= rank(cable.b):
            return cable
        return Cable(cable.b, cable.b_port, cable.a, cable.a_port)

    def faults(self) -> Iterator[CableFault]:
        planned, found = self.plan, list(self.fabric.cables)
        for certain in (True, False):
            planned, found, _ = self._pair(planned, found, (0, 2), (0, 2), certain)
        moved: list[tuple[Cable, Cable]] = []
        # Match by the device's own port first, so that two swapped rails are reported as two moved
        # cables and not as a change of adapter.
        for devices, ports, certain in (
            ((0,), (0,), True),
            ((0, 2), (), False),
            ((0,), (0,), False),
            ((2,), (2,), True),
        ):
            is_far_end = devices == (2,)
            hosts = [c for c in planned if is_far_end and c.a not in self.fabric.switches]
            others = [c for c in planned if not is_far_end or c.a in self.fabric.switches]
            others, found, pairs = self._pair(others, found, devices, ports, certain)
            planned, moved = [*hosts, *others], [*moved, *pairs]
        yield from (self._misplaced(*pair) for pair in moved)
        in_plan = {c.a for c in self.plan} | {c.b for c in self.plan}
        yield from self._one_sided("missing", planned, self.devices, "planned", "not found")
        yield from self._one_sided("unplanned", found, in_plan, "found", "not in the plan")

    def _pair(
        self,
        planned: list[Cable],
        found: list[Cable],
        devices: tuple[int, ...],
        ports: tuple[int, ...],
        certain: bool,
    ) -> tuple[list[Cable], list[Cable], list[tuple[Cable, Cable]]]:
        """Pair planned and found cables that agree in the given devices and ports.

        `devices` and `ports` select a cable's ends: 0 is the first and 2 the second. If `certain`,
        the ports must be equal; otherwise they must only not contradict each other.

        Return the unpaired planned cables, the unpaired found cables, and the pairs.
        """

        def key_and_ports(cable: Cable) -> tuple[tuple[str, ...], tuple[str, ...]]:
            spelt = tuple(self._port(cable, side) for side in ports)
            ends = tuple(str(cable[side]) for side in devices)
            return ((*ends, *spelt), ()) if certain else (ends, spelt)

        waiting = _Unpaired(map(key_and_ports, found))
        unpaired, pairs = [], []
        for cable in planned:
            key, loose_ports = key_and_ports(cable)
            if all(key) and (index := waiting.take(key, loose_ports)) is not None:
                pairs.append((cable, found[index]))
            else:
                unpaired.append(cable)
        return unpaired, [c for index, c in enumerate(found) if index not in waiting.taken], pairs

    def _port(self, cable: Cable, side: int) -> str:
        """Return a port's name in a comparable form, or "" if it has none.

        For example, a plan's port 3 of a host cannot be compared with an adapter's name.
        """
        device, port = (cable.a, cable.a_port) if side == 0 else (cable.b, cable.b_port)
        port = _plain(port)
        if device in self.caged and (cage := _CAGE.fullmatch(port)):
            port = str(2 * (int(cage[1]) - 1) + int(cage[2]))
        return "" if port.isdigit() and device not in self.fabric.switches else port

    def _differ(self, planned: Cable, found: Cable, side: int) -> bool:
        one, other = self._port(planned, side), self._port(found, side)
        return bool(one and other) and one != other and _style(one) == _style(other)

    def _near(self, cable: Cable) -> str:
        return end(cable.a, cable.a_port, is_host=cable.a not in self.fabric.switches)

    def _misplaced(self, planned: Cable, found: Cable) -> CableFault:
        near, wanted, got = self._near(found), end(*planned[2:4]), end(*found[2:4])
        if planned.a != found.a:
            near, wanted, got = got, self._near(planned), self._near(found)
        elif self._differ(planned, found, 0):
            near, wanted, got = found.a, f"{planned.a_port} - {wanted}", f"{found.a_port} - {got}"
        nodes = tuple(self.hosts.intersection((planned.a, found.a)))
        if planned.a == found.a and not self._differ(planned, found, 0):
            task = Task(f"move the cable from {got} to {wanted}", found.link, planned.link[2:])
        else:
            task = Task(f"recable as planned: {self.fabric.describe(planned.link)}", found.link)
        message = f"{near}: planned {wanted}, found {got}"
        return CableFault("misplaced", near, message, nodes, work=(task,))

    def _one_sided(
        self, kind: str, cables: list[Cable], known: Collection[str], verb: str, problem: str
    ) -> Iterator[CableFault]:
        """Report the cables that are only in the plan, or only in the fabric.

        All cables of a wholly absent device, such as a host that is off, make one fault.
        """
        absent = Counter(d for cable in cables for d in (cable.a, cable.b) if d not in known)
        of_device = defaultdict(list)
        for cable in cables:
            if absent_ends := [device for device in (cable.a, cable.b) if device in absent]:
                of_device[max(absent_ends, key=absent.__getitem__)].append(cable)
            else:
                ends = f"{self._near(cable)} - {end(cable.b, cable.b_port)}"
                nodes, work = self._hosts_of([cable]), (Task(_ACTIONS[kind], cable.link),)
                yield CableFault(kind, ends, f"{ends} is {problem}", nodes, work=work)
        for device, own in of_device.items():
            peers = sorted({cable.b if cable.a == device else cable.a for cable in own})
            listed = ", ".join(peers[:4]) + (", ..." if peers[4:] else "")
            cabled = "a cable" if len(own) == 1 else f"{len(own):,} cables"
            message = f"{device} is {problem}; it was {verb} with {cabled} to {listed}"
            nodes = self._hosts_of(own)
            leaves = (self.fabric.switches.get(peer) for peer in peers)
            if kind == "missing" and not nodes and all(e and e.tier == 0 for e in leaves):
                nodes = () if self._is_above_the_leaves(peers) else (device,)
            work = (Task(_DEVICE_ACTIONS[kind], (device, "", "", "")),)
            yield CableFault(kind, device, message, nodes, work=work)

    def _is_above_the_leaves(self, leaves: list[str]) -> bool:
        return len({self.fabric.switches[leaf].group for leaf in leaves}) > 1

    def _hosts_of(self, cables: Iterable[Cable]) -> tuple[str, ...]:
        return tuple(sorted(self.hosts.intersection(d for c in cables for d in (c.a, c.b))))


class _Unpaired:
    """Finds a cable with a given key whose ports do not contradict the given ones.

    Two ports contradict each other only if they have one style. So each cable is indexed by its
    styles and by every choice of its ports, and thousands of parallel cables need no search.
    """

    def __init__(self, cables: Iterable[tuple[tuple[str, ...], tuple[str, ...]]]) -> None:
        self.taken: set[int] = set()
        self._styles: dict[Hashable, Counter[tuple[Style, ...]]] = defaultdict(Counter)
        self._indexes: dict[Hashable, list[int]] = defaultdict(list)
        for index, (key, ports) in enumerate(cables):
            styles = tuple(map(_style, ports))
            if ports:
                self._styles[key][styles] += 1
            for chosen in product(*({port, ""} for port in ports)):
                self._indexes[key, styles, chosen].append(index)
        for indexes in self._indexes.values():
            indexes.reverse()

    def take(self, key: tuple[str, ...], ports: tuple[str, ...]) -> int | None:
        """Remove the first cable that fits the key and the ports, and return its index."""
        for styles in self._styles.get(key, ()) if ports else [()]:
            chosen = (
                p if _style(p) == style else "" for p, style in zip(ports, styles, strict=True)
            )
            indexes = self._indexes.get((key, styles, tuple(chosen)))
            while indexes:
                if (index := indexes.pop()) not in self.taken:
                    self.taken.add(index)
                    if ports:
                        self._styles[key][styles] -= 1
                        if not self._styles[key][styles]:
                            del self._styles[key][styles]
                    return index
        return None


class _Spellings(dict[str, str]):
    """Maps a plan's name for a device to the fabric's, which may differ in case and domain."""

    def __init__(self, devices: Collection[str]) -> None:
        super().__init__({device: device for device in devices})
        uses = Counter(map(short_name, devices))
        self._by_short = {
            short_name(device): device for device in devices if uses[short_name(device)] == 1
        }

    def __missing__(self, name: str) -> str:
        return self.setdefault(name, self._by_short.get(short_name(name), name))


@lru_cache(maxsize=4096)
def _plain(port: str) -> str:
    return re.sub(r"^(port\s*|p)(?=\d+$)", "", port.lower()).lstrip("0") or port


@lru_cache(maxsize=4096)
def _style(port: str) -> Style:
    """Return a port's naming style, since only names of one style can be compared.

    `mlx5_0`, `HCA-1` and `ibp24s0` may all be one port, and cannot be derived from each other.
    """
    letters = _STYLE.match(port)
    return (letters[0], port.count("/")) if letters and port else None
