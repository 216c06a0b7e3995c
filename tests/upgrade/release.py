"""The `fabricmap` command of an earlier release, or of today."""

import io
import json
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from tests.rigs import PROJECT

FIRST_RELEASE, SECOND_RELEASE = RELEASES = ("8e0474b", "42e01e3")


class Command:
    """Runs `fabricmap` as a process of its own, with `env` added to the environment."""

    def __init__(self, env):
        self.env = env

    def run(self, *args, status=0):
        """Return what the command prints, which is parsed if `--json` is among the arguments."""
        done = self.python("-m", "fabricmap", *map(str, args))
        assert done.returncode == status, done.stdout + done.stderr
        assert "corrupt" not in done.stderr, done.stderr
        return json.loads(done.stdout) if "--json" in args else done.stdout

    def python(self, *args):
        env = os.environ | self.env
        return subprocess.run([sys.executable, *args], env=env, text=True, capture_output=True)


def todays_command(clock_starts_at):
    """Return today's command with its clock set, so that a stored site does not age."""
    shift = clock_starts_at - time.time()
    return Command({"PYTHONPATH": str(Path(__file__).parent / "clock"), "CLOCK_SHIFT": str(shift)})


def released_command(commit, folder):
    """Unpack a release from this repository's history into `folder`, and return its command."""
    done = subprocess.run(
        ["git", "archive", commit, "shared/fabricmap"], cwd=PROJECT, capture_output=True
    )
    assert done.returncode == 0, f"this needs a full clone: {done.stderr.decode()}"
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    command = Command({"PYTHONPATH": str(folder / "shared")})
    found = command.python("-c", "import fabricmap; print(fabricmap.__file__)").stdout
    assert found.startswith(str(folder)), f"today's code would run instead: {found}"
    return command
