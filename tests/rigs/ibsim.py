"""The real ibnetdiscover and ibstat, on a fabric that ibsim simulates. It uses Unix sockets."""

import os
import subprocess
import uuid
from contextlib import contextmanager

from tests.rigs import require, wait_for


class Ibsim:
    """With `path` as PATH, the tools see the fabric from the adapter whose id is in SIM_HOST."""

    def __init__(self, folder):
        self.path = f"{folder}/bin:{os.environ['PATH']}"
        self._calls = folder / "calls"

    def run(self, *argv, adapter=None):
        env = {**os.environ, "PATH": self.path, **({"SIM_HOST": adapter.id} if adapter else {})}
        return subprocess.run(argv, env=env, text=True, capture_output=True, timeout=120)

    def take_calls(self):
        """The command lines since the last time."""
        calls = self._calls.read_text().splitlines()
        self._calls.write_text("")
        return [call.strip() for call in calls]


@contextmanager
def running_ibsim(folder, fabric, managers=(None,)):
    """`managers` has an adapter of each subnet, where opensm runs once to bring the ports up."""
    (folder / "bin").mkdir(parents=True)
    name, preload = uuid.uuid4().hex[:12], require("ibsim", "ibsim-run")
    for tool in ("ibnetdiscover", "ibstat", "opensm"):
        # ibsim-run leaves a folder of its own in the current one.
        (folder / "bin" / tool).write_text(
            f'#!/bin/sh\ncd "{folder}"\necho "{tool} $*" >>calls\n'
            f"export IBSIM_SOCKNAME={name} OSM_CACHE_DIR=. OSM_TMP_DIR=.\n"
            f'exec {preload} {require("ibsim", tool)} "$@"\n'
        )
        (folder / "bin" / tool).chmod(0o755)
    (folder / "net").write_text(fabric.net_file())
    command = ["stdbuf", "-oL", require("ibsim", "ibsim"), "-s", "-n", "net"]
    env = {**os.environ, "IBSIM_SOCKNAME": name}
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        wait_for(lambda: "simulator ready" in (folder / "log").read_text(), "ibsim")
        sim = Ibsim(folder)
        for adapter in managers:
            done = sim.run(
                "opensm", "-o", "-f", "osm.log", "--dump_files_dir", ".", adapter=adapter
            )
            assert done.returncode == 0, done.stdout + done.stderr
        sim.take_calls()
        yield sim
    finally:
        server.kill()
        server.wait()
