"""A fault's way from a scan to the verb, status, explain, the API, the metrics and a label."""

import json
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
    assert run("cables") == said

    site.slow("4xHDR")
    run("apply")
    assert run("cables", "--nodes", "--check") == ""
    assert run("cables", "--at", then) == said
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
