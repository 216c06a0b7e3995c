"""The quarantine's reservation, on a real slurmctld."""

import shutil
import time

import pytest

from tests.quarantine.support import NODES, Site, reserved
from tests.rigs.slurm import running_slurm

NOW = ("StartTime=now", "Duration=60", "Users=root")


@pytest.fixture(scope="module", params=["26.05"])
def controller(request, tmp_path_factory):
    with running_slurm(tmp_path_factory.mktemp("slurm"), NODES, version=request.param) as slurm:
        yield slurm


@pytest.fixture
def slurm(controller, monkeypatch):
    for name, value in controller.env.items():
        monkeypatch.setenv(name, value)
    yield controller
    for name in ("fabricmap", "theirs", "later"):
        if reserved(controller, name):
            controller.run("scontrol", "delete", f"ReservationName={name}")


@pytest.fixture
def site(slurm, write, fabricmap, tmp_path):
    """Writes a file that Slurm does not read, so that the tests can share one controller."""
    return Site(write, fabricmap, "slurm", {"topologyConfigPath": f"{tmp_path}/topology.conf"})


@pytest.mark.parametrize("controller", ["26.05", "24.11"], indirect=True, scope="module")
def test_nodes_are_taken_and_returned_beside_an_administrators_drain_and_reservation(site, slurm):
    slurm.run("scontrol", "update", "NodeName=n7", "State=DRAIN", "Reason=bad DIMM")
    slurm.run("scontrol", "create", "reservation", "ReservationName=theirs", "Nodes=n[7-8]", *NOW)
    site.run("apply")
    site.slow("n7")
    planned = site.run("plan", "--check", status=3)
    assert "+ quarantine n7: slow-link: n7 mlx5_3 - su2-leaf3/3 runs at 1xSDR" in planned
    assert reserved(slurm) == ""

    assert "+ quarantine n7: slow-link" in site.run("apply")
    assert reserved(slurm) == "n7"
    assert "quarantine n7: slow-link: n7 mlx5_3" in site.run("status")
    assert "No changes" in site.run("plan", "--check")
    slurm.run("scontrol", "create", "reservation", "ReservationName=later", "Nodes=n2", *NOW)

    site.slow("n2", "n11")
    assert "jobs can still start on these faulty nodes: n11" in site.run("apply")
    assert reserved(slurm) == "n[2,7]"
    site.repair("n7")
    site.run("apply")
    assert reserved(slurm) == "n[2,11]"
    site.repair("n2", "n11")
    assert "- 2 quarantines n[2,11]: it has had no fault" in site.run("apply")
    assert reserved(slurm) == "" and site.quarantined() == {}
    assert (reserved(slurm, "theirs"), reserved(slurm, "later")) == ("n[7-8]", "n2")
    node = slurm.run("scontrol", "show", "node", "n7")
    assert "DRAIN" in node and "Reason=bad DIMM" in node


def test_a_node_that_an_administrator_adds_stays_even_after_the_store_is_lost(
    site, slurm, tmp_path
):
    site.slow("n7")
    site.run("apply")
    slurm.run("scontrol", "update", "ReservationName=fabricmap", "Nodes+=n1")
    shutil.rmtree(tmp_path / "state")
    site.repair("n7")
    assert "somebody else added these nodes" in site.run("apply")
    assert reserved(slurm) == "n1"
    site.run("unpublish")
    assert reserved(slurm) == "n1"


def test_an_administrators_reservation_of_our_name_stays_and_the_map_is_still_published(
    site, slurm, tmp_path
):
    slurm.run("scontrol", "create", "reservation", "ReservationName=fabricmap", "Nodes=n1", *NOW)
    site.slow("n7")
    assert "is taken for an administrator's" in site.run("apply", status=1)
    assert reserved(slurm) == "n1" and site.quarantined() == {}
    assert (tmp_path / "topology.conf").exists()


def test_a_third_stay_lasts_until_it_is_accepted_and_history_tells_all(site, slurm):
    for _ in range(3):
        site.slow("n7")
        site.run("apply")
        site.repair("n7")
        site.run("apply")
    assert reserved(slurm) == "n7" and "cables --accept n7" in site.run("status")
    site.run("cables", "--accept", "n7")
    site.run("apply")
    assert reserved(slurm) == ""
    told = site.run("history")
    assert told.count("it has had no fault for 0s") == 2 and "an operator accepted it" in told


def test_accepting_the_faults_switch_returns_the_node_without_the_wait(site, slurm):
    site.params["quarantine"] = {}
    site.run("apply")
    site.slow("n7")
    site.run("apply")
    site.run("cables", "--accept", "su2-leaf3")
    site.run("apply")
    assert reserved(slurm) == ""


def test_a_deleted_reservation_comes_back(site, slurm):
    site.slow("n7")
    site.run("apply")
    slurm.run("scontrol", "delete", "ReservationName=fabricmap")
    site.run("apply")
    assert reserved(slurm) == "n7"


@pytest.mark.parametrize("how", ["unpublish", "remove the parameter"])
def test_every_node_returns_when_the_quarantine_is_ended(site, slurm, how):
    site.slow("n2", "n7")
    site.run("apply")
    assert reserved(slurm) == "n[2,7]"
    if how == "unpublish":
        site.run("unpublish")
    else:
        del site.params["quarantine"]
        assert "- 2 quarantines n[2,7]" in site.run("plan")
        site.run("apply")
    assert reserved(slurm) == "" and site.quarantined() == {}


def test_nothing_is_taken_by_default_or_with_observe_only(site, slurm):
    site.slow("n7")
    quarantine = site.params.pop("quarantine")
    site.run("apply")
    site.params["quarantine"], site.target["observeOnly"] = quarantine, True
    said = site.run("apply")
    assert "+ quarantine n7" in said and "Applied" not in said
    assert "would go into quarantine: n7" in site.run("status")
    assert reserved(slurm) == "" and site.quarantined() == {}


def test_a_held_map_does_not_stop_the_quarantine(site, slurm, write):
    write("topology.conf", f"SwitchName=theirs Nodes={NODES}\n")
    site.slow("n7")
    said = site.run("apply", status=1)
    assert "held: out" in said and "n7 went into quarantine for slow-link" in said
    assert reserved(slurm) == "n7"


def test_nothing_is_taken_or_returned_during_a_pause(site, slurm):
    site.slow("n7")
    site.run("apply")
    site.run("pause")
    site.repair("n7")
    site.slow("n2")
    site.run("apply")
    assert reserved(slurm) == "n7"
    site.run("pause", "--release")
    assert reserved(slurm) == "n2"


def test_nothing_is_taken_or_returned_while_the_source_is_stale(site, slurm, stepper, tmp_path):
    site.slow("n7")
    site.run("apply")
    site.run("pause", "--for", "1h")
    site.repair("n7")
    site.slow("n2")
    site.run("apply")  # stores the new faults, on which the pause lets nobody act
    steps = stepper(site.config())
    scan = (tmp_path / "fabric.txt").rename(tmp_path / "away.txt")
    steps.now = time.time() + 3700
    steps.tick()
    assert reserved(slurm) == "n7"
    scan.rename(tmp_path / "fabric.txt")
    steps.tick()
    assert reserved(slurm) == "n2"
