"""A fault's way from a scan to the verb, status, explain, the API, the metrics and a label."""

import csv
import io
import json
import os
import time

import pytest

from tests.rigs.genfabric import two_tiers

FAULT = "example.com/cable-fault"


@pytest.fixture
def site(write, tmp_path):
    class Site:
        def __init__(self):
            self.fabric = two_tiers(units=3, rails=4)
            target = {"engine": "graph", "params": {"topologyConfigPath": f"{tmp_path}/out.json"}}
            self.config = {
                "sources": {"ib": {"provider": "infiniband", "params": {"input": self.scan()}}},
                "targets": {"out": {"source": "ib", **target}},
            }

        def scan(self):
            return write("fabric.txt", self.fabric.capture())

        def slow(self, rate="1xSDR"):
            self.fabric.slow(self.fabric.named["n7 mlx5_3"], rate=rate)
            self.scan()

    return Site()


def test_a_fault_comes_with_its_time_and_goes_and_is_no_new_graph(site, fabricmap, write):
    config = write("config.yaml", site.config)

    def run(*args, status=0):
        done = fabricmap(*args, "-c", config)
        assert done.status == status, done
        return done.out

    assert run("cables", "--check") == "No fault among 72 cables\n", "it needs no store"
    run("apply")
    site.slow()
    run("apply")
    said = run("cables", "--check", status=3)
    assert "slow-link     n7 mlx5_3 - su2-leaf3/3 runs at 1xSDR; it ran at 4xHDR (since 20" in said
    assert run("cables", "--nodes") == "n7\n"
    assert "cables     1 fault" in run("status", "--check")
    assert "1xSDR" in run("explain", "n[7-8]") and "1xSDR" not in run("explain", "n8")
    then = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    time.sleep(1.05)
    run("apply")
    assert run("cables").splitlines()[:-1] == said.splitlines()[:-1]

    site.slow("4xHDR")
    run("apply")
    assert run("cables", "--nodes", "--check") == ""
    assert run("cables", "--at", then).splitlines() == said.splitlines()[:-1]
    assert len(json.loads(run("history", "--json"))["graphs"]) == 1


def test_the_listed_cables_are_a_plan(site, fabricmap, write):
    site.fabric.adapter("=1+1 mlx5_0", site.fabric.named["su1-leaf0"])
    site.fabric.named["su3-leaf3"].description = "MF0;=SUM(A1):MQM9700/U1"
    flags = ("cables", "--provider=infiniband", "--input", site.scan())
    sheet = fabricmap(*flags, "--csv").out
    assert ",'=SUM(A1)," in sheet and ",=" not in sheet and "\n=" not in sheet
    flags += ("--plan", write("plan.csv", sheet), "--check", "--json")
    assert fabricmap(*flags).status == 0

    site.fabric.move("n1 mlx5_1", "su2-leaf1")
    site.fabric.cut(site.fabric.named["n9 mlx5_0"])
    site.fabric.adapter("guest mlx5_0", site.fabric.named["su3-leaf1"])
    site.scan()
    done = fabricmap(*flags)
    faults = json.loads(done.out)["faults"]
    assert done.status == 3 and [(each["kind"], each["nodes"]) for each in faults] == [
        ("missing", ["n9"]),
        ("misplaced", ["n1"]),
        ("unplanned", ["guest"]),
    ]
    assert faults[1]["message"] == "n1 mlx5_1: planned su1-leaf1/1, found su2-leaf1/7"


def test_the_api_the_metric_and_the_label(site, kube, stepper):
    kube.add_node("n7")
    kube.add_node("n8")
    site.config["targets"]["out"] = {
        "source": "ib",
        "engine": "k8s",
        "params": {"faultLabel": FAULT},
    }
    site.slow()
    steps = stepper(site.config)
    steps.tick()
    (fault,) = steps.client.get("/v1/cables").json["faults"]
    assert (fault["source"], fault["kind"], fault["nodes"]) == ("ib", "slow-link", ["n7"])
    metrics = steps.client.get("/metrics").text
    assert 'fabricmap_cable_faults{kind="slow-link",source="ib"} 1.0' in metrics
    assert [labels.get(FAULT) for labels in kube.labels().values()] == ["slow-link", None]
    site.slow("4xHDR")
    steps.tick()
    assert [labels.get(FAULT) for labels in kube.labels().values()] == [None, None]


@pytest.mark.fault("E4")
@pytest.mark.parametrize("damage", ["garbled", "deleted"])
def test_the_next_discovery_replaces_a_damaged_record(site, fabricmap, write, tmp_path, damage):
    site.slow()
    config = write("config.yaml", site.config)
    fabricmap("apply", "-c", config)
    before = fabricmap("cables", "--json", "-c", config)
    (record,) = tmp_path.rglob("cables/*.gz")
    record.unlink() if damage == "deleted" else record.write_bytes(record.read_bytes()[::-1])
    assert fabricmap("cables", "--json", "-c", config).status == 1
    fabricmap("apply", "-c", config)
    assert fabricmap("cables", "--json", "-c", config) == before
    assert len(list(tmp_path.rglob("cables/*.gz"))) == 1


def test_the_work_list_has_one_action_for_each_row(site, fabricmap, write):
    fabric, config = site.fabric, write("config.yaml", site.config)
    fabricmap("apply", "-c", config)
    assert fabricmap("cables", "--work", "-c", config).out.startswith(
        "No work: no fault is open\nThis is from the last scan"
    )
    plan = write("plan.csv", fabricmap("cables", "--csv", "-c", config).out)
    for one, other in (("n2 mlx5_1", "n5 mlx5_1"), ("n9 mlx5_0", "n9 mlx5_2")):
        leaves = [fabric.named[adapter].links[1][0] for adapter in (one, other)]
        for adapter in (one, other):
            fabric.cut(fabric.named[adapter])
        fabric.cable(fabric.named[one], leaves[1])
        fabric.cable(fabric.named[other], leaves[0])
    for rail in (2, 3):
        fabric.cut(fabric.named[f"n12 mlx5_{rail}"])
    site.slow()
    fabricmap("apply", "-c", config)

    swaps = [
        "swap the cables in su3-leaf0/1 and su3-leaf2/1",
        "swap the cables in su1-leaf1/2 and su2-leaf1/1",
    ]
    sheet = fabricmap("cables", "--work", "--csv", "-c", config).out
    assert [row[:5] + row[6:7] for row in csv.reader(io.StringIO(sheet))] == [
        ["action", "a", "a_port", "b", "b_port", "nodes"],
        [
            "reseat both ends; if the link stays slow, replace the cable",
            *("n7", "mlx5_3", "su2-leaf3", "3", "n7"),
        ],
        ["reconnect the cable, or replace it", "n12", "mlx5_2", "su3-leaf2", "4", "n12"],
        ["reconnect the cable, or replace it", "n12", "mlx5_3", "su3-leaf3", "4", "n12"],
        [swaps[0], "su3-leaf0", "1", "su3-leaf2", "1", "n9"],
        [swaps[1], "su1-leaf1", "2", "su2-leaf1", "1", "n[2,5]"],
    ]
    said = fabricmap("cables", "--work", "--check", "-c", config)
    assert (said.status, len(said.out.splitlines())) == (3, 6)
    assert "missing-rail  n12 mlx5_2 - su3-leaf2/4: reconnect the cable" in said.out
    by_plan = json.loads(fabricmap("cables", "--work", "--json", "--plan", plan, "-c", config).out)
    assert [row["action"] for row in by_plan["work"] if row["kind"] == "misplaced"] == swaps[::-1]


@pytest.mark.fault("E28")
@pytest.mark.parametrize("work", [(), ("--work",)])
def test_a_name_in_a_sheet_stays_text(site, fabricmap, write, work):
    names = {"su1-leaf0": "a;=1+1", "su1-leaf1": "b\x1b[2J", "su1-leaf2": "@SUM(A1)"}
    for number, (leaf, name) in enumerate(names.items()):
        site.fabric.named[leaf].description = name
        site.fabric.slow(site.fabric.named[f"n{number + 1} mlx5_{number}"])
    flags = ("cables", "--provider=infiniband", "--input", site.scan())
    sheet = fabricmap(*flags, "--csv", *work).out
    assert "\x1b" not in sheet and r"b\x1b[2J" in sheet and '"a;\'=1+1"' in sheet
    for separator in ",;":
        cells = [
            cell for row in csv.reader(io.StringIO(sheet), delimiter=separator) for cell in row
        ]
        assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]
    if not work:
        assert "=1+1 is" not in fabricmap(*flags, "--plan", write("plan.csv", sheet)).out


def test_an_acceptance_shows_at_once_and_lasts(site, fabricmap, write):
    site.slow()
    config = ("-c", write("config.yaml", site.config))
    fabricmap("apply", *config)
    mistyped = fabricmap("cables", "--accept", "su2-laef3", *config)
    assert mistyped.status == 2 and "did you mean 'su2-leaf3'" in mistyped.err
    assert fabricmap("cables", "--accept", "n7", "--csv", *config).status == 2
    assert fabricmap("cables", "--check", *config).status == 3
    assert "accepted: slow-link: n7 mlx5_3" in fabricmap("cables", "--accept", "n7", *config).out
    for _ in range(3):
        said = fabricmap("cables", "--check", *config)
        assert said.status == 0 and said.out.startswith("accepted      slow-link: n7 mlx5_3")
        assert "No open fault among 72 cables, and 1 accepted. An acceptance ends" in said.out
        fabricmap("apply", *config)
    assert "fault" not in fabricmap("status", *config).out
    assert "Left out: 1 accepted fault" in fabricmap("cables", "--work", *config).out

    site.slow("4xHDR")
    fabricmap("apply", *config)
    assert json.loads(fabricmap("cables", "--json", *config).out)["accepted"] == []
    site.slow()
    fabricmap("apply", *config)
    assert fabricmap("cables", "--check", *config).status == 3, "the repair ended the acceptance"


def test_the_age_of_the_stored_scan_is_told(site, fabricmap, write):
    path, config = site.scan(), ("-c", write("config.yaml", site.config))
    os.utime(path, (time.time() - 7200,) * 2)
    fabricmap("apply", *config)
    said = fabricmap("cables", *config).out
    assert "last scan of source ib, 2h ago" in said and f"save a new scan to {path}" in said
    write("fabric.txt", "")
    fabricmap("apply", *config)
    assert "mend this error" in fabricmap("cables", *config).out


@pytest.mark.fault("E56")
def test_explain_lists_a_slow_uplink_of_the_jobs_own_leaf(site, fabricmap, write):
    site.fabric = two_tiers(units=3, rails=2, spines=8)
    site.fabric.slow(site.fabric.named["su2-leaf1"], port=5)
    site.scan()
    config = ("-c", write("config.yaml", site.config))
    fabricmap("apply", *config)
    assert fabricmap("cables", "--nodes", *config).out == "", "it costs too little to name nodes"
    assert "su2-leaf1/5 - spine1/4 runs at 1xSDR" in fabricmap("explain", "n[4-5]", *config).out
    assert "1xSDR" not in fabricmap("explain", "n[1-4]", *config).out
