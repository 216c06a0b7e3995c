"""The TaskProlog: alone, beside the Python that words the same line, and under real slurmd."""

import json
import os
import random
import subprocess
from importlib.resources import files

from fabricmap.graph import Instance
from fabricmap.graph.hostlist import compress
from fabricmap.graph.job_line import JobMap
from fabricmap.graph.model import CableFault
from tests.rigs import wait_for
from tests.rigs.genfabric import two_tiers
from tests.samples import one_target

SCRIPT = files("fabricmap.engines.slurm") / "fabricmap-task-prolog"
PLACES = {f"n{n}": Instance(f"i-{n}", path=(f"leaf{n // 2}",)) for n in range(4)}
SMALL = JobMap.of(PLACES, {"all": PLACES}, [CableFault("slow-link", "", "", ("i-1",))])


def status_text(job_map, valid_until=2**40):
    return json.dumps({"target": "out", "job_map": list(job_map.rows(valid_until))}, indent=1)


def prolog(status, nodelist, partition="all"):
    env = {"SLURM_JOB_NODELIST": nodelist, "SLURM_JOB_PARTITION": partition}
    done = subprocess.run([SCRIPT, status], env=env, text=True, capture_output=True, timeout=20)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_line_in_words():
    assert SMALL.line(["n1", "n2"], "all") == (
        "fabricmap: this job has 2 nodes on 2 leaf groups (1 would do); "
        "1 fault under it: slow-link on n1"
    )
    assert SMALL.line(["n2", "n3"], "all").endswith("2 nodes on 1 leaf group (the fewest possible)")
    assert SMALL.line(["n0", "n2"], "unknown").endswith("2 nodes on 2 leaf groups")
    assert SMALL.line(["n0", "new"], "all").endswith("(no place is known for 1 of the nodes)")
    assert SMALL.line(["n0"], "all") == ""


def test_the_script_and_python_agree(write):
    rng, lines = random.Random(1), set()
    names = [f"{prefix}{n:0{width}}" for prefix, width in (("a", 1), ("r1-", 3)) for n in range(12)]
    for _ in range(100):
        places = {
            name: Instance(name, path=rng.choice([("x",), ("y",), ("z",)]), domain=rng.choice(ids))
            for ids in [rng.choice([[""], ["x"], ["", "d", "x"], ["d", "e", "f"]])]
            for name in rng.sample(names, rng.choice((20, 24)))
        }
        pools = {"gpu": rng.sample(names, rng.randrange(24)), "gpu2": names}
        faults = [
            CableFault(f"kind{n}", "", "", tuple(rng.sample(names, rng.randrange(5))))
            for n in range(rng.choice((0, 1, 7)))
        ]
        job_map, is_stale = JobMap.of(places, pools, faults), rng.random() < 0.2
        nodes, pool = rng.sample(names, rng.choice((1, 2, 5, 20))), rng.choice((*pools, "new"))
        status = write("status.json", status_text(job_map, 1 if is_stale else 2**40))
        lines.add(line := job_map.line(nodes, pool, is_stale=is_stale))
        assert prolog(status, compress(nodes), pool) == (line and f"print {line}\n")
    assert len(lines) > 50


def test_a_missing_or_damaged_file_gives_no_line_and_no_failure(write, tmp_path):
    good, rng = status_text(SMALL).encode(), random.Random(1)
    assert "slow-link" in prolog(write("good", good), "n[1-2]")
    os.mkfifo(tmp_path / "pipe")
    cut = [good[:length] for length in range(0, good.index(b'"end"') + 5, 9)]
    damaged = [rng.randbytes(5000), good.replace(b"nodes", b"\0\0"), good.replace(b"slow", b"\x1b")]
    paths = [write(f"bad{n}", content) for n, content in enumerate(cut + damaged)]
    for path in (tmp_path / "absent", tmp_path, tmp_path / "pipe", *paths):
        assert prolog(path, "n[1-2]") == ""
    for nodelist in ("", "n[", "$(false)", "n[1-99999999999]"):
        assert prolog(tmp_path / "good", nodelist) == ""


def test_real_jobs_are_told_once_and_never_fail(start_slurmd, fabricmap, write, tmp_path):
    slurm = start_slurmd("n[1-4]", extra=f"TaskProlog={SCRIPT}")
    fabric = two_tiers(hosts=2)
    fabric.slow(fabric.named["n3 mlx5_1"])
    params = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True, "adopt": True}
    config = one_target(write("fabric.txt", fabric.capture()), "slurm", params)
    config["sources"]["fabric"]["provider"] = "infiniband"
    params["statusFile"] = True
    status = slurm.topology_file.with_name("topology.conf.status.json")

    def srun(nodes, *flags):
        said = slurm.run("srun", "-Q", "-w", nodes, *flags, "echo", "ran")
        assert said.count("ran\n") == 2
        return said.replace("ran\n", "")

    assert srun("n[1-2]") == "", "there is no status file yet"
    assert fabricmap("apply", "-c", write("config.yaml", config)).status == 0
    assert (
        srun("n[1-2]") == "fabricmap: this job has 2 nodes on 1 leaf group (the fewest possible)\n"
    )
    assert srun("n[1-2]", "--export=ALL,FABRICMAP_QUIET=1") == ""

    output = tmp_path / "job.out"
    script = "srun true; srun true; echo finished"
    slurm.run("sbatch", "-w", "n[2-3]", "-o", output, "--wrap", script)
    wait_for(lambda: output.exists() and "finished" in output.read_text(), "the job to finish")
    assert output.read_text().splitlines() == [
        "fabricmap: this job has 2 nodes on 2 leaf groups (1 would do); "
        "1 fault under it: slow-link on n3",
        "finished",
    ]

    status.write_text(status.read_text()[:-40])
    assert srun("n[2-3]") == ""
