"""Judging every cable of a large fabric."""

from tests.bench.harness import FABRICMAP, Figure, measure, yardstick
from tests.rigs.genfabric import three_tiers


def figures(folder):
    (capture := folder / "fabric.ibnet").write_text(three_tiers(32).capture())
    usage = measure([FABRICMAP, "cables", "--provider", "infiniband", "--input", capture])
    yield Figure("cables, 4,096 hosts with 8 rails, CPU", usage.cpu / yardstick(), "yardsticks", 2)
    yield Figure("cables, 4,096 hosts with 8 rails, memory", usage.megabytes, "MB", 140)
