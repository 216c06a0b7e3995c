"""Keeps jobs off faulty nodes with one reservation, which cannot overwrite a drain or its reason.

The reservation's comment lists the nodes that fabricmap put there, so that a node which an
administrator adds is told apart from them, even if the store is lost.
"""

import re
from collections.abc import Collection, Mapping

from fabricmap.engines.slurm.controller import Script
from fabricmap.plugin import Cause, Finding, Marks, Permanent, Quarantine
from fabricmap.plugin.hosts import compress, expand

# The controller script writes this name and this comment.
RESERVATION = "fabricmap"
_COMMENT = re.compile(r"\bComment=fabricmap keeps jobs off faulty nodes: \((\S*)\)")
_NODES = re.compile(r"\sNodes=(?!\(null\))(\S+)")


class SlurmQuarantine(Quarantine):
    def __init__(self, script: Script) -> None:
        self._script = script
        self._marks = Marks(())

    def read(self, recorded: Collection[str]) -> Marks:
        shown, nodes = self._script.reservation(), self._script.observe().nodes
        reserved, ours = _hosts(_NODES, shown), _hosts(_COMMENT, shown)
        if shown.strip() and not _COMMENT.search(shown):
            raise Permanent(
                f"Slurm has a reservation named {RESERVATION} without fabricmap's comment, so it "
                "is taken for an administrator's, and no node goes into quarantine or returns. "
                f"Make it again under another name, and run `scontrol delete reservation "
                f"{RESERVATION}`"
            )
        foreign = reserved - ours
        problem = (
            f"somebody else added these nodes to the reservation {RESERVATION}, so they take no "
            "job until somebody removes them"
        )
        findings = (Finding.about("quarantine", problem, foreign),) if foreign else ()
        self._marks = Marks(nodes, reserved & ours, foreign, findings)
        return self._marks

    def write(self, causes: Mapping[str, Cause]) -> None:
        if causes.keys() != self._marks.taken:
            self._script.reserve(compress({*causes, *self._marks.foreign}), compress(causes))


def _hosts(pattern: re.Pattern[str], reservation: str) -> frozenset[str]:
    found = pattern.search(reservation)
    return frozenset(expand(found[1]) if found and found[1] else ())
