"""Judging every cable of a large fabric, and counting many jobs."""

import random

from fabricmap.graph.hostlist import compress
from tests.bench.harness import FABRICMAP, Figure, measure, yardstick
from tests.rigs.genfabric import three_tiers
from tests.samples import large_model


def figures(folder):
    (capture := folder / "fabric.ibnet").write_text(three_tiers(32).capture())
    usage = measure([FABRICMAP, "cables", "--provider", "infiniband", "--input", capture])
    yield Figure("cables, 4,096 hosts with 8 rails, CPU", usage.cpu / yardstick(), "yardsticks", 2)
    yield Figure("cables, 4,096 hosts with 8 rails, memory", usage.megabytes, "MB", 140)

    rng, rows = random.Random(1), ["JobID|Partition|State|Submit|Start|End|NodeList"]
    for job in range(100_000):
        size, start = rng.choice((2, 2, 4, 4, 8, 8, 16, 32, 64)), 1_790_000_000 + 6 * job
        first = rng.randrange(4096 - 2 * size)
        nodes = compress(
            f"node{n:06}" for n in rng.sample(range(first, first + size + size // 4), size)
        )
        rows.append(f"{job}|gpu|COMPLETED|{start - 60}|{start}|{start + 3600}|{nodes}")
    (jobs := folder / "jobs.txt").write_text("\n".join(rows))
    (model := folder / "model.yaml").write_text(large_model(4096))
    usage = measure([FABRICMAP, "report", "--jobs", jobs, "--provider", "test", "--input", model])
    yield Figure(
        "report, 100,000 jobs of 2 to 64 nodes, CPU", usage.cpu / yardstick(), "yardsticks", 6
    )
    yield Figure("report, 100,000 jobs of 2 to 64 nodes, memory", usage.megabytes, "MB", 150)
