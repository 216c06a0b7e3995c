"""Runs the shipped script `fabricmap-slurm` on a Slurm controller.

The script is called as `fabricmap-slurm VERB PATH [WORD...]`. PATH is the topology file, each WORD
matches `WORD_PATTERN`, a file to install comes on standard input, and the answer goes to standard
output. Each way of reaching the controller carries only these, so none needs a general shell.
"""

from collections.abc import Sequence
from typing import Protocol

from fabricmap.backends.adapters import load_adapter
from fabricmap.backends.context import Context
from fabricmap.backends.controller.params import ControllerParams
from fabricmap.backends.controller.shell import ShellController
from fabricmap.backends.shell import Completed

VERB_PATTERN = r"[a-z]{1,16}"
WORD_PATTERN = r"[A-Za-z0-9_.:=+-]{1,128}"


class Controller(Protocol):
    def call(
        self, verb: str, path: str, words: Sequence[str] = (), stdin: bytes = b""
    ) -> Completed:
        """Run the script, and return its result whatever its exit status.

        Raise an error if the controller cannot be reached by the deadline.
        """


def open_controller(params: ControllerParams, context: Context) -> Controller:
    if params.ssm is None:
        return ShellController(params.ssh, context)
    adapter = load_adapter(f"{__name__}.ssm", "aws")
    controller: Controller = adapter.SsmController(params.ssm, context)
    return controller
