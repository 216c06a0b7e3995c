"""Runs the controller script on this machine, or over ssh."""

from collections.abc import Sequence
from importlib.resources import files

from fabricmap.backends.context import Context
from fabricmap.backends.shell import Completed, Ssh, open_shell

SCRIPT = files("fabricmap.backends.controller") / "fabricmap-slurm"


class ShellController:
    def __init__(self, ssh: Ssh | None, context: Context) -> None:
        self._shell = open_shell(ssh)
        self._deadline = context.deadline

    def call(
        self, verb: str, path: str, words: Sequence[str] = (), stdin: bytes = b""
    ) -> Completed:
        # The script is sent with each call, so nothing need be installed. If the ssh key has a
        # forced command, the controller's own copy runs instead, and reads only the words after
        # the script's name.
        argv = ["bash", "-c", SCRIPT.read_text(), SCRIPT.name, verb, path, *words]
        return self._shell.run(argv, stdin=stdin, timeout=self._deadline.remaining())
