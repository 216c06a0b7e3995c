"""The real ibqueryerrors on a simulated fabric, from its counters to a fault and its repair."""

import pytest

from fabricmap.inputs.text import Text
from fabricmap.providers.infiniband.counters import parse_error_report
from tests.rigs.error_reports import ErrorCounters
from tests.rigs.genfabric import two_tiers
from tests.rigs.ibsim import running_ibsim

FABRIC = two_tiers(sharp=True)
NAMED = FABRIC.named


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with running_ibsim(tmp_path_factory.mktemp("ibsim"), FABRIC, counters=True) as sim:
        yield sim


@pytest.fixture
def sim(running, monkeypatch):
    monkeypatch.setenv("PATH", running.path)
    running.take_calls()
    return running


def site(stepper, **params):
    steps = stepper(
        {
            "sources": {"ib": {"provider": "infiniband", "params": params}},
            "targets": {"out": {"source": "ib", "engine": "graph"}},
        }
    )

    def refresh(after=300):
        steps.advance(after)
        steps.tick()
        head = steps.records.head("ib")
        assert head.failure is None
        return head

    return refresh


def test_the_generated_report_is_the_real_tools(sim):
    generated = ErrorCounters(FABRIC)
    for name, counter, port in (("n8 mlx5_0", "PortRcvErrors", 1), ("spine2", "PortXmitWait", 2)):
        sim.add_errors(NAMED[name], 7, counter, port)
        generated.add(name, 7, counter, port)
    real = sim.run("ibqueryerrors", "--report-port", "--threshold-file", "/dev/null")
    read, findings = parse_error_report(Text("real", real.stdout + real.stderr))
    expected, _ = parse_error_report(Text("generated", generated.report()))
    assert not findings and read.devices_checked == expected.devices_checked
    assert read.counts.items() >= expected.counts.items() and expected.counts


def test_only_growth_is_a_fault_and_an_unanswered_port_is_no_repair(sim, stepper):
    refresh, adapter = site(stepper), NAMED["n2 mlx5_1"]
    sim.add_errors(NAMED["n1 mlx5_0"], 40_000)
    assert refresh().faults == [] == refresh().faults
    calls = {call for call in sim.take_calls() if call.startswith("ibqueryerrors")}
    assert calls == {"ibqueryerrors --threshold-file /dev/null --suppress PortXmitWait"}

    sim.add_errors(adapter, 500)
    sim.add_errors(NAMED["su1-leaf0"], 3_000_000, "PortXmitWait", port=3)
    for device, port in ((NAMED["n7 mlx5_0"], 1), NAMED["n7 mlx5_0"].links[1]):
        sim.add_errors(device, 3, "LinkDownedCounter", port)
    assert [(fault.kind, fault.message, fault.nodes) for fault in refresh().faults] == [
        (
            "errors",
            "n2 mlx5_1 - su1-leaf1/2 had 500 errors within an hour; the limit is 120",
            ("n2",),
        ),
        ("flapping", "n7 mlx5_0 - su2-leaf0/3 went down 3 times within an hour", ("n7",)),
    ]

    sim.console(f'Error "{adapter.id}"[1] 100 18')  # it drops every query for its counters
    try:
        head = refresh(after=4000)
    finally:
        sim.console(f'Error "{adapter.id}"[1] 0 18')
    assert [fault.kind for fault in head.faults] == ["errors"]
    (unanswered,) = [finding for finding in head.findings if finding.kind == "counters"]
    assert "are not known: n2 mlx5_1. The topology is not affected" in unanswered.message
    assert refresh().faults, "its first reading after a gap is only a baseline"
    head = refresh()
    assert not head.faults and set(head.outcomes.values()) == {"repaired"}


def test_counters_can_be_turned_off(sim, stepper):
    site(stepper, counters=False)()
    assert sim.take_calls() == ["ibnetdiscover", "ibstat"]


def test_a_fabric_without_a_subnet_manager_is_still_mapped(tmp_path, monkeypatch, stepper):
    with running_ibsim(tmp_path / "ibsim", two_tiers()) as sim:
        monkeypatch.setenv("PATH", sim.path)
        head = site(stepper)()
    assert head.current.instances == 8
    assert any("ibqueryerrors on this machine gave no" in found.message for found in head.findings)
