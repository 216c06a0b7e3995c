"""Many host names that all lead to one real sshd on loopback."""

import os
from contextlib import contextmanager
from types import SimpleNamespace

from tests.rigs import require
from tests.rigs.sshd import running_sshd


def write_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@contextmanager
def running_hosts(folder, remote_path):
    """With `path` as PATH, `ssh` reaches n1 to n9, and `dead*` fails and `hung*` hangs.

    A program on nN finds `127.0.0.N` at the start of SSH_CLIENT.
    """
    with running_sshd(folder, {"PATH": remote_path}) as sshd:
        login = sshd.params
        (folder / "config").write_text(
            "Host dead*\nProxyCommand false\nHost hung*\nProxyCommand sh -c 'cat >/dev/null'\n"
            + "".join(f"Host n{n}\nBindAddress 127.0.0.{n}\n" for n in range(1, 10))
            + f"Host *\nHostName 127.0.0.1\nPort {login['port']}\nBatchMode yes\n"
            f"IdentityFile {login['identityFile']}\nUserKnownHostsFile {login['knownHostsFile']}\n"
            "KexAlgorithms curve25519-sha256\n"
        )
        ssh = require("sshd", "ssh")
        write_program(folder / "client-bin/ssh", f'exec {ssh} -F "{folder}/config" "$@"')
        yield SimpleNamespace(path=f"{folder}/client-bin:{os.environ['PATH']}", sshd=sshd)
