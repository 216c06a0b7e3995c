"""What the benchmarks share. Each `bench_*.py` has `figures(folder)`, which yields Figures."""

import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

FABRICMAP = str(Path(sys.executable).with_name("fabricmap"))


class Figure(NamedTuple):
    what: str
    value: float
    unit: str
    most: float | None = None  # the target


class Usage(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def measure(argv, *, runs=3, refusal="", **popen):
    """The least CPU time, wall time and peak memory of a whole process, over some runs.

    With `refusal`, the process must fail with those words.
    """
    usages = []
    for _ in range(runs):
        with tempfile.NamedTemporaryFile("r") as peak, tempfile.TemporaryFile() as errors:
            # A child of this process would start with this process's peak memory.
            timed = ["/usr/bin/time", "-f", "%M", "-o", peak.name, *map(str, argv)]
            began = time.perf_counter()
            process = subprocess.Popen(timed, stdout=subprocess.DEVNULL, stderr=errors, **popen)
            _, process.returncode, used = os.wait4(process.pid, 0)
            wall = time.perf_counter() - began
            errors.seek(0)
            said = errors.read().decode()
            assert bool(process.returncode) == bool(refusal) and refusal in said, said[-2000:]
            usages.append(
                (used.ru_utime + used.ru_stime, wall, int(peak.read().split()[-1]) / 1024)
            )
    return Usage(*map(min, zip(*usages, strict=True)))


@cache
def yardstick():
    """CPU seconds of a fixed loop, so that figures compare across machines."""
    return measure([sys.executable, "-c", "sum(i*i for i in range(10**7))"], runs=5).cpu


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
