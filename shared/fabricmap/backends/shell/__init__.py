"""Runs one program, locally or over ssh. No shell ever interprets its arguments."""

from fabricmap.backends.adapters import load_adapter
from fabricmap.backends.shell.params import Ssh, SshLogin
from fabricmap.backends.shell.process import Completed, LocalShell, OpenSsh, Shell

__all__ = ["Completed", "Shell", "Ssh", "SshLogin", "open_shell"]


def open_shell(ssh: Ssh | None) -> Shell:
    if ssh is None:
        return LocalShell()
    if ssh.key_secret is None:
        return OpenSsh(ssh)
    # Functions have no ssh program, and a key from a secret store should touch no disk.
    shell: Shell = load_adapter(f"{__name__}.paramiko", "ssh").ParamikoSsh(ssh)
    return shell
