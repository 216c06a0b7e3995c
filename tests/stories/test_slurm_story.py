"""On a real slurmctld: the guard, and the move from Topograph."""

import json
import re

import pytest

from tests.samples import model, one_target


def leaves(slurm):
    shown = re.findall(
        r"SwitchName=(\S+) Level=0 .*Nodes=(\S+)", slurm.run("scontrol", "show", "topology")
    )
    return dict(shown)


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
