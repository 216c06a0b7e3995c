"""A model of what happens to an InfiniBand fabric over time, and what its tools print meanwhile.

The durations and counts are estimates, and were not measured on hardware. Where there was a choice,
the model takes what looks most like a fault: links return one by one, and a link that goes down
leaves a burst of symbol errors at the end that stays up.
"""

import heapq
import itertools
from collections import Counter
from contextlib import contextmanager
from functools import partial

from tests.rigs.error_reports import ErrorCounters
from tests.rigs.genfabric import UNNAMED, two_tiers

MINUTE, HOUR, DAY = 60, 3600, 86400
_CONGESTION = (
    "PortXmitWait",
    "PortXmitDiscards",
    "VL15Dropped",
    "PortRcvSwitchRelayErrors",
    "PortRcvRemotePhysicalErrors",
)
_STOPS_AT = {"LinkDownedCounter": 255, "PortXmitWait": 2**32 - 1}


class Weather:
    """Each unit of hosts has a leaf for each rail, and is one NVLink domain."""

    def __init__(self, random, now, units, hosts, rails):
        self.random, self.now, self.rails = random, now, rails
        self.fabric = two_tiers(units, hosts, rails, spines=4)
        self.hosts = [f"n{number + 1}" for number in range(units * hosts)]
        self.switches = [name for name, device in self.fabric.named.items() if device.is_switch]
        self.happened = Counter()
        self._counters, self._hosts_in_unit = ErrorCounters(self.fabric), hosts
        self._events, self._order = [], itertools.count()
        # Each counts the causes that hold now, since disturbances can overlap.
        self._down, self._unnamed, self._no_domain = Counter(), Counter(), Counter()
        self._host_off = Counter()
        for adapter in random.sample(self._adapters(), len(self.hosts) // 4):  # from long ago
            self._count(adapter, 1, "SymbolErrorCounter", random.choice([900, 40_000, 65_535]))

    def at(self, moment, action, *args):
        heapq.heappush(self._events, (moment, next(self._order), partial(action, *args)))

    def advance_to(self, moment):
        while self._events and self._events[0][0] <= moment:
            self.now, _, action = heapq.heappop(self._events)
            action()
        self.now = moment

    def about_every(self, seconds, action):
        def repeat():
            self.happened[action.__name__] += 1
            action()
            self.at(self.now + self.random.expovariate(1 / seconds), repeat)

        self.at(self.now + self.random.expovariate(1 / seconds), repeat)

    def be_healthy(self, haste=1):
        """Start all that happens to a fabric without a fault, `haste` times as often."""
        self.about_every(2 * MINUTE, self.background_errors)
        for seconds, action in (
            (3 * DAY / len(self.hosts), self.reboot),
            (2 * DAY, self.repeated_reboot),
            (7 * DAY, self.reboot_of_all_hosts),
            (DAY, self.driver_reload),
            (DAY, self.counter_reset),
            (HOUR, self.congestion),
            (2 * DAY, self.switch_maintenance),
        ):
            self.about_every(seconds / haste, action)

    # What happens to a healthy fabric.

    def background_errors(self):
        self._count(*self._any_port(), "SymbolErrorCounter", self.random.randint(1, 10))

    def congestion(self):
        for _ in range(8):
            counter, count = self.random.choice(_CONGESTION), self.random.randint(1, 10**6)
            self._count(*self._any_port(), counter, count)

    def counter_reset(self):
        if self.random.random() < 0.3:
            self._counters.counts.clear()
        else:
            device, port = self._any_port()
            self._counters.counts[device].pop(port, None)

    def reboot(self):
        self._reboot(self.random.choice(self.hosts), self.now)

    def repeated_reboot(self):
        """Restart one host four times in a row, as a firmware update does."""
        host, start = self.random.choice(self.hosts), self.now
        for _ in range(4):
            start = self._reboot(host, start) + self.random.uniform(MINUTE, 5 * MINUTE)

    def reboot_of_all_hosts(self):
        for host in self.hosts:
            self._reboot(host, self.now + self.random.uniform(0, 30 * MINUTE))

    def driver_reload(self):
        for adapter in self._adapters([self.random.choice(self.hosts)]):
            self._restart(adapter, self.now, self.now + self.random.uniform(10, 40))

    def switch_maintenance(self):
        """Restart one switch up to three times. Nobody pauses fabricmap for it."""
        switch, start = self.fabric.named[self.random.choice(self.switches)], self.now
        for _ in range(self.random.randint(1, 3)):
            up = start + self.random.uniform(2 * MINUTE, 12 * MINUTE)
            self._restart(switch, start, up, spread=MINUTE)
            start = up + self.random.uniform(3 * MINUTE, 10 * MINUTE)

    def _reboot(self, host, start):
        """Return when the host is fully back."""
        uniform = self.random.uniform
        up = start + uniform(2 * MINUTE, 12 * MINUTE)
        for adapter in self._adapters([host]):
            self._restart(adapter, start + uniform(0, 15), up, spread=40)
            self._during(self._unnamed, adapter, up, up + 45)
        ready = up + uniform(MINUTE, 3 * MINUTE)
        self._during(self._host_off, host, start, up + 45)
        self._during(self._no_domain, host, start, ready)
        return ready

    def _restart(self, device, start, up, spread=0):
        """Zero a device's counters, and bring its links back within `spread` seconds of `up`."""
        for port, far_end in device.links.items():
            self._during(self._down, (device, port), start, up + self.random.uniform(0, spread))
            # Firmware, the boot loader and the driver can each train the link again.
            self.at(start, self._count, *far_end, "LinkDownedCounter", self.random.randint(1, 3))
            burst = self.random.choice([0, 0, 30, 600, 5000])
            self.at(start, self._count, *far_end, "SymbolErrorCounter", burst)
        self.at(up, self._counters.counts.pop, device, None)

    # Faults.

    def plant(self, kind, host, until):
        """Give a host a fault from now until its repair."""
        adapter = self.random.choice(self._adapters([host]))
        ends = [(adapter, 1), adapter.links[1]]
        if kind == "slow-link":
            self.fabric.slow(adapter)
            self.at(until, self.fabric.slow, adapter, 1, "4xHDR")
        elif kind == "missing-rail":
            self._during(self._down, ends[0], self.now, until)
        elif kind == "left-domain":
            self._during(self._no_domain, host, self.now, until)
        elif kind == "errors":
            end, counter = self.random.choice(ends), "PortRcvErrors"
            for moment in range(int(self.now), int(until), MINUTE):
                self.at(moment, self._count, *end, counter, 30)
        else:
            for moment in range(int(self.now), int(until), 8 * MINUTE):
                self._during(self._down, ends[0], moment, moment + 10)
                for end in ends:
                    self.at(moment, self._count, *end, "LinkDownedCounter", 1)

    # What the tools print.

    def scan(self, lose_an_adapter=False):
        with self._as_it_is_now([self._any_port()] if lose_an_adapter else []):
            return self.fabric.capture()

    def error_report(self, unanswered=0):
        with self._as_it_is_now():
            return self._counters.report(self.random.sample(self.switches, unanswered))

    def cliques(self):
        lines = []
        for index, host in enumerate(self.hosts):
            clique = f"6f1c2e4a-1b2c-4d5e-8f90-123456789abc, {index // self._hosts_in_unit + 1}"
            if not self._host_off[host]:
                lines.append(f"{host}: {'[N/A], [N/A]' if self._no_domain[host] else clique}\n")
        return "".join(lines)

    @contextmanager
    def _as_it_is_now(self, lost=()):
        fabric, cables = self.fabric, []
        for device, port in (*+self._down, *lost):
            if port in device.links:
                cables.append(((device, port), device.links[port]))
                fabric.cut(device, port)
        names = {adapter: adapter.description for adapter in +self._unnamed}
        for adapter in names:
            adapter.description = UNNAMED
        devices = fabric.devices
        fabric.devices = [device for device in devices if device.links]
        yield
        fabric.devices = devices
        for adapter, description in names.items():
            adapter.description = description
        for near, far in cables:
            near[0].links[near[1]], far[0].links[far[1]] = far, near

    def _during(self, causes, subject, start, stop):
        self.at(start, causes.update, [subject])
        self.at(stop, causes.subtract, [subject])

    def _count(self, device, port, counter, count):
        counts = self._counters.counts[device][port]
        counts[counter] = min(counts[counter] + count, _STOPS_AT.get(counter, 65_535))

    def _adapters(self, hosts=None):
        names = itertools.product(hosts or self.hosts, range(self.rails))
        return [self.fabric.named[f"{host} mlx5_{rail}"] for host, rail in names]

    def _any_port(self):
        device = self.random.choice(self.fabric.devices)
        return device, self.random.choice(list(device.links))
