"""The kernel's own counters of veth pairs between network namespaces, read by the LLDP sweep."""

import pytest

from fabricmap.graph.hostlist import expand
from fabricmap.providers.lldp.counters import COMMAND
from tests.rigs import wait_for
from tests.rigs.lldp import HOSTS, running_lldp


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with running_lldp(tmp_path_factory.mktemp("lldp")) as fabric:
        yield fabric


@pytest.fixture
def lldp(running, monkeypatch):
    monkeypatch.setenv("PATH", running.path)
    return running


def flap(lldp, switch, ports, times):
    """Take a switch's ports down and up, and wait until their hosts hear the switch again."""
    commands = [f"ip link set {port} {state}" for state in ("down", "up") for port in ports]
    lldp.on(switch, "sh", "-ec", "; ".join(commands * times))
    for host in expand(HOSTS):
        wait_for(lambda: lldp.on(host, "lldpctl", "-f", "keyvalue").count(".via=") == 3, host)  # noqa: B023


def refresher(stepper, **params):
    source = {"provider": "lldp", "params": {"interfaceRegex": "^rail", **params}}
    steps = stepper(
        {"sources": {"eth": source}, "targets": {"out": {"source": "eth", "engine": "graph"}}}
    )

    def refresh(after=300):
        steps.advance(after)
        steps.tick()
        head = steps.records.head("eth")
        assert head.failure is None and not head.findings
        return [f"{fault.kind}: {fault.message}" for fault in head.faults]

    return refresh


def test_a_flapping_link_is_found_and_a_restarting_switch_is_not(lldp, stepper):
    refresh = refresher(stepper, hosts=HOSTS, ssh={})
    assert refresh() == []
    flap(lldp, "leaf-u2-r0", ["swp1s0", "swp2s0", "swp3s0"], 3)
    flap(lldp, "leaf-u1-r1", ["swp2s0"], 3)
    assert refresh() == [
        "flapping: gpu12 rail1 - leaf-u1-r1/swp2s0 went down 3 times within an hour"
    ]
    assert refresh(4000) == []


def test_saved_counters_count_crc_errors_but_not_across_a_reboot(lldp, stepper, write):
    def saved(*argv):
        outputs = {host: lldp.on(host, *argv) for host in expand(HOSTS)}
        return "".join(f"{h}: {line}\n" for h, out in outputs.items() for line in out.splitlines())

    # A veth pair never has a CRC error, so these are typed into the real output.
    clean, line = (
        saved("sh", "-c", COMMAND),
        "gpu21: /sys/class/net/rail0/statistics/rx_crc_errors:",
    )
    boot = clean.partition("boot_id:")[2][:36]
    neighbours = write("lldp", saved("lldpctl", "-f", "json0"))
    refresh = refresher(stepper, input=neighbours, counters={"input": write("counters", clean)})
    assert refresh() == []
    rebooted = clean.replace(boot, boot[::-1])
    write("counters", rebooted.replace(f"{line}0", f"{line}500"))
    assert refresh() == []
    write("counters", rebooted.replace(f"{line}0", f"{line}700"))
    assert refresh() == [
        "errors: gpu21 rail0 - leaf-u2-r0/swp1s0 had 200 errors within an hour; the limit is 120"
    ]
