"""`python -m tests.bench [NAME...]` runs the benchmarks, and exits 1 if a target is missed."""

import importlib
import sys
import tempfile
from pathlib import Path

from tests import offline
from tests.bench.harness import yardstick

offline.install()
everything = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)
missed = False
print(f"yardstick: {yardstick():.2f} s of CPU")
for name in sys.argv[1:] or everything:
    print(f"\n{name}")
    with tempfile.TemporaryDirectory() as folder:
        for figure in importlib.import_module(f"tests.bench.bench_{name}").figures(Path(folder)):
            miss = figure.most is not None and figure.value > figure.most
            target = "" if figure.most is None else f" (at most {figure.most:g})"
            line = f"  {figure.what}: {figure.value:,.2f} {figure.unit}{target}"
            print(line + " MISSED" * miss, flush=True)
            missed |= miss
sys.exit(missed)
