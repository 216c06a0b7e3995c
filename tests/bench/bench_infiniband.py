"""From the text of ibnetdiscover to a Slurm tree: three tiers, 8 rails, 128 hosts to a pod."""

from tests.bench.harness import FABRICMAP, Figure, measure, yardstick
from tests.rigs.genfabric import three_tiers


def _render(folder, pods):
    capture = folder / "fabric.ibnet"
    capture.write_text(three_tiers(pods).capture())
    options = ["--provider", "infiniband", "--input", capture, "--engine", "slurm"]
    return measure([FABRICMAP, "render", *options])


def figures(folder):
    usage = _render(folder, 32)
    yield Figure("4,096 hosts with 8 rails, CPU", usage.cpu / yardstick(), "yardsticks", 1.1)
    yield Figure("4,096 hosts with 8 rails, memory", usage.megabytes, "MB", 80)
    small, large = _render(folder, 10), _render(folder, 100)
    yield Figure("12,800 hosts against 1,280, CPU", large.cpu / small.cpu, "times", 12)
    yield Figure(
        "12,800 hosts against 1,280, memory", large.megabytes / small.megabytes, "times", 12
    )
