"""Only the growth of a counter is judged. The saved output is generated."""

import pytest

from tests.fault_site import fault_site
from tests.rigs.genfabric import two_tiers

ADAPTER, LINK = "n2 mlx5_1", "n2 mlx5_1 - su1-leaf1/2"
ERRORS, FLAPPING = [f"errors {LINK}"], [f"flapping {LINK}"]


@pytest.fixture
def site(stepper, write, tmp_path):
    with fault_site(two_tiers(), stepper, write, tmp_path) as site:
        site.counters.add(ADAPTER, 9000)
        assert site.start() == []
        yield site


def test_errors_at_both_ends_add_up_within_an_hour_and_no_longer(site):
    for _ in range(30):
        site.counters.add(ADAPTER, 9)
        assert site.refresh() == []
    site.refresh(3600)
    site.counters.add(ADAPTER, 60)
    site.counters.add("su1-leaf1", 60, "PortRcvErrors", port=2)
    assert site.refresh() == []
    site.counters.add(ADAPTER, 1)
    assert site.refresh() == ERRORS == site.refresh(2800)
    assert site.refresh(900) == []
    assert site.news() == {"new": ["errors"], "repaired": ["errors"]}


def test_the_limit_is_a_parameter(site):
    site.params["counters"]["errorsPerHour"] = 5
    site.start()
    site.counters.add(ADAPTER, 6)
    assert site.refresh() == ERRORS


def test_growth_over_a_long_gap_is_spread_over_it(site):
    site.counters.add(ADAPTER, 2000)
    site.counters.flap(ADAPTER, 5)
    assert site.refresh(86400) == []


def test_a_reset_a_new_cable_and_a_port_that_answers_again_are_baselines(site):
    site.counters.reset(ADAPTER)
    site.counters.add(ADAPTER, 5000)
    site.fabric.adapter("store1 mlx5_0", site.fabric.named["su2-leaf0"])
    site.counters.add("store1 mlx5_0", 5000)
    assert site.refresh() == []
    assert site.refresh(unanswered=[ADAPTER]) == [] == site.refresh()
    site.counters.add(ADAPTER, 200)
    assert site.refresh() == ERRORS


def test_congestion_and_restarts_are_no_fault_but_a_flap_at_both_ends_is(site):
    for counter in ("PortXmitWait", "PortXmitDiscards", "VL15Dropped", "PortRcvSwitchRelayErrors"):
        site.counters.add(ADAPTER, 60_000, counter)
    for restarted in ["su1-leaf1", ADAPTER] * 3:
        site.counters.flap(ADAPTER, 1)
        site.counters.reset(restarted)
        assert site.refresh() == []
    site.counters.flap(ADAPTER, 2)
    assert site.refresh() == []
    site.counters.flap(ADAPTER, 1)
    assert site.refresh() == FLAPPING


def test_an_uplink_with_errors_is_told_but_names_no_node(site):
    site.counters.add("spine1", 500, port=1)
    assert site.refresh() == ["errors su1-leaf0/5 - spine1/1"]
    (fault,) = site.head.faults
    assert (fault.nodes, fault.beneath) == ((), ("n1", "n2", "n3", "n4"))
    assert site.news() == {"new": ["errors"]}


@pytest.mark.parametrize("cause", ["not saved again", "cut short", "unanswered", "saturated"])
def test_counters_that_tell_nothing_close_no_fault(site, write, cause):
    site.counters.add(ADAPTER, 56_535 if cause == "saturated" else 500)
    assert site.refresh() == ERRORS
    if cause == "cut short":
        write("errors", site.counters.report().partition("##")[0])
    saving = {"unanswered": [ADAPTER]} if cause == "unanswered" else {}
    for _ in range(3):
        assert site.refresh(3600, counters=cause[0] in "us", **saving) == ERRORS
    kinds = {"not saved again": [], "saturated": ["saturated"]}.get(cause, ["counters"])
    assert [finding.kind for finding in site.head.findings] == kinds
    site.counters.reset(ADAPTER)
    site.refresh()
    assert site.refresh() == []


def test_accepted_errors_return_only_with_new_growth(site):
    site.counters.add(ADAPTER, 500)
    site.refresh()
    site.accept("n2")
    assert site.refresh() == [] == site.refresh()
    site.counters.add(ADAPTER, 500)
    assert site.refresh() == ERRORS
    assert site.news() == {"new": ["errors", "errors"], "accepted": ["errors"]}


def test_a_damaged_record_of_counters_is_replaced_and_closes_nothing_at_once(site):
    site.counters.add(ADAPTER, 500)
    site.refresh()
    (record,) = site.steps.folder.rglob("counters.json.gz")
    record.write_bytes(b"junk")
    assert site.refresh() == ERRORS


def test_the_store_does_not_grow_while_errors_do(site):
    def stored_after(refreshes):
        for _ in range(refreshes):
            site.counters.add(ADAPTER, 500)
            site.counters.add("n5 mlx5_0", 1)
            assert site.refresh() == ERRORS
        return {path: path.stat().st_size for path in site.steps.folder.rglob("*.json*")}

    early, late = stored_after(14), stored_after(30)
    assert late.keys() == early.keys() and sum(late.values()) < sum(early.values()) + 50
