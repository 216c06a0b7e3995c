import subprocess
import sys

from tests.rigs import PROJECT, RIGS, require


def test_slurm_is_never_left_worse_off():
    require("slurm", RIGS / "slurm/forky/bin/slurmctld")
    command = [sys.executable, "-m", "tests.judge", "50"]  # its own process, for its own clock
    done = subprocess.run(command, cwd=PROJECT, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "the six checks held over 5" in done.stdout
