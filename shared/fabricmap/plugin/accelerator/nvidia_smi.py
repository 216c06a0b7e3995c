"""Reads NVLink cliques from nvidia-smi: the rows of its query, or the report of `-q`."""

import re
from collections.abc import Mapping

from fabricmap.errors import BadInput
from fabricmap.graph import Finding
from fabricmap.inputs.host_output import HostLines, lines_by_host, number_answers
from fabricmap.inputs.lines import Lines
from fabricmap.inputs.text import Text
from fabricmap.plugin.placeholders import NIL_UUID

QUERY = ("nvidia-smi", "--query-gpu=fabric.clusterUuid,fabric.cliqueId", "--format=csv,noheader")
NO_CLUSTER = NIL_UUID  # GPUs without multi-node NVLink report this as their cluster.

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_ABSENT = r"\[?(?:n/a|not supported)\]?"
_ROW = re.compile(rf"({_UUID}|{_ABSENT})\s*,\s*([0-9]{{1,10}}|{_ABSENT})")
_UUID_START = re.compile(r"[0-9a-f]{8}-")
_EXPECTED = "`HOST: UUID, CLIQUE` or output of `nvidia-smi -q`, as pdsh prints it"

_CLUSTER = re.compile(rf"cluster ?uuid *+: *+({_UUID}|{_ABSENT})")
_CLIQUE = re.compile(rf"clique ?id *+: *+([0-9]{{1,10}}|{_ABSENT})")
_GPU = re.compile(r"gpu [0-9a-f]{4,8}:[0-9a-f:.]++")
_TITLE = re.compile(r"\s++[A-Z][\w ./()-]*+|=++NVSMI LOG=++|fabric\.\w++, fabric\.\w++", re.I)
# Nearly all lines of a `-q` report are other facts. They are dropped before lines are grouped by
# host.
_OTHER_FACT = r"(?:\S++\s++)??(?!Cl(?:ique ?Id|uster ?UUID))\w[\w ./()-]*+(?<= ):(?: .*)?"


def clique_of(output: str) -> str:
    """Return `CLUSTERUUID.CLIQUEID` from one host's rows, or "" if its GPUs are in no clique.

    Raise BadInput if there is no row, if a row is damaged, or if the GPUs disagree.
    """
    cliques = set()
    for line in output.lower().splitlines():
        if row := _ROW.fullmatch(line.strip()):
            known = row[2].isdigit() and _UUID_START.match(row[1]) and row[1] != NO_CLUSTER
            cliques.add(f"{row[1]}.{row[2]}" if known else "")
        elif _UUID_START.match(line.strip()):
            raise BadInput("a row of nvidia-smi is not `UUID, CLIQUE`")
    if not cliques:
        raise BadInput("nvidia-smi printed no row of `UUID, CLIQUE`")
    if len(cliques) > 1:
        raise BadInput("the GPUs of one host report different cliques")
    return cliques.pop()


def saved_rows(text: Text) -> tuple[dict[str, str], list[Finding]]:
    """Return each host's rows for `clique_of` from output of pdsh or clush, and what was unread."""
    lines = Lines(text, _EXPECTED, f"{Lines.PROMPT}|{_OTHER_FACT}")
    found = {host: _rows(lines, output) for host, output in lines_by_host(lines).items()}
    if any(_UUID_START.search(line.lower()) for _, line in lines):
        lines.refuse_unread()  # An unread line holds a cluster UUID, so a clique would be lost.
    if not any(found.values()):
        command = " ".join(QUERY)
        raise text.fault(f"holds no line of `HOST: UUID, CLIQUE`; save `pdsh -w HOSTS {command}`")
    return {host: rows for host, rows in found.items() if rows}, lines.findings()


def live_rows(outputs: Mapping[str, str]) -> tuple[dict[str, str], list[Finding]]:
    """Return each host's rows for `clique_of` from its answer, and what was unread."""
    text, numbered = number_answers("the output of nvidia-smi", outputs)
    lines = Lines(text, "`UUID, CLIQUE`")
    return {host: _rows(lines, output) for host, output in numbered.items()}, lines.findings()


def _rows(lines: Lines, output: HostLines) -> str:
    """Return one row for each GPU of a host. A GPU whose report has no `Fabric` is in no clique."""
    rows, clusters, cliques, has_gpu = [], [], [], False
    for number, printed in output:
        line = printed.strip().lower()
        if _ROW.fullmatch(line):
            rows.append(line)
        elif cluster := _CLUSTER.fullmatch(line):
            clusters.append(cluster[1])
        elif clique := _CLIQUE.fullmatch(line):
            cliques.append(clique[1])
        elif _GPU.fullmatch(line):
            has_gpu = True
        elif line.startswith(("cluster", "clique")) or not _TITLE.fullmatch(printed.rstrip()):
            continue
        lines.use(number)
    if has_gpu and not (clusters or cliques):
        rows.append("n/a, n/a")
    rows += (f"{cluster}, {clique}" for cluster, clique in zip(clusters, cliques, strict=False))
    return "\n".join(rows)
