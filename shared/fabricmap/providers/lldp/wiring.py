"""From what each device hears to cables between hosts and switches."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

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
    """Without `is_switch`, what a host hears is a switch, and what only switches hear is a host."""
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
            # An adapter's firmware speaks too, without a name.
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

    def is_better_told(device: str, peer: str) -> bool:
        """Both ends tell of a cable, and may spell its ports differently."""
        ours, theirs = heard[device, peer], heard.get((peer, device), ())
        return (len(ours), device in hosts, peer) > (len(theirs), peer in hosts, device)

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
        if not switches.isdisjoint((device, peer)) and is_better_told(device, peer)
        if known.issuperset((device, peer))
        for cable in listed
        if all(wanted_port(port) for end, port in (cable[:2], cable[2:4]) if end in hosts and port)
    ]
    shown = {switch: shown.get(switch, switch) for switch in switches}
    return Wiring(cables, switches, hosts, shown, findings, set(tables))


def hear_each_other(tables: Tables) -> bool:
    """Whether switches were asked too. Of hosts, only the odd one hears another."""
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
    """A device tells its name with its domain, and is asked by the short one."""
    short = neighbour.name.partition(".")[0]
    return next(
        (spelling for spelling in (neighbour.name, short, short.lower()) if spelling in tables), ""
    )
