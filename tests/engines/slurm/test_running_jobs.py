"""A publication while jobs run, on real slurmd processes."""

from tests.rigs import wait_for
from tests.samples import model, one_target


def test_a_running_job_survives_and_a_new_job_is_told_the_new_map(
    start_slurmd, fabricmap, write, tmp_path
):
    slurm = start_slurmd("n[1-4]")
    params = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True, "adopt": True}
    fabric = write("model.yaml", model(left="n[1,3]", right="n[2,4]"))
    config = write("config.yaml", one_target(fabric, "slurm", params))
    started, go_on, finished = (tmp_path / name for name in ("started", "go-on", "finished"))
    script = f"touch {started}; until [ -e {go_on} ]; do sleep 0.1; done; srun touch {finished}"
    slurm.run("sbatch", "-w", "n1", "-o", "/dev/null", "--wrap", script)
    wait_for(started.exists, "the job to start")

    assert fabricmap("apply", "-c", config).status == 0
    assert slurm.run("squeue", "-ho%T").split() == ["RUNNING"]
    go_on.touch()
    wait_for(finished.exists, "the job to finish its last step")

    addresses = slurm.run("srun", "-Q", "-N4", "printenv", "SLURM_TOPOLOGY_ADDR").split()
    expected = ["spine.left.n1", "spine.left.n3", "spine.right.n2", "spine.right.n4"]
    assert sorted(addresses) == expected
