"""On the mixed site, with the real slurmctld and slurmdbd: doctor, jobs, a cable fault, report."""

import json
import os
import subprocess
import time
from unittest import mock

import pytest

from tests.rigs import SCRIPTS, wait_for
from tests.rigs.site import Site, running_site, site_config
from tests.rigs.slurm import running_slurmdbd

COUNT_GPUS = "AccountingStorageTRES=gres/gpu"
FIELDS = "JobID,JobName,Partition,State,Start,Elapsed,AllocTRES%99,NodeList%99,Constraints"


@pytest.mark.fault("D23", "E24", "E58")
def test_the_whole_story(tmp_path_factory, fabricmap, write):
    site, folder = Site(), tmp_path_factory.mktemp("story")

    def run(*args, status=0):
        with mock.patch.dict(os.environ, slurm.env):
            done = fabricmap(*args, "--json", "-c", config)
        assert done.status == status, done
        return json.loads(done.out) if done.out else done.err

    def results(status):
        return {each["link"]: each["result"] for each in run("doctor", status=status)["checks"]}

    def groups(nodes):
        return {site.hosts[node].group for node in nodes}

    with (
        running_slurmdbd(folder / "dbd") as accounting,
        running_site(folder / "slurm", site, SLURM_EXTRA=f"{accounting}\n{COUNT_GPUS}") as slurm,
    ):
        config = write("config.yaml", site_config(write, site, slurm))
        assert results(3)["published"] == "fail"

        trial = site_config(write, site, slurm)
        for target in trial["targets"].values():
            target["observeOnly"] = True
        config = write("config.yaml", trial)
        early, _ = slurm.start_job("-ptrain", "-N2", "-wgpu003,gpu007")
        run("apply")
        assert run("explain", "--job", early)["spans"]
        assert wait_for(lambda: run("report")["judged"], "slurmdbd") == 1
        slurm.run("scancel", early)
        wait_for(lambda: run("fit", "--partition=train")["free"] == 34, "the job to end")

        config = write("config.yaml", site_config(write, site, slurm))
        time.sleep(1)
        run("apply")
        assert results(0).items() >= {("loaded", "ok"), ("policy", "ok"), ("canary", "ok")}

        time.sleep(1)  # Slurm counts in seconds
        for size in (8, 12, 20):
            fit = run("fit", size, "--partition=train")
            job, nodes = slurm.start_job("-ptrain", f"-N{size}")
            assert fit["leaves"] == len(groups(fit["nodes"])) == len(groups(nodes))
            slurm.run("scancel", job)
            wait_for(lambda: run("fit", "--partition=train")["free"] == 34, "the job to end")
        awkward = ("--gres=gpu:8", "-Ja|b\nc", "--constraint=train|nvl")
        wide, _ = slurm.start_job("-ptrain", "-N2", "-wgpu001,gpu002", *awkward)
        slurm.start_job("-pcpu", "-N2")
        time.sleep(1.1)

        fabric = site.fabric()
        fabric.slow(fabric.named["gpu003 mlx5_1"])
        write("fabric.txt", fabric.capture())
        run("apply")
        slowed, _ = slurm.start_job("-ptrain", "-N2", "-wgpu003,gpu007")
        (fault,) = run("explain", "--job", slowed)["cable_faults"]
        assert fault["kind"] == "slow-link"
        story = run("doctor", "--node=gpu003")["checks"]
        assert any(each["link"] == "node" and "1xSDR" in each["message"] for each in story)

        report = wait_for(lambda: (r := run("report"))["jobs"] == 7 and r, "slurmdbd")
        # The CPU job is judged too, by the places that only the site's own file gives its nodes.
        assert (report["on_fewest_leaves"], report["on_unknown_map"]) == (6, 0)
        assert (report["before"]["jobs"], report["with_known_gpus"]) == (1, 1)
        assert [(each["job"], each["leaves"]) for each in report["worst"]] == [(wide, 2)]
        assert report["jobs_on_faulty_cables"] == [slowed]
        partitions = write("partitions.txt", slurm.run("scontrol", "show", "partition"))
        for form in (["-P", "-o", FIELDS], ["-o", FIELDS.replace("JobName,", "")], ["--json"]):
            saved = write("jobs.txt", slurm.run("sacct", "-a", *form))
            again = run("report", "--jobs", saved, "--partitions", partitions)
            for key in ("jobs", "on_fewest_leaves", "with_known_gpus", "unknown_partitions"):
                assert again[key] == report[key], (form, key)
            assert not again["findings"]

        subprocess.run([SCRIPTS / "slurmdbd-up.sh", folder / "dbd", "down"], check=True)
        failure = run("explain", "--job=999", status=1)
        assert "sacct: error:" in failure and "Connection refused" in failure
