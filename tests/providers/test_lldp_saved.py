"""Saved LLDP output in forms that the lldpd of test_lldp.py does not print."""

import json

import pytest

from tests.graph.shapes import tiers
from tests.providers.cabling import TOOLS, parsed

RULE = "-" * 79
# What each device hears: its own port, the neighbour, and the neighbour's port.
HEARD = {
    "n1": [("eth1", "leaf1", "swp1")],
    "n2": [("eth1", "leaf2", "swp1")],
    "leaf1": [("swp1", "n1", "eth1"), ("swp31", "spine", "swp1")],
    "leaf2": [("swp1", "n2", "eth1"), ("swp31", "spine", "swp2")],
}


def mac(name):
    return ":".join(f"{byte:02x}" for byte in name.ljust(6).encode())


def plain(heard, heading="Interface:    {}, via: LLDP, RID: 1, Time: 0 day, 01:00:00"):
    return f"{RULE}\nLLDP neighbors:\n{RULE}\n" + "".join(
        f"{heading.format(port)}\n  Chassis:\n    ChassisID:    mac {mac(name)}\n"
        f"    SysName:      {name}\n    SysDescr:     Some OS,\n                  release 5\n"
        f"  Port:\n    PortID:       ifname {far}\n    TTL:          120\n{RULE}\n"
        for port, name, far in heard
    )


def keyvalue(heard):
    return "".join(
        f"lldp.{port}.{setting}\n"
        for port, name, far in heard
        for setting in (
            "via=LLDP",
            f"chassis.mac={mac(name)}",
            f"chassis.name={name}",
            f"port.ifname={far}",
        )
    )


def nv_detail(heard):
    return plain(heard, f"\nInterface:    {{}}\n{RULE}\n  Time:\n    0 days, 00:02:34\n")


def nv_table(heard):
    rows = [("Interface", "Speed", "Type", "Remote Host", "Remote Port")]
    rows += [[len(title) * "-" for title in rows[0]], ("lo", "", "loop", "", "")]
    rows += [(port, "400G", "swp", name, far) for port, name, far in heard]
    return "".join("{:9}  {:5}  {:4}  {:11}  {}\n".format(*row) for row in rows)


def nv_json(heard):
    def neighbour(name, far):
        return {"chassis": {"chassis-id": mac(name), "system-name": name}, "port": {"name": far}}

    ports = {
        port: {"lldp": {"neighbor": {name: neighbour(name, far)}}} for port, name, far in heard
    }
    return json.dumps({"lo": {"type": "loopback"}, **ports}, indent=2) + "\n"


def saved(on_switches, tool="pdsh", heard=HEARD):
    forms = {device: on_switches if "leaf" in device else plain for device in heard}
    return "".join(TOOLS[tool](device, forms[device](heard[device])) for device in heard)


def unindented(heard):
    return "".join(line.lstrip(" ") for line in plain(heard).splitlines(keepends=True))


@pytest.mark.fault("E23")
@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("form", [nv_detail, nv_table, nv_json, unindented, keyvalue])
def test_each_form_of_a_switch_gives_the_spine(form, tool):
    graph, usual = (parsed("lldp", saved(f, tool), switches="leaf|spine") for f in (form, plain))
    assert (tiers(graph), graph.findings) == ([["n1", "n2"], ["n[1-2]"]], ())
    assert graph == usual and sorted(graph.cables.cables) == sorted(usual.cables.cables)


BOND = [(port, "leaf1", far) for port in ("eth0", "eth1") for far in ("swp1", "swp2")]


@pytest.mark.fault("E23")
@pytest.mark.parametrize(
    ("heard", "cables"),
    [
        ({"n1": BOND}, [("n1", "", "leaf1", "swp1"), ("n1", "", "leaf1", "swp2")]),
        (
            {"n1": BOND, "leaf1": [("swp1", "n1", "eth1"), ("swp2", "n1", "eth0")]},
            [("n1", "eth0", "leaf1", "swp2"), ("n1", "eth1", "leaf1", "swp1")],
        ),
        (
            {"n1": [("eth0", "leaf1", "swp1"), ("eth0.7", "leaf1", "swp1")]},
            [("n1", "eth0", "leaf1", "swp1")],
        ),
        (
            {"n1": [("eth0", "leaf1", "swp1")], "vm": [("eth0", "leaf1", "swp1")]},
            [("n1", "eth0", "leaf1", ""), ("vm", "eth0", "leaf1", "")],
        ),
    ],
    ids=["a bond", "a bond that the switch tells too", "a VLAN", "two on one port"],
)
def test_no_port_gets_two_cables_so_the_sheet_is_a_valid_plan(fabricmap, write, heard, cables):
    text = saved(plain, heard=heard)
    graph = parsed("lldp", text, switches="leaf")
    assert sorted(cable[:4] for cable in graph.cables.cables) == cables
    source = ["--provider", "lldp", "--set", "provider.switches=leaf", "--input", write("f", text)]
    plan = write("built.csv", fabricmap("cables", *source, "--csv").out)
    assert fabricmap("cables", *source, "--plan", plan, "--check").status == 0
