"""Runs programs on this machine, or on another host with the `ssh` program."""

import os
import shlex
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from fabricmap.backends.shell.params import Ssh, SshLogin
from fabricmap.errors import Permanent, Transient


class Completed(NamedTuple):
    status: int
    stdout: bytes
    stderr: str


class Shell(Protocol):
    def run(self, argv: Sequence[str], *, stdin: bytes = b"", timeout: float) -> Completed:
        """Run a program and return its result, whatever its exit status.

        Raise Transient if the host is not reached, or the program does not finish, in time.
        """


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


_SSH_FAILED = 255


def ssh_options(login: SshLogin) -> list[str]:
    options = ["-oBatchMode=yes", "-oStrictHostKeyChecking=yes", "-oConnectTimeout=10"]
    if login.user:
        options += ["-l", login.user]
    if login.port:
        options += ["-p", str(login.port)]
    if login.identity_file:
        options += ["-i", login.identity_file]
    if login.known_hosts_file:
        options.append(f'-oUserKnownHostsFile="{login.known_hosts_file}"')
    return options


class OpenSsh:
    def __init__(self, ssh: Ssh) -> None:
        self._ssh = ssh

    def run(self, argv: Sequence[str], *, stdin: bytes = b"", timeout: float) -> Completed:
        command = ["ssh", *ssh_options(self._ssh), "--", self._ssh.host, shlex.join(argv)]
        done = LocalShell().run(command, stdin=stdin, timeout=timeout)
        if done.status == _SSH_FAILED:
            raise Transient(f"ssh to {self._ssh.host} failed: {done.stderr[-500:]}")
        return done
