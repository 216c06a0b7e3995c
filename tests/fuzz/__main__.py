"""`python -m tests.fuzz [SECONDS] [TARGET...]` fuzzes each parser with atheris for so long."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["fabricmap"]):
    from tests.fuzz.targets import SEEDS, feed

TARGETS = {target.__name__: target for target in SEEDS}
seconds, *names = sys.argv[1:] or ["30"]

if len(names) != 1:  # libFuzzer ends its process, so each target gets one
    command = [sys.executable, "-m", "tests.fuzz", seconds]
    failed = [name for name in names or TARGETS if subprocess.call([*command, name])]
    print(f"faults in: {', '.join(failed)}" if failed else "no fault found")
    sys.exit(bool(failed))

target = TARGETS[names[0]]
corpus = Path(tempfile.gettempdir(), f"fabricmap-fuzz-{os.getuid()}", target.__name__)
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(SEEDS[target]):
    (corpus / f"seed-{number}").write_text(seed)
print(f"fuzzing {target.__name__}; the corpus and any fault go to {corpus.parent}", flush=True)
flags = [f"-max_total_time={seconds}", "-timeout=20", "-verbosity=0", "-print_final_stats=1"]
atheris.Setup(
    [sys.argv[0], str(corpus), f"-artifact_prefix={corpus}-", *flags], partial(feed, target)
)
atheris.Fuzz()
