"""The first release's code, taken from this repository's history."""

import io
import os
import subprocess
import sys
import tarfile

from tests.rigs import PROJECT

FIRST_RELEASE = "8e0474b"


class Release:
    def __init__(self, folder):
        command = ["git", "archive", FIRST_RELEASE, "shared/fabricmap"]
        done = subprocess.run(command, cwd=PROJECT, capture_output=True)
        assert done.returncode == 0, f"this test needs a full clone: {done.stderr.decode()}"
        with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(archive.extractfile(member).read())
        self.env = {"PYTHONPATH": str(folder / "shared")}
        found = self._python("-c", "import fabricmap; print(fabricmap.__file__)").stdout
        assert found.startswith(str(folder)), f"today's code ran instead: {found}"

    def run(self, *args, status=0):
        done = self._python("-m", "fabricmap", *map(str, args))
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def _python(self, *args):
        env = os.environ | self.env
        return subprocess.run([sys.executable, *args], env=env, text=True, capture_output=True)
