"""Programs on another host, by the `ssh` program."""

import shlex
from collections.abc import Sequence

from fabricmap.backends.shell.local import Completed, LocalShell
from fabricmap.backends.shell.params import Ssh, SshLogin
from fabricmap.errors import Transient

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
