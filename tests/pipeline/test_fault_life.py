"""A fault stays open until it is repaired, retired or accepted, and a notice says which."""

import pytest

from tests.fault_site import fault_site
from tests.rigs import wait_for
from tests.rigs.genfabric import UNNAMED, add_unit, two_tiers

DAY = 86400
SLOW = "slow-link n7 mlx5_3 - su2-leaf3/3"


@pytest.fixture
def site(stepper, write, tmp_path):
    with fault_site(two_tiers(units=4, rails=4), stepper, write, tmp_path) as site:
        yield site


def on_slurm(site, slurm):
    params = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True, "adopt": True}
    site.config["targets"]["out"] = {"source": "ib", "engine": "slurm", "params": params}


@pytest.mark.fault("E52")
@pytest.mark.parametrize("rails", [1, 4])
def test_time_alone_does_not_close_a_dead_switch(site, fabricmap, write, rails):
    site.fabric = site.counters.fabric = two_tiers(units=6, rails=rails)
    site.start()
    site.fabric.remove("su2-leaf0")
    assert site.refresh() == ["switch-gone su2-leaf0"]
    for _ in range(4):
        assert site.refresh(8 * DAY) == ["switch-gone su2-leaf0"]
    assert site.news() == {"new": ["switch-gone"]}
    assert fabricmap("cables", "--check", "-c", write("config.yaml", site.config)).status == 3

    site.fabric = site.counters.fabric = two_tiers(units=6, rails=rails)
    site.power_off("n5")  # one of its hosts, which stays off
    assert (site.refresh(), site.news()) == ([], {"repaired": ["switch-gone"]})


@pytest.mark.parametrize("has_past", [True, False], ids=["with a past", "at first sight"])
def test_a_host_that_is_off_or_whose_peers_get_as_bad_is_not_repaired(site, has_past):
    if has_past:
        site.start()
    site.fabric.slow(site.fabric.named["n7 mlx5_3"], rate="4xEDR")
    site.fabric.cut(site.fabric.named["n2 mlx5_0"])
    faults = [SLOW, "missing-rail n2"]
    assert (site.refresh() if has_past else site.start()) == faults
    power_on = [site.power_off(host) for host in ("n7", "n2")]
    assert site.refresh() == faults and all(fault.is_unseen for fault in site.head.faults)
    for switch_on in power_on:
        switch_on()
    assert site.refresh() == faults
    for peer in ("n5", "n6"):
        site.fabric.slow(site.fabric.named[f"{peer} mlx5_3"], rate="4xEDR")
    for peer in ("n1", "n3"):
        site.fabric.cut(site.fabric.named[f"{peer} mlx5_0"])
    assert set(faults) < set(site.refresh())
    assert site.news().keys() == {"new"}


def test_an_accepted_fault_stays_closed_until_it_gets_worse(site):
    site.start()
    site.fabric.remove("su1-leaf2")
    site.fabric.cut(site.fabric.named["n10 mlx5_0"])
    site.fabric.slow(site.fabric.named["n7 mlx5_3"])
    assert len(site.refresh()) == 3 and site.news()

    answer = site.accept("n1").json
    assert not answer["closed"] and answer["still_open"][0].startswith("switch-gone: su1-leaf2")
    assert site.accept("n[7,99]").status_code == 404 and len(site.refresh()) == 3
    for name in ("SU1-leaf2", "n[7,10]"):
        assert site.accept(name).json["closed"]
    site.steps.advance()  # the API has asked for a refresh
    assert site.news() == {"accepted": ["switch-gone", "slow-link", "missing-rail"]}
    power_on = site.power_off("n10")
    assert site.refresh(30 * DAY) == []
    power_on()
    assert site.refresh() == [] and not site.news()

    site.fabric.cut(site.fabric.named["n10 mlx5_1"])
    site.fabric.slow(site.fabric.named["n7 mlx5_3"], rate="4xHDR")
    assert site.refresh() == ["missing-rail n10"]
    site.fabric.slow(site.fabric.named["n7 mlx5_3"])
    assert site.refresh() == site.refresh() == [SLOW, "missing-rail n10"]


def test_an_edit_of_the_parameters_closes_nothing(site):
    site.start()
    site.fabric.remove("spine2")
    assert site.refresh() == ["switch-gone spine2"]
    site.params["timeout"] = "90s"
    assert site.start() == ["switch-gone spine2"]


def test_a_fault_retires_once_its_node_has_left_the_source_and_the_scheduler(site, kube):
    for number in range(1, 17):
        kube.add_node(f"n{number}")
    site.config["targets"]["out"] = {"source": "ib", "engine": "k8s"}
    site.start()
    site.fabric.slow(site.fabric.named["n7 mlx5_3"])
    site.refresh()
    site.power_off("n7")
    for _ in range(4):
        assert site.refresh(8 * DAY) == [SLOW]
    assert site.head.absent_hosts == ["n7"] and site.news() == {"new": ["slow-link"]}
    kube.call("DELETE", "/api/v1/nodes/n7")
    site.refresh()
    assert (site.refresh(), site.news()) == ([], {"retired": ["slow-link"]})
    assert site.head.absent_hosts == []


def test_a_pause_holds_notices_back_until_it_ends(site):
    site.start()
    site.steps.client.post("/v1/overrides", json={"verb": "pause", "for": "1h"})
    site.fabric.slow(site.fabric.named["n7 mlx5_3"])
    site.fabric.slow(site.fabric.named["n1 mlx5_0"])
    assert len(site.refresh()) == 2
    site.fabric.slow(site.fabric.named["n1 mlx5_0"], rate="4xHDR")
    site.refresh()
    assert [notice.get("states") for notice in site.told] == [["paused"]]
    site.refresh(3600)
    assert site.news() == {"new": ["slow-link"]}


def test_a_maintenance_reservation_holds_back_the_notices_of_its_nodes(site, start_slurm):
    on_slurm(site, slurm := start_slurm("n[1-16]"))
    site.start()

    def await_flag(is_set):
        show = ("scontrol", "show", "node", "n7")
        wait_for(lambda: ("MAINTENANCE" in slurm.run(*show)) == is_set, "the reservation")

    reservation = "StartTime=now Duration=60 Users=root Nodes=n[5-8] Flags=MAINT,IGNORE_JOBS"
    slurm.run("scontrol", "create", "reservation", "ReservationName=work", *reservation.split())
    await_flag(True)
    site.fabric.slow(site.fabric.named["n7 mlx5_3"])
    site.fabric.cut(site.fabric.named["n2 mlx5_0"])
    site.refresh()
    assert site.news() == {"new": ["missing-rail"]}
    slurm.run("scontrol", "delete", "ReservationName=work")
    await_flag(False)
    site.refresh()
    assert site.news() == {"new": ["slow-link"]}


@pytest.mark.fault("E28")
def test_a_notice_has_no_control_character_and_can_be_only_text(site):
    site.fabric.named["su2-leaf3"].description = "MF0;leaf\x1b[2J\u202e:MQM9700/U1"
    site.fabric.slow(site.fabric.named["n7 mlx5_3"])
    site.start()
    (notice,) = site.told
    assert r"leaf\x1b[2J\u202e/3" in notice["text"] and r"\x1b" in notice["new"][0]
    site.config["notify"]["format"] = "text"
    site.fabric.slow(site.fabric.named["n7 mlx5_3"], rate="4xHDR")
    site.start()
    assert site.told[-1].keys() == {"text"} and "\nrepaired: slow-link: n7" in site.told[-1]["text"]


@pytest.mark.fault("E53")
@pytest.mark.parametrize("row", ["N/A, N/A", "{uuid}, 9"], ids=["no clique", "its own clique"])
def test_a_tray_that_leaves_its_domain_is_named_and_its_neighbours_are_not(
    site, write, fabricmap, row
):
    uuid = "7c0de1a4-52b9-4e36-8f10-3a9b6d2c4e71"

    def cliques(**odd):
        rows = {f"n{n + 1}": f"{uuid}, {n // 4 + 1}" for n in range(16)} | odd
        return write("cliques", "".join(f"{host}: {row}\n" for host, row in rows.items()))

    site.params["accelerator"] = {"source": "nvidia-smi", "input": cliques()}
    site.start()
    cliques(n6=row.format(uuid=uuid))
    site.refresh()
    assert site.refresh() == site.refresh(30 * DAY) and "left-domain n6" in site.refresh()
    config = write("config.yaml", site.config)
    assert fabricmap("cables", "--nodes", "-c", config).out == "n6\n"
    if row.startswith("N/A"):  # it shows without a past too
        assert (
            fabricmap("cables", "--nodes", "-c", config, "--store", write("x", "") + "s").out
            == "n6\n"
        )
    cliques()
    assert site.refresh() == []
    assert site.news() == {"new": ["left-domain"], "repaired": ["left-domain"]}


@pytest.mark.fault("E55")
@pytest.mark.parametrize("units", [1, 4])
@pytest.mark.parametrize(
    ("name", "rails", "is_fault"), [("n", 2, True), ("cpu", 2, False), ("n", 1, False)]
)
def test_a_new_unit_with_few_of_its_peers_rails(site, units, name, rails, is_fault):
    fabric = site.fabric = site.counters.fabric = two_tiers(units, hosts=32 // units, rails=8)
    site.start()
    hosts = [f"{name}{number}" for number in range(101, 105)]
    add_unit(fabric, "new", hosts, rails, [fabric.named["spine1"], fabric.named["spine2"]])
    assert site.refresh() == [f"missing-rail {host}" for host in hosts if is_fault]


@pytest.mark.fault("E56")
def test_adapters_that_lose_their_descriptions_keep_their_host_in_place(site):
    site.start()
    power_on = site.power_off("n3")
    site.refresh()
    power_on()
    for adapter in (*site.adapters("n3"), "n9 mlx5_1"):
        site.fabric.named[adapter].description = UNNAMED
    assert site.refresh() == site.refresh(8 * DAY) == site.refresh(8 * DAY) == []
    assert site.head.current.seq == 1 and not site.head.missing_since
    assert [(found.kind, found.nodes) for found in site.head.findings] == [
        ("recognised", ("n3", "n9"))
    ]
    site.fabric.move("n9 mlx5_1", "su1-leaf1")
    assert site.refresh() == ["missing-rail n9"], "on another port it may be in another host"
