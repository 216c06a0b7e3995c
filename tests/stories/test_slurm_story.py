"""On a real slurmctld: publish, notice, explain, undo."""

import json
import re
import time

import pytest

from tests.samples import model, one_target

ADMINS_FILE = "# kept by hand\nSwitchName=everything Nodes=n[01-12]\n"


def leaves(slurm):
    shown = re.findall(
        r"SwitchName=(\S+) Level=0 .*Nodes=(\S+)", slurm.run("scontrol", "show", "topology")
    )
    return dict(shown)


def test_the_whole_story(start_slurm, fabricmap, write):
    slurm = start_slurm("n[01-12]", ADMINS_FILE)
    wiring = write("model.yaml", model(a="n[01,03,05,07]", b="n[02,04,06,08]", c="n[09-12]"))
    params = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True, "adopt": True}
    config = one_target(wiring, "slurm", params | {"statusFile": True})
    lenient, strict = write("a.yaml", config), write("b.yaml", config | {"maxAge": "1s"})

    def run(verb, *args, status=0):
        result = fabricmap(verb, *args, "-c", lenient)
        assert result.status == status, result
        return result.out

    def leaves_of(job, *args):
        evidence = json.loads(run("explain", "--job", job, "--json", *args))
        assert evidence["queue_wait"] >= 0 and evidence["run_time"] >= 0
        return evidence["graph"]["seq"], evidence["spans"][0]["units"]

    run("apply")
    run("status", "--check")
    old_job, nodes = slurm.start_job("-N4", "--nodelist=n01")
    assert nodes == {"n01", "n03", "n05", "n07"}
    assert leaves_of(old_job) == (1, {"a": 4})
    status_file = slurm.topology_file.with_name("topology.conf.status.json")
    assert json.loads(status_file.read_text())["placed"] == 12
    then = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())

    # n07's machine is replaced by one on another leaf.
    time.sleep(1.2)
    write("model.yaml", model(a="n[01,03,05]", b="n[02,04,06,08]", c="n[07,09-12]"))
    assert fabricmap("status", "--check", "-c", strict).status == 3
    assert "n07" in run("plan", "--check", status=3)
    run("apply")
    run("plan", "--check")
    assert "n07 moved from a, domain nvl-a to c, domain nvl-c" in run("diff")
    assert leaves_of(old_job, "--at", then) == leaves_of(old_job) == (1, {"a": 4})
    assert leaves_of(old_job, "--at", "now") == (2, {"a": 3, "c": 1})
    slurm.run("scancel", old_job)
    new_job, nodes = slurm.start_job("-N5", "--switches=1@10:00")
    assert nodes == {"n07", "n09", "n10", "n11", "n12"}
    assert leaves_of(new_job) == (2, {"c": 5})
    assert "no job 999" in fabricmap("explain", "--job=999", "-c", lenient).err.lower()

    run("rollback")
    run("apply")
    assert leaves(slurm)["a"] == "n[01,03,05,07]"
    run("rollback", "--release")
    assert leaves(slurm)["a"] == "n[01,03,05]"
    run("unpublish")
    assert slurm.topology_file.read_text() == ADMINS_FILE and not status_file.exists()
    assert leaves(slurm) == {"everything": "n[01-12]"}


def test_the_guard_holds_removals_places_newcomers_and_yields_to_force(
    start_slurm, fabricmap, write
):
    slurm = start_slurm("n[01-12]")
    wiring = write("model.yaml", model(a="n[01-04]", b="n[05-08]"))
    params = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True, "adopt": True}
    config = write("config.yaml", one_target(wiring, "slurm", params))
    assert fabricmap("apply", "-c", config, "--force").status == 0
    write("model.yaml", model(a="n[01-04]", c="n[09-12]"))
    held = fabricmap("apply", "-c", config)
    assert held.status == 1 and "4 of 8 running nodes would lose their topology" in held.err
    assert leaves(slurm) == {"a": "n[01-04]", "b": "n[05-08]", "c": "n[09-12]"}
    assert fabricmap("status", "--check", "-c", config).status == 3
    assert fabricmap("apply", "-c", config, "--force").status == 0
    assert leaves(slurm)["no-topology"] == "n[05-08]"
    write("model.yaml", model(a="n[01-04]"))
    assert fabricmap("apply", "-c", config).status == 1, "--force lasts for one publication"


@pytest.mark.fault("A20")
def test_from_topographs_file(start_slurm, fabricmap, write):
    """docs/migration.md follows this, and its Kubernetes twin."""
    banner = "\n" + "#" * 63 + "\n# Slurm's network topology configuration file for use with the\n"
    as_left = (
        f"{banner}# topology/block plugin\n{'#' * 63}\n"
        "# block001=nvl-b\nBlockName=block001 Nodes=n[01-04]\n"
        "# block002=nvl-c\nBlockName=block002 Nodes=n[05-08]\nBlockSizes=4,8\n"
    )
    slurm = start_slurm("n[01-12]", as_left)
    config = {"provider": "test", "engine": "slurm", "requestAggregationDelay": "15s"}
    params = {"plugin": "topology/block", "topologyConfigPath": str(slurm.topology_file)}
    wiring = write("model.yaml", model(b="n[01-04]", c="n[05-08]"))
    payload = {
        "provider": {"params": {"modelFileName": wiring}},
        "engine": {"params": params | {"reconfigure": True}},
    }
    args = [write("payload.json", json.dumps(payload)), "-c", write("topograph.yaml", config)]
    assert fabricmap("plan", "--check", *args).status == 0
    assert fabricmap("apply", *args).status == 0
    assert (slurm.topology_file.read_text(), slurm.reconfigures()) == (as_left, 0)

    write("model.yaml", model(a="n[09-12]", b="n[01-04]", c="n[05-08]"))
    assert fabricmap("apply", *args).status == 0
    shown = slurm.run("scontrol", "show", "topology")
    assert dict(re.findall(r"^BlockName=(\S+) .*Nodes=(\S+)", shown, re.MULTILINE)) == {
        "block001": "n[01-04]",
        "block002": "n[05-08]",
        "block003": "n[09-12]",
    }
