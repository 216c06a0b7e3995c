"""InfiniBand fabrics: as a net file for ibsim, and as the text that ibnetdiscover would print."""

import itertools
from dataclasses import dataclass, field

SHARP = "Mellanox Technologies Aggregation Node"
UNNAMED = "MT4129 ConnectX7   Mellanox Technologies"
SHARP_PORT = 65


@dataclass(eq=False)
class Device:
    is_switch: bool
    guid: int
    description: str
    links: dict = field(default_factory=dict)  # port -> (peer, its port)
    rates: dict = field(default_factory=dict)  # port -> width and speed, if not 4xHDR

    @property
    def id(self):
        return f"{'S' if self.is_switch else 'H'}-{self.guid:016x}"

    def header(self):
        key, kind, ports = ("switchguid", "Switch", 65) if self.is_switch else ("caguid", "Ca", 1)
        return (
            f"vendid=0x2c9\ndevid={'0xd2f2' if self.is_switch else '0x1021'}\n"
            f"sysimgguid={self.guid:#x}\n{key}={self.guid:#x}\n"
            f'{kind}\t{ports} "{self.id}"\t\t# "{self.description}"'
        )

    def record(self):
        """An adapter's port has the adapter's GUID plus one, as under ibsim."""
        lines = [self.header() + " base port 0 lid 1 lmc 0" * self.is_switch]
        for port, (peer, far) in sorted(self.links.items()):
            own = "" if self.is_switch else f"({self.guid + 1:x}) "
            other = "" if peer.is_switch else f"({peer.guid + 1:x}) "
            lid = "" if self.is_switch else "lid 1024 lmc 0 "
            comment = f'# {lid}"{peer.description}" lid 1024 {self.rates.get(port, "4xHDR")}'
            lines.append(f'[{port}]{own}\t"{peer.id}"[{far}]{other}\t\t{comment}')
        return "\n".join(lines) + "\n\n"


class Fabric:
    def __init__(self, sharp=False):
        self.devices = []
        self.named = {}  # switches by name, adapters by description
        self._sharp = sharp
        self._serial = itertools.count(1)

    def switch(self, name):
        guid = 0x2C5EAB0300000000 + next(self._serial) * 0x40
        switch = self.named[name] = Device(True, guid, f"MF0;{name}:MQM9700/U1")
        self.devices.append(switch)
        if self._sharp:
            engine = Device(False, guid + 0x10, SHARP, {1: (switch, SHARP_PORT)})
            switch.links[SHARP_PORT] = (engine, 1)
            self.devices.append(engine)
        return switch

    def adapter(self, description, switch):
        guid = 0xE09D730300000000 + next(self._serial) * 8
        adapter = self.named[description] = Device(False, guid, description)
        self.devices.append(adapter)
        self.cable(adapter, switch)
        return adapter

    def cable(self, one, other):
        near, far = (
            next(port for port in itertools.count(1) if port not in device.links)
            for device in (one, other)
        )
        one.links[near], other.links[far] = (other, far), (one, near)

    def cut(self, device, port=1):
        peer, far = device.links.pop(port)
        del peer.links[far]

    def slow(self, device, port=1, rate="1xSDR"):
        peer, far = device.links[port]
        device.rates[port] = peer.rates[far] = rate

    def remove(self, name):
        switch = self.named[name]
        for port in list(switch.links):
            self.cut(switch, port)
        self.devices.remove(switch)

    def isolate(self, name):
        """Cuts a switch's cables to other switches."""
        for port, (peer, _) in list(self.named[name].links.items()):
            if peer.is_switch:
                self.cut(self.named[name], port)

    def move(self, description, switch):
        self.cut(self.named[description])
        self.cable(self.named[description], self.named[switch])

    def net_file(self):
        """ibsim attaches a client to the first record, so that is a host's adapter."""
        first = next(
            each for each in self.devices if not each.is_switch and each.description != SHARP
        )
        records = []
        for device in [first, *(each for each in self.devices if each is not first)]:
            links = sorted(device.links.items())
            lines = [f'[{port}]\t"{peer.id}"[{far}]\t# lid 0 4xHDR' for port, (peer, far) in links]
            records.append("\n".join([device.header(), *lines]) + "\n\n")
        return "".join(records)

    def records(self):
        """Switches first. An adapter without a cable is absent."""
        ordered = sorted(self.devices, key=lambda device: not device.is_switch)
        return [device.record() for device in ordered if device.is_switch or device.links]

    def capture(self):
        return "".join(["#\n# Topology file: generated for a test\n#\n\n", *self.records()])


def add_unit(fabric, name, hosts, rails, spines):
    """One leaf for each rail, named NAME-leafRAIL, with a cable to every spine."""
    leaves = [fabric.switch(f"{name}-leaf{rail}") for rail in range(rails)]
    for host, (rail, leaf) in itertools.product(hosts, enumerate(leaves)):
        fabric.adapter(f"{host} mlx5_{rail}", leaf)
    for leaf, spine in itertools.product(leaves, spines):
        fabric.cable(leaf, spine)


def two_tiers(units=2, hosts=4, rails=2, spines=2, sharp=False):
    """Hosts n1, n2, ... in units su1, su2, ... under spine1, spine2, ..."""
    fabric = Fabric(sharp)
    upper = [fabric.switch(f"spine{number + 1}") for number in range(spines)]
    for unit in range(units):
        names = [f"n{unit * hosts + number + 1}" for number in range(hosts)]
        add_unit(fabric, f"su{unit + 1}", names, rails, upper)
    return fabric


def three_tiers(pods, units=4, hosts=32, rails=8, spines=32, uplinks=32, sharp=True):
    """Spine number S of every pod leads to plane S of the cores."""
    fabric = Fabric(sharp)
    width = max(2, -(-pods * uplinks // 64))
    planes = [[fabric.switch(f"core{s + 1}-{c + 1}") for c in range(width)] for s in range(spines)]
    numbers = itertools.count(1)
    for pod in range(pods):
        upper = [fabric.switch(f"pod{pod + 1}-spine{s + 1}") for s in range(spines)]
        for unit in range(units):
            names = [f"n{next(numbers)}" for _ in range(hosts)]
            add_unit(fabric, f"pod{pod + 1}-su{unit + 1}", names, rails, upper)
        for (spine, cores), link in itertools.product(
            zip(upper, planes, strict=True), range(uplinks)
        ):
            fabric.cable(spine, cores[(pod * uplinks + link) % width])
    return fabric
