"""A short run of the simulation in months.py. `make months` runs the long one."""

import pytest

from fabricmap import registry
from tests.quarantine.months import KINDS, SCHEDULER, Months
from tests.quarantine.weather import DAY, HOUR

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _scheduler(monkeypatch):
    monkeypatch.setitem(registry.installed("engine"), SCHEDULER.name, SCHEDULER)


def test_no_node_of_a_healthy_fabric_is_taken(tmp_path):
    site = Months(tmp_path, seed=1)
    assert site.run_healthy(days=1, haste=12) == {}
    assert len(site.weather.happened) == 8, "every kind of disturbance should have happened"


def test_a_planted_fault_of_each_kind_takes_its_node_until_the_repair(tmp_path):
    delays = Months(tmp_path, seed=0).run_with_faults(len(KINDS), lasting=1.5 * HOUR)
    assert list(delays) == KINDS


def test_the_cap_holds_when_hundreds_of_faults_appear_at_once(tmp_path):
    site = Months(tmp_path, seed=0, units=32, hosts=32, rails=2)
    faulty = site.random.sample(site.weather.hosts, 400)
    for number, host in enumerate(faulty):
        site.weather.plant(KINDS[number % len(KINDS)], host, site.weather.now + HOUR)
    for wait in (300, 1200, 300):
        site.steps.now += wait - 300
        site.refresh(is_reliable=True)
        assert len(site.taken) == 51 and site.taken.keys() <= set(faulty)
    (status,) = site.steps.dispatcher.statuses()
    assert status.over_cap == 400 - 51
    faults = site.steps.records.head("ib").faults
    assert sorted(node for fault in faults for node in fault.nodes) == sorted(faulty)


def test_a_rail_that_returns_while_another_leaf_goes_down_is_no_longer_missing(tmp_path):
    site = Months(tmp_path, seed=0)
    site.weather.plant("missing-rail", "n5", site.weather.now + 450)
    site.refresh(is_reliable=True)
    (fault,) = site.steps.records.head("ib").faults
    other_leaf = next(name for name in ("su1-leaf0", "su1-leaf1") if name not in fault.message)
    site.weather.fabric.remove(other_leaf)
    site.refresh(is_reliable=True)
    assert [fault.kind for fault in site.steps.records.head("ib").faults] == ["switch-gone"]
    assert site.taken == {}


def test_a_faulty_host_that_is_off_for_longer_than_the_grace_period_stays_in_quarantine(tmp_path):
    site = Months(tmp_path, seed=0)
    site.weather.plant("slow-link", "n5", site.weather.now + 30 * DAY)
    site.refresh(is_reliable=True)
    for rail in range(4):
        site.weather.fabric.remove(f"n5 mlx5_{rail}")
    for wait in (0, 8 * DAY, HOUR):
        site.steps.now += wait
        site.refresh(is_reliable=True)
        assert list(site.taken) == ["n5"]
