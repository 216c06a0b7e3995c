"""Reads each partition's nodes from saved `scontrol show partition`, for a report made offline."""

import re
import sys

from fabricmap.plugin import BadInput, Finding, Lines, Text
from fabricmap.plugin.hosts import expand

_MOST_NAMES = 2_000_000  # in all partitions together
_SETTINGS = re.compile(r'\w+=[^"]*')
_NAME = re.compile(r"PartitionName=([\w.:=+-]+)(?: |$)", re.IGNORECASE)
_NODES = re.compile(r"(?:^| )Nodes=([\w.,\[\]-]*|\(null\))(?: |$)", re.IGNORECASE)
_SAVE = "save the output of `scontrol --all show partition`"


def read_saved_partitions(text: Text) -> tuple[dict[str, frozenset[str]], list[Finding]]:
    """Return the nodes by partition, and the findings that name lines which were not understood.

    A partition is on one line, as `--oneliner` prints it, or on several.
    """
    lines = Lines(text, "`Key=value` settings")
    partitions: dict[str, frozenset[str]] = {}
    name, named_at, room = "", 0, _MOST_NAMES
    for number, found in lines.matching(_SETTINGS):
        line = found[0]
        if named := _NAME.match(line):
            if name:
                lines.leave_out(named_at, "this partition has no `Nodes=` that can be read")
            name, named_at = named[1], number
        if nodes := _NODES.search(line):
            if not name:
                lines.leave_out(number, "no `PartitionName=` that can be read is before it")
                continue
            try:
                names = expand(nodes[1].replace("(null)", ""), room)
            except BadInput as error:
                raise text.fault(str(error), number) from None
            partitions[name], name, room = frozenset(map(sys.intern, names)), "", room - len(names)
    if name:
        lines.leave_out(named_at, "this partition has no `Nodes=` that can be read")
    if not partitions:
        raise text.fault(f"has no `PartitionName=` with its `Nodes=`; {_SAVE}")
    return partitions, lines.findings()
