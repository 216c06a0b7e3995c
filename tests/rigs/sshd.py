"""A real sshd on loopback, for the current user, with keys made for the test."""

import getpass
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from tests.rigs import free_port, listening, require, wait_for


@contextmanager
def running_sshd(folder, env=None, *, key_options=""):
    """`env` is set for each session; `key_options` go before the key in authorized_keys."""
    program = require("sshd", "sshd")
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("host", "client"):
        keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", folder / name]
        subprocess.run(keygen, check=True)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    port, host_key = free_port(), (folder / "host.pub").read_text().strip()
    (folder / "authorized_keys").write_text(f"{key_options} {(folder / 'client.pub').read_text()}")
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {host_key}\n")
    # An empty home keeps the user's own start-up files, and their PATH, out of the session.
    session = " ".join(f'"{k}={v}"' for k, v in {"HOME": folder, **(env or {})}.items())
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\nUsePAM yes\n"
        f"AuthorizedKeysFile {folder}/authorized_keys\nStrictModes no\nMaxStartups 100\n"
        f"AuthenticationMethods publickey\nSetEnv {session}\n"
    )
    server = subprocess.Popen([program, "-D", "-f", folder / "sshd_config", "-E", folder / "log"])
    try:
        wait_for(lambda: listening(port), "sshd")
        login = {"host": "127.0.0.1", "port": port, "user": getpass.getuser()}
        files = {"identityFile": f"{folder}/client", "knownHostsFile": f"{folder}/known_hosts"}
        yield SimpleNamespace(
            login=login, params=login | files, host_key=host_key, key_file=folder / "client"
        )
    finally:
        server.terminate()
        server.wait()
