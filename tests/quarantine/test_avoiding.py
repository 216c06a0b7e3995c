"""Keeping one job off a fault by hand, with `cables --nodes` and `fit`. Slurm is the judge."""

import pytest

from tests.quarantine.support import NODES, Site

pytestmark = pytest.mark.fault("E54")


def test_only_slurms_own_nodes_are_listed_and_fit_prefers_healthy_ones(
    start_slurm, write, fabricmap
):
    slurm = start_slurm(NODES)
    params = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True, "adopt": True}
    site = Site(write, fabricmap, "slurm", params)
    del site.params["quarantine"]
    storage = site.fabric.adapter("storage1 mlx5_0", site.fabric.named["su1-leaf0"])
    config = write("config.yaml", site.config())
    site.run("apply")
    site.fabric.slow(storage)
    site.run("apply")
    assert "storage1" in site.run("cables") and site.run("cables", "--nodes") == ""

    site.slow("n1", "n7")
    site.run("apply")
    avoided = site.run("cables", "--nodes")
    assert avoided == site.run("cables", "--nodes", "--target", "out") == "n[1,7]\n"
    assert "nodes n[9-12]" in slurm.run(
        "sbatch", "--test-only", "-N4", "-x", avoided.strip(), "--wrap=true"
    )
    assert "unknown target" in site.run("cables", "--nodes", "--target", "other", status=2)

    four = fabricmap("fit", "4", "-c", config)
    assert four.out == "n[9-12]\n" and "passed over because of a cable fault: n[1,7]" in four.err
    assert fabricmap("fit", "10", "-c", config).out == "n[2-6,8-12]\n"
    whole = fabricmap("fit", "12", "--check", "-c", config)
    assert (whole.status, whole.out) == (0, "n[1-12]\n") and "this includes n[1,7]" in whole.err
