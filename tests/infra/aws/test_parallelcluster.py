"""The ParallelCluster recipe, through what a queue update does to a real slurmctld.

The update deletes topology.conf and restarts slurmctld. ParallelCluster itself has not run here.
"""

import os
import re
import subprocess

import pytest

from tests.rigs import PROJECT, SCRIPTS, wait_for
from tests.samples import model, one_target


def update_queues(slurm):
    """Return whether slurmctld has started again."""
    log = slurm.folder / "slurmctld.log"
    (slurm.folder / "topology.conf").unlink(missing_ok=True)
    stop = [SCRIPTS / "slurm-up.sh", slurm.folder, "down"]
    subprocess.run(stop, env=os.environ | {"SLURM_CACHE": ""}, check=True)
    log.write_text("")
    subprocess.run(["slurmctld", "-f", slurm.folder / "slurm.conf"], stderr=subprocess.DEVNULL)
    wait_for(lambda: re.search("fatal:|Running as primary", log.read_text()), "slurmctld")
    return "fatal:" not in log.read_text()


@pytest.mark.fault("E43")
def test_slurm_keeps_its_map_through_a_queue_update(start_slurm, fabricmap, write):
    slurm = start_slurm("n[1-4]")
    assert not update_queues(slurm), "with a TopologyPlugin and topology.conf, it is stopped"

    settings = slurm.folder / "slurm.conf"
    settings.write_text(re.sub("TopologyPlugin=.*\n", "", settings.read_text()))
    assert update_queues(slurm)
    example = (PROJECT / "infra/aws/examples/slurm-ssm/main.tf").read_text()
    (name,) = re.findall(r'topologyConfigPath = "/opt/slurm/etc/(.*)"', example)
    params = {"topologyConfigPath": str(slurm.folder / name), "reconfigure": True}
    assert 'fabric = { plugin = "topology/tree", clusterDefault = true }' in example
    params["topologies"] = {"fabric": {"plugin": "topology/tree", "clusterDefault": True}}
    config = one_target(write("model.yaml", model(a="n[1-2]", b="n[3-4]")), "slurm", params)
    applied = fabricmap("apply", "-c", write("config.yaml", config))
    assert applied.status == 0, applied
    assert update_queues(slurm)
    assert "Nodes=n[3-4]" in slurm.run("scontrol", "show", "topology")
