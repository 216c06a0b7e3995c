"""How a real slurmctld places the same jobs with no map, a stale one and the right one.

256 nodes with shuffled names hang on 16 leaves. `apply` publishes each map, and `report` counts
against the true wiring. No job asks for `--switches`, so none waits.
"""

import json
import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import yaml

from fabricmap.graph.hostlist import compress
from tests.bench.harness import FABRICMAP, Figure
from tests.rigs.slurm import running_slurm
from tests.samples import model

NODES = [f"n{number:03}" for number in range(256)]
LEAF, JOBS, SEEDS = 16, 300, (1, 2, 3)
# As many of each size in 100 jobs; a job has more than half of its size class's nodes.
CLASSES = [1] * 15 + [2] * 15 + [4] * 20 + [8] * 20 + [16] * 15 + [32] * 10 + [64] * 5
MOST_BUSY = 217  # 85 %
FLAT = "- {topology: none, cluster_default: true, flat: true}\n"
MAPS = ("no map", "a tenth of the nodes wrong", "the right map")


def _save_model(path, order):
    leaves = {f"leaf{n}": compress(order[n * LEAF :][:LEAF]) for n in range(len(order) // LEAF)}
    path.write_text(yaml.safe_dump(model(**leaves)))
    return path


def _mixed_up(order):
    """26 nodes each take the place of the next, which is on another leaf."""
    places = [n % 16 * LEAF + n // 16 for n in range(26)]
    wrong = list(order)
    for place, other in zip(places, places[1:] + places[:1], strict=True):
        wrong[place] = order[other]
    return wrong


def _play(slurm, pick):
    """A table of the jobs that started once the cluster had filled."""
    running, rows = {}, []
    for _ in range(JOBS):
        size = pick.choice(CLASSES)
        size = pick.randint(size // 2 + 1, size)
        ended = []
        while sum(map(len, running.values())) + size > MOST_BUSY:
            ended.append(pick.choice(list(running)))
            del running[ended[-1]]
        if ended:
            slurm.run("scancel", *ended)
        job, nodes = slurm.start_job(f"-N{size}")
        running[job] = nodes
        if rows or ended:
            rows.append(f"{job}|{compress(nodes)}\n")
    return "JobID|NodeList\n" + "".join(rows)


def _count(folder, kind, seed):
    order = random.Random(seed).sample(NODES, len(NODES))
    first = {"topology": FLAT, "name": "topology.yaml"} if kind == MAPS[0] else {}
    with running_slurm(folder, compress(NODES), **first) as slurm:

        def fabricmap(verb, wiring, *flags):
            saved = _save_model(folder / "model.yaml", wiring)
            command = [FABRICMAP, verb, "--provider=test", "--input", saved, *flags]
            env = os.environ | slurm.env | {"XDG_STATE_HOME": str(folder)}
            return subprocess.run(command, env=env, check=True, capture_output=True).stdout

        if kind != MAPS[0]:
            settings = (
                f"topologyConfigPath={slurm.topology_file}",
                "reconfigure=true",
                "adopt=true",
            )
            flags = (f"--set=engine.{each}" for each in settings)
            fabricmap(
                "apply", order if kind == MAPS[2] else _mixed_up(order), "--engine=slurm", *flags
            )
        (folder / "jobs").write_text(_play(slurm, random.Random(seed)))
        return json.loads(fabricmap("report", order, "--jobs", folder / "jobs", "--json"))


def figures(folder):
    with ThreadPoolExecutor(len(MAPS) * len(SEEDS)) as pool:
        runs = {
            kind: [pool.submit(_count, folder / f"{n}-{seed}", kind, seed) for seed in SEEDS]
            for n, kind in enumerate(MAPS)
        }
    for kind, reports in runs.items():
        jobs, fewest = (
            sum(r.result()[key] for r in reports) for key in ("jobs", "on_fewest_leaves")
        )
        yield Figure(f"{jobs} jobs with {kind}, on the fewest leaves", 100 * fewest / jobs, "%")
