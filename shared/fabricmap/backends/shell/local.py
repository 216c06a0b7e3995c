"""Programs on this machine."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from fabricmap.errors import Permanent, Transient


class Completed(NamedTuple):
    status: int
    stdout: bytes
    stderr: str


class Shell(Protocol):
    def run(self, argv: Sequence[str], *, stdin: bytes = b"", timeout: float) -> Completed:
        """Returns whatever the program's status. Raises Transient if it is not reached in time."""


class LocalShell:
    def run(self, argv: Sequence[str], *, stdin: bytes = b"", timeout: float) -> Completed:
        pipe = subprocess.PIPE
        try:
            process = subprocess.Popen(
                argv, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            )
        except OSError as error:
            raise Permanent(f"cannot run {argv[0]}: {error.strerror}") from error
        with process:
            try:
                stdout, stderr = process.communicate(stdin, timeout)
            except subprocess.TimeoutExpired:
                # TERM first, so that a script which must finish what it began can ignore it.
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(2)
                process.kill()
                raise Transient(f"{argv[0]} did not finish in {timeout:.0f} s") from None
        return Completed(process.returncode, stdout, stderr.decode(errors="replace").strip())
