"""A real slurmctld, with nodes that have no slurmd, or with a real slurmd for each."""

import os
import re
import subprocess
import time
from contextlib import contextmanager

from fabricmap.graph.hostlist import expand
from tests.rigs import RIGS, SCRIPTS, require, wait_for

SUITES = {"26.05": "forky", "24.11": "trixie"}


class Crashed(AssertionError):
    """The client words that as an allocation failure too, so it must not pass for a refusal."""


class Slurm:
    def __init__(self, folder, programs, name):
        self.folder = folder
        self._has_lean_conf = False
        self.topology_file = folder / name
        self.env = {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "PATH": f"{programs}:{os.environ['PATH']}",
        }

    def run(self, *argv):
        """Standard output and error of one of Slurm's clients."""
        env = os.environ | self.env
        done = subprocess.run(argv, env=env, text=True, capture_output=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    def test_job(self, *options):
        """Return the nodes that Slurm would give a job, as a host list, or "" if it refuses it.

        The client gets a slurm.conf without nodes and partitions, which are slow to parse.
        """
        lean = self.folder / "client/slurm.conf"
        if not self._has_lean_conf:
            self._has_lean_conf = True
            lean.parent.mkdir(exist_ok=True)
            text = (self.folder / "slurm.conf").read_text()
            lean.write_text(re.split(r"^(?:Include |GresTypes=)", text, flags=re.MULTILINE)[0])
        done = subprocess.run(
            ["sbatch", "--test-only", "--wrap=true", *options],
            env=self.env | {"SLURM_CONF": str(lean)},
            text=True,
            capture_output=True,
            timeout=60,
        )
        if done.returncode:
            if re.search("Zero Bytes|Unable to contact", done.stderr):
                raise Crashed(f"slurmctld died on `sbatch {' '.join(options)}`")
            assert "allocation failure" in done.stderr, done.stderr
            return ""
        return re.search(r"on nodes (\S+)", done.stderr)[1]

    def start_job(self, *options):
        """Returns its id and its nodes."""
        job = re.search(r"\d+", self.run("sbatch", "--external", *options))[0]
        nodes = wait_for(
            lambda: time.sleep(0.3) or self.run("squeue", "-hj", job, "-o%N").strip(),
            "the job to start",
        )
        return job, set(expand(nodes))

    def reconfigures(self):
        return (self.folder / "slurmctld.log").read_text().count("Running as primary") - 1


@contextmanager
def running_slurm(
    folder, nodes, topology=None, *, version="26.05", name="topology.conf", **options
):
    """`topology` is the first file's text, and picks the plugin. For `options` see slurm-up.sh."""
    programs = RIGS / "slurm" / SUITES[version] / "bin"
    require("slurm", programs / "slurmctld")
    folder.mkdir(parents=True, exist_ok=True)
    first = folder / f"first-{name}"
    first.write_text(topology or f"SwitchName=everything Nodes={nodes}\n")
    env = {
        **os.environ,
        "SLURM_CACHE": str(RIGS / "slurm"),
        "SLURM_SUITE": SUITES[version],
        "SLURM_NODE_STATE": "EXTERNAL" if version == "26.05" else "IDLE",
        **options,
    }
    script = [SCRIPTS / "slurm-up.sh", folder]
    subprocess.run([*script, nodes, first], env=env, check=True)
    try:
        yield Slurm(folder, programs, name)
    finally:
        subprocess.run([*script, "down"], env=env, check=True)


@contextmanager
def running_slurmd(folder, nodes, topology=None, *, name="topology.conf", extra=""):
    """A controller and a real slurmd for each of 1 to 8 nodes, so that jobs run programs.

    `extra` has further lines for slurm.conf.
    """
    home = RIGS / "slurm/slurmd"
    require("slurm", home / "bin/slurmd")
    folder.mkdir(parents=True, exist_ok=True)
    first = folder / f"first-{name}"
    first.write_text(topology or f"SwitchName=everything Nodes={nodes}\n")
    env = os.environ | {"SLURM_HOME": str(home), "SLURM_EXTRA": extra}
    script = [SCRIPTS / "slurmd-up.sh", folder]
    subprocess.run([*script, nodes, first], env=env, check=True)
    try:
        yield Slurm(folder, home / "bin", name)
    finally:
        subprocess.run([*script, "down"], env=env, check=True)


@contextmanager
def running_slurmdbd(folder):
    """Yields the lines for slurm.conf."""
    require("slurm", "mariadbd")
    env = {"SLURM_CACHE": str(RIGS / "slurm"), "PATH": f"{os.environ['PATH']}:/usr/sbin"}
    script = [SCRIPTS / "slurmdbd-up.sh", folder]
    subprocess.run(script, env=env, check=True)
    try:
        yield (folder / "extra.conf").read_text()
    finally:
        subprocess.run([*script, "down"], env=env, check=True)
