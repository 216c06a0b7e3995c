"""Whole processes, from a model to each engine's output."""

from tests.bench.harness import FABRICMAP, Figure, measure, yardstick
from tests.samples import large_model

BLOCKS = ["slurm", "--set=engine.plugin=topology/block"]
SLINKY = [
    "slinky",
    "--set=engine.namespace=slurm",
    "--set=engine.podSelector.matchLabels.app=slurmd",
]
SLINKY += ["--set=engine.topologyConfigmapName=c", "--set=engine.topologyConfigPath=topology.conf"]
ENGINES = [["slurm"], BLOCKS, SLINKY, ["k8s"], ["graph"], ["nfd"], ["kueue"], ["kai"], ["grove"]]


def addresses(first, size):
    """Scattered, so that no two names share a range."""
    scattered = (number * 7919 % 2**24 for number in range(first, first + size))
    return [f"ip-10-{n >> 16}-{n >> 8 & 255}-{n & 255}" for n in scattered]


def figures(folder):
    def render(model, engine, runs=5):
        flags = ["--provider=test", "--input", folder / model, "--engine", *engine]
        return measure([FABRICMAP, "render", *flags], runs=runs)

    (folder / "large").write_text(large_model(100_000))
    (folder / "small").write_text(large_model(10_000))
    (folder / "addresses").write_text(large_model(100_000, addresses))
    for what, model, engine, cpu, megabytes in (
        ("100,000 nodes to a tree", "large", ["slurm"], 1.5, 120),
        ("100,000 nodes to blocks", "large", BLOCKS, 1.5, 120),
        ("100,000 names like ip-10-1-2-3 to a tree", "addresses", ["slurm"], 2.25, 150),
    ):
        usage = render(model, engine)
        yield Figure(f"{what}, CPU", usage.cpu / yardstick(), "yardsticks", cpu)
        yield Figure(f"{what}, memory", usage.megabytes, "MB", megabytes)
    yield Figure("--help", measure([FABRICMAP, "--help"]).cpu / yardstick(), "yardsticks", 0.5)
    for engine in ENGINES:
        small, large = (render(model, engine, runs=1) for model in ("small", "large"))
        what = f"{engine[0]}{' blocks' * (engine is BLOCKS)}: 100,000 nodes against 10,000"
        yield Figure(f"{what}, CPU", large.cpu / small.cpu, "times", 12)
        yield Figure(f"{what}, memory", large.megabytes / small.megabytes, "times", 12)
