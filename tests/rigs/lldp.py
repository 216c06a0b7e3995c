"""A RoCE fabric of real lldpd daemons: see lldp-up.sh for its cables."""

import os
import subprocess
from contextlib import contextmanager

from tests.rigs import SCRIPTS, require
from tests.rigs.ssh_hosts import write_program

HOSTS, SWITCHES = "gpu[11-13,21-23]", "leaf-u[1-2]-r[0-1],spine[1-2]"


class Lldp:
    """With `path` as PATH, `ssh DEVICE COMMAND` runs in that device."""

    def __init__(self, folder):
        self.enter = folder / "on"
        write_program(
            folder / "bin/ssh",
            f'while [ $# -gt 2 ]; do shift; done\n[ "$1" = -- ] && exit 255\n'
            f'exec {self.enter} "$1" sh -c "$2"',
        )
        self.path = f"{folder}/bin:{os.environ['PATH']}:/usr/sbin"

    def on(self, device, *argv):
        env = os.environ | {"PATH": self.path}
        return subprocess.check_output([self.enter, device, *argv], env=env, text=True)


@contextmanager
def running_lldp(folder):
    require("lldpd", "lldpd")
    script, env = [SCRIPTS / "lldp-up.sh", folder], {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
    subprocess.run(script, env=env, check=True)
    try:
        yield Lldp(folder)
    finally:
        subprocess.run([*script, "down"], env=env, check=True)
