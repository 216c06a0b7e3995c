"""Faults planted in healthy fabrics are each found, and nothing else is."""

import json
import random

import pytest

from fabricmap.graph.cable_faults import find_faults
from fabricmap.graph.cable_memory import Memory, remember
from tests.providers.cabling import parsed
from tests.rigs import PROJECT
from tests.rigs.genfabric import three_tiers


class Planted:
    """A healthy fabric, with service hosts, slower storage, and hosts that go off."""

    def __init__(self, seed):
        self.random = pick = random.Random(seed)
        pods, units = pick.randint(1, 3), pick.randint(3, 4)
        self.size, self.rails = pick.randint(6, 9), pick.choice((4, 8))
        self.fabric = fabric = three_tiers(
            pods, units, self.size, self.rails, pick.choice((4, 8)), 2, pick.random() < 0.5
        )
        self.units = [f"pod{p + 1}-su{u + 1}" for p in range(pods) for u in range(units)]
        self.off = set()
        for number, unit in enumerate(self.units):
            leaf = fabric.named[f"{unit}-leaf0"]
            for name, rate in ((f"ufm{number}", "4xHDR"), (f"store{number}", "2xHDR")):
                if pick.random() < 0.4:
                    fabric.slow(fabric.adapter(f"{name} mlx5_0", leaf), rate=rate)
            if pick.random() < 0.3:
                self.off.add(self.hosts(unit)[-1])

    def hosts(self, unit):
        first = self.units.index(unit) * self.size + 1
        return [name for n in range(first, first + self.size) if (name := f"n{n}") not in self.off]

    def power_off(self):
        for host in self.off:
            for rail in range(self.rails):
                self.fabric.cut(self.fabric.named[f"{host} mlx5_{rail}"])

    def plant(self, unit, kind):
        """Returns the nodes that it affects."""
        fabric, host = self.fabric, self.random.choice(self.hosts(unit))
        rail, other = self.random.sample(range(1, self.rails), 2)
        adapter, leaf = f"{host} mlx5_{rail}", fabric.named[f"{unit}-leaf{rail}"]
        uplinks = [port for port, (peer, _) in leaf.links.items() if peer.is_switch]
        match kind:
            case "slow-link":
                fabric.slow(
                    fabric.named[adapter], rate=self.random.choice(("1xSDR", "4xEDR", "2xHDR"))
                )
            case "missing-rail":
                fabric.cut(fabric.named[adapter])
            case "wrong-rail":
                fabric.move(adapter, f"{unit}-leaf{other}")
                fabric.move(f"{host} mlx5_{other}", f"{unit}-leaf{rail}")
            case "miscabled":
                fabric.move(adapter, f"{self.units[0]}-leaf{rail}")
            case "few-uplinks":
                fabric.cut(leaf, uplinks[0])
                return self.hosts(unit) if len(uplinks) <= 4 else []
            case "switch-gone":
                fabric.remove(f"{unit}-leaf{rail}")
                return self.hosts(unit)
        return [host]


KINDS = ["slow-link", "missing-rail", "wrong-rail", "miscabled", "few-uplinks", "switch-gone"]


@pytest.mark.parametrize("has_past", [True, False], ids=["with a past", "at first sight"])
def test_each_planted_fault_is_found_and_nothing_else(has_past):
    for seed in range(120):
        site = Planted(seed)
        before = parsed("infiniband", site.fabric.capture())
        assert find_faults(before.cables, before) == [], seed
        site.power_off()
        # With no past, a dead leaf shows only while most units have all of theirs.
        most = len(site.units) - 1 if has_past else (len(site.units) - 1) // 2
        units = site.random.sample(site.units[1:], site.random.randint(0, most))
        kinds = site.random.choices(KINDS, k=len(units))
        planted = [(k, sorted(site.plant(u, k))) for u, k in zip(units, kinds, strict=True)]
        graph = parsed("infiniband", site.fabric.capture())
        memory = remember(before.cables, Memory(), graph.cables, 0) if has_past else None
        found = find_faults(graph.cables, graph, memory)
        assert sorted((each.kind, list(each.nodes)) for each in found) == sorted(planted), seed


def test_the_example_has_no_fault(fabricmap):
    example = PROJECT / "examples/fabric.ibnet"
    done = fabricmap("cables", "--provider=infiniband", "--input", example, "--json", "--check")
    assert (done.status, json.loads(done.out)["faults"]) == (0, [])
