"""`report` on many jobs with every feature in use, and the TaskProlog on a large cluster."""

import json
import random
import subprocess
import time
from importlib.resources import files

from fabricmap.graph import Instance
from fabricmap.graph.hostlist import compress
from fabricmap.graph.job_line import JobMap
from fabricmap.graph.model import CableFault
from tests.bench.harness import FABRICMAP, Figure, measure, yardstick
from tests.samples import large_model

HEADER = "JobID|Partition|State|Submit|Start|End|Elapsed|NodeList|AllocTRES|JobName"


def write_jobs(folder):
    """Half of the jobs have a name of their own, and the others share 500 names."""
    rng, rows = random.Random(1), [HEADER]
    for job in range(100_000):
        size, start = rng.choice((2, 2, 4, 4, 8, 8, 16, 32, 64)), 1_790_000_000 + 6 * job
        part, seconds = rng.randrange(4), rng.randrange(60, 86400)
        first = 1 + 1024 * part + rng.randrange(1024 - 2 * size)
        chosen = rng.sample(range(first, first + size + size // 4), size)
        elapsed = time.strftime("%H:%M:%S", time.gmtime(seconds))
        times = f"{start - rng.randrange(3600)}|{start}|{start + seconds}|{elapsed}"
        nodes = compress(f"node{n:06}" for n in chosen)
        tres = f"billing={96 * size},cpu={96 * size},gres/gpu={8 * size},node={size}"
        name = f"sweep-{job}" if job % 2 else f"train-{rng.randrange(500)}"
        rows.append(f"{job}|p{part}|COMPLETED|{times}|{nodes}|{tres}|{name}")
    (folder / "jobs.txt").write_text("\n".join(rows))
    (folder / "model.yaml").write_text(large_model(4096))
    (folder / "partitions.txt").write_text(
        "".join(
            f"PartitionName=p{part} Nodes=node[{1024 * part + 1:06}-{1024 * part + 1024:06}]\n"
            for part in range(4)
        )
    )


def report_figures(folder):
    write_jobs(folder)
    report = [FABRICMAP, "report", "--provider=test", "--input=model.yaml", "--jobs=jobs.txt"]
    flags = ["--partitions=partitions.txt", "--split=2026-09-25", "--html=report.html"]
    usage, what = measure(report + flags, cwd=folder), "report, 100,000 jobs of 2 to 64 nodes"
    yield Figure(f"{what}, CPU", usage.cpu / yardstick(), "yardsticks", 6)
    yield Figure(f"{what}, memory", usage.megabytes, "MB", 150)

    rows = (f"{job}|n[1-65000],m[1-65000]" for job in range(120))
    (folder / "jobs.txt").write_text("\n".join(["JobID|NodeList", *rows]))
    usage = measure(["sh", "-c", '"$@"; [ $? = 2 ]', "sh", *report], cwd=folder)
    what = "report, refusing 3 KB of jobs with 130,000 nodes each"
    yield Figure(f"{what}, CPU", usage.cpu / yardstick(), "yardsticks", 5)
    yield Figure(f"{what}, memory", usage.megabytes, "MB", 300)


def prolog_figures(folder):
    script = files("fabricmap.engines.slurm") / "fabricmap-task-prolog"
    for cluster, size in ((1_000, 16), (20_000, 1_024), (100_000, 4_096)):
        rng, names = random.Random(1), [f"node{n:06}" for n in range(cluster)]
        rng.shuffle(names)
        places = {
            name: Instance(name, path=(f"leaf{n // 36}",), domain=f"nvl{n // 18}")
            for n, name in enumerate(names)
        }
        pools = {f"p{n}": names for n in range(10)}
        faults = [CableFault("slow-link", name, "", (name,)) for name in names[:: cluster // 100]]
        job_map, status = JobMap.of(places, pools, faults), folder / "status.json"
        status.write_text(json.dumps({"job_map": list(job_map.rows(2**32))}, indent=1))
        env = {"SLURM_JOB_NODELIST": compress(names[:size]), "SLURM_JOB_PARTITION": "p9"}
        said = subprocess.check_output([script, status], env=env, text=True)
        assert said == f"print {job_map.line(names[:size], 'p9')}\n"
        usage = measure([script, status], runs=20, env=env)
        what = f"TaskProlog, a job on {size:,} of {cluster:,} nodes"
        yield Figure(f"{what}, by the clock", 1000 * usage.wall, "ms", 50)
        yield Figure(f"{what}, CPU", 1000 * usage.cpu, "ms")


def figures(folder):
    yield from prolog_figures(folder)
    yield from report_figures(folder)
