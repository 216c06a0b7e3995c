"""Turns what each device hears into cables between hosts and switches."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from fabricmap.plugin import Finding
from fabricmap.plugin.cables import Cable, Wiring, device_ids
from fabricmap.providers.lldp.neighbours import Neighbour

Tables = Mapping[str, Sequence[Neighbour]]  # by the device that was asked


def wiring_of(
    tables: Tables,
    is_switch: Callable[[str], object] | None,
    asked_switches: Collection[str],
    wanted_port: Callable[[str], object],
    findings: Sequence[Finding],
) -> Wiring:
    """Build the cables from each device's LLDP neighbours.

    Without `is_switch`, a host's neighbour is taken for a switch, and a device that only switches
    hear is taken for a host.
    """
    tables = _with_chassis(tables)
    names = _device_names(tables)
    ids = device_ids(names)
    switches = {
        reporter
        for reporter in tables
        if reporter in asked_switches or (is_switch and is_switch(reporter))
    }
    heard: dict[tuple[str, str], list[Cable]] = defaultdict(list)
    for device, neighbours in tables.items():
        named_ports = {neighbour.port for neighbour in neighbours if neighbour.name}
        for entry in neighbours:
            # Skip nameless neighbours that are an adapter's firmware, which sends LLDP too.
            if entry.name or not (entry.port in named_ports or device in switches):
                peer = _asked_as(entry, tables) or ids[_key(entry)]
                heard[device, peer].append(Cable(device, entry.port, peer, entry.far_port))
    shown = {ids[key]: name for key, name in names.items() if name}
    hosts = tables.keys() - switches
    beside_hosts = {peer for device, peer in heard if device in hosts} - tables.keys()
    others = {peer for _, peer in heard} - tables.keys()
    if is_switch:
        switches |= {other for other in others if is_switch(shown.get(other, other))}
    else:
        switches |= beside_hosts
    hosts |= others - switches - beside_hosts if is_switch or not hosts else set()

    def worth(device: str, peer: str) -> tuple[int, int, bool, str]:
        """Rank a device's report of its cables to a peer.

        Only the better of the two ends' reports is used, because they may spell the ports
        differently.
        """
        listed = heard.get((device, peer), ())
        cables = len({cable.b_port or cable for cable in listed})
        return cables, -len(listed), device in hosts, peer

    # A switch that hosts hear only on other ports belongs to another network, such as management.
    facing = {
        (peer, bool(wanted_port(cable.a_port)))
        for (device, peer), listed in heard.items()
        if device in hosts
        for cable in listed
    }
    switches -= {peer for peer, _ in facing if (peer, True) not in facing}
    known = hosts | switches
    cables = [
        cable
        for (device, peer), listed in heard.items()
        if not switches.isdisjoint((device, peer)) and worth(device, peer) > worth(peer, device)
        if known.issuperset((device, peer))
        for cable in listed
        if all(wanted_port(port) for end, port in (cable[:2], cable[2:4]) if end in hosts and port)
    ]
    shown = {switch: shown.get(switch, switch) for switch in switches}
    return Wiring(_one_cable_a_port(cables), switches, hosts, shown, findings, set(tables))


def _one_cable_a_port(heard: Iterable[Cable]) -> list[Cable]:
    """Return each cable once, and blank the name of a port that LLDP leaves ambiguous.

    Each member of a bond may report the neighbours of all members, and one port of a switch may
    hear several devices, such as a host and its virtual machines.
    """
    by_far_end = defaultdict(list)
    for cable in dict.fromkeys(heard):
        by_far_end[cable.a, cable.b, cable.b_port or cable].append(cable)
    cables = []
    for alike in by_far_end.values():
        first = min(alike)
        has_only_vlans = all(f"{cable.a_port}.".startswith(f"{first.a_port}.") for cable in alike)
        cables.append(first if has_only_vlans else first._replace(a_port=""))
    uses = Counter(end for cable in cables for end in (cable[:2], cable[2:4]))
    return [
        cable._replace(
            a_port=cable.a_port if uses[cable[:2]] == 1 else "",
            b_port=cable.b_port if uses[cable[2:4]] == 1 else "",
        )
        for cable in cables
    ]


def _with_chassis(tables: Tables) -> Tables:
    """Give a neighbour without a chassis id the one that others heard, or else its name."""
    chassis_of = {
        entry.name: entry.chassis for table in tables.values() for entry in table if entry.chassis
    }
    return {
        device: [
            entry._replace(chassis=entry.chassis or chassis_of.get(entry.name, entry.name))
            for entry in table
        ]
        for device, table in tables.items()
    }


def hear_each_other(tables: Tables) -> bool:
    """Return whether most devices hear another that was asked, so that some must be switches.

    Among hosts alone, only a few hear each other.
    """
    hearing = sum(
        any(_asked_as(neighbour, tables) not in ("", device) for neighbour in neighbours)
        for device, neighbours in tables.items()
    )
    return 2 * hearing > len(tables)


def _key(neighbour: Neighbour) -> str:
    return f"lldp-{neighbour.chassis.replace(':', '')}"


def _device_names(tables: Tables) -> dict[str, str]:
    return {
        _key(neighbour): neighbour.name
        for neighbours in tables.values()
        for neighbour in neighbours
    }


def _asked_as(neighbour: Neighbour, tables: Tables) -> str:
    """Return the name under which a neighbour was itself asked, or "".

    A device announces its name with its domain, but is often asked by its short name.
    """
    short = neighbour.name.partition(".")[0]
    return next(
        (spelling for spelling in (neighbour.name, short, short.lower()) if spelling in tables), ""
    )
