"""Saved output of the OCI CLI to a Slurm tree: ten times the hosts, twelve times the cost."""

import json

from tests.bench.harness import FABRICMAP, Figure, measure, yardstick
from tests.standins.oci import ocid

_SIZES = {"instance": 1, "gpu-memory-fabric": 18, "local-block": 72, "network-block": 1152}


def figures(folder):
    usages = []
    for count in (10_000, 100_000):
        hosts = [
            {f"{kind}-id": ocid(kind, str(number // size)) for kind, size in _SIZES.items()}
            for number in range(count)
        ]
        (folder / "hosts.json").write_text(json.dumps({"data": {"items": hosts}}, indent=2))
        options = ("--provider", "oci", "--input", folder / "hosts.json", "--engine", "slurm")
        usages.append(measure([FABRICMAP, "render", *options], runs=1))
    small, large = usages
    yield Figure("100,000 hosts", large.cpu / yardstick(), "yardsticks")
    yield Figure("their memory", large.megabytes, "MB")
    yield Figure("time, against 10,000", large.cpu / small.cpu, "times", 12)
    yield Figure("memory, against 10,000", large.megabytes / small.megabytes, "times", 12)
