"""The real InfiniBand tools, on a fabric that ibsim simulates. It uses Unix sockets."""

import os
import subprocess
import uuid
from collections import Counter
from contextlib import contextmanager
from functools import partial

from tests.rigs import require, wait_for


class Ibsim:
    """With `path` as PATH, the tools see the fabric from the adapter whose id is in SIM_HOST."""

    def __init__(self, folder, server):
        self.path = f"{folder}/bin:{os.environ['PATH']}"
        self._calls, self._log, self._server = folder / "calls", folder / "log", server
        self._counts = Counter()

    def environment(self, adapter=None):
        return {**os.environ, "PATH": self.path, **({"SIM_HOST": adapter.id} if adapter else {})}

    def run(self, *argv, adapter=None):
        env = self.environment(adapter)
        return subprocess.run(argv, env=env, text=True, capture_output=True, timeout=120)

    def has_manager(self, adapter=None):
        return "## Summary" in self.run("ibqueryerrors", adapter=adapter).stdout

    def console(self, command):
        """Type a command into ibsim's console, and wait until it has been carried out."""
        done = self._log.read_text().count("simulator verbose level")
        self._server.stdin.write(f"{command}\nVerbose\n")
        self._server.stdin.flush()
        wait_for(lambda: self._log.read_text().count("simulator verbose level") > done, command)

    def add_errors(self, device, count, counter="SymbolErrorCounter", port=1):
        """Make a counter of one port grow. `device` is one of a Fabric's `named`."""
        self._counts[device, port, counter] += count
        total = self._counts[device, port, counter]
        self.console(f'PerformanceSet "{device.id}"[{port}] PortCounters.{counter}={total}')

    def take_calls(self):
        """The command lines since the last time."""
        calls = self._calls.read_text().splitlines()
        self._calls.write_text("")
        return [call.strip() for call in calls]


@contextmanager
def running_ibsim(folder, fabric, managers=(None,), counters=False):
    """`managers` has an adapter of each subnet, where opensm runs once to bring the ports up.

    With `counters`, opensm keeps running, since ibqueryerrors reads nothing without it.
    """
    (folder / "bin").mkdir(parents=True)
    name, preload = uuid.uuid4().hex[:12], require("ibsim", "ibsim-run")
    for tool in ("iblinkinfo", "ibnetdiscover", "ibqueryerrors", "ibstat", "opensm"):
        # ibsim-run leaves a folder of its own in the current one.
        (folder / "bin" / tool).write_text(
            f'#!/bin/sh\ncd "{folder}"\necho "{tool} $*" >>calls\n'
            f"export IBSIM_SOCKNAME={name} OSM_CACHE_DIR=. OSM_TMP_DIR=.\n"
            f'exec {preload} {require("ibsim", tool)} "$@"\n'
        )
        (folder / "bin" / tool).chmod(0o755)
    (folder / "net").write_text(fabric.net_file())
    command = ["stdbuf", "-oL", require("ibsim", "ibsim"), "-s", "net"]
    env = {**os.environ, "IBSIM_SOCKNAME": name}
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            command, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=log, stderr=log, text=True
        )
    running = [server]
    try:
        wait_for(lambda: "simulator ready" in (folder / "log").read_text(), "ibsim")
        sim = Ibsim(folder, server)
        opensm = ("opensm", "-f", "osm.log", "--dump_files_dir", ".")
        for adapter in managers:
            done = sim.run(*opensm, "-o", adapter=adapter)
            assert done.returncode == 0, done.stdout + done.stderr
            if counters:
                env = sim.environment(adapter)
                running.append(subprocess.Popen(opensm, env=env, stdout=subprocess.DEVNULL))
                wait_for(partial(sim.has_manager, adapter), "opensm")
        sim.take_calls()
        yield sim
    finally:
        for process in reversed(running):
            process.kill()
            process.communicate()
