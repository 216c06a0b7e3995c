"""Runs the shipped script `fabricmap-slurm` on a Slurm controller.

The script is called as `fabricmap-slurm VERB PATH [WORD...]`. PATH is the topology file, each WORD
matches `WORD_PATTERN`, a file to install comes on standard input, and the answer goes to standard
output. Every transport carries only that, so none needs a general shell.
"""

from collections.abc import Sequence
from typing import Protocol

from fabricmap.backends.shell import Completed

VERB_PATTERN = r"[a-z]{1,16}"
WORD_PATTERN = r"[A-Za-z0-9_.:=+-]{1,128}"


class Controller(Protocol):
    def call(
        self, verb: str, path: str, words: Sequence[str] = (), stdin: bytes = b""
    ) -> Completed:
        """Returns whatever the script's status. Raises if it is not reached by the deadline."""
