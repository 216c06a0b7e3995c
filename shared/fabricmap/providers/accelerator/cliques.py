"""NVLink cliques in the output of `nvidia-smi`. The node agent uses this too."""

import re
from collections import defaultdict

from fabricmap.errors import BadInput
from fabricmap.graph.hostlist import expand
from fabricmap.inputs.text import Text
from fabricmap.limits import MAX_NODES
from fabricmap.providers.placeholders import NIL_UUID

QUERY = ("nvidia-smi", "--query-gpu=fabric.clusterUuid,fabric.cliqueId", "--format=csv,noheader")
ANNOTATION = "topograph.run/cluster-id"  # on a Node; empty when its GPUs are in no clique
NO_CLUSTER = NIL_UUID  # from GPUs without multi-node NVLink

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_ABSENT = r"\[?(?:n/a|not supported)\]?"
_ROW = re.compile(rf"({_UUID}|{_ABSENT})\s*,\s*([0-9]{{1,10}}|{_ABSENT})")
_UUID_START = re.compile(r"[0-9a-f]{8}-")
_LABELLED = re.compile(r"\s*([\w.,\[\]-]+)\s*:(.*)")


def clique_of(output: str) -> str:
    """`CLUSTERUUID.CLIQUEID` from one host's rows, or "" when its GPUs are in no clique.

    Raises BadInput when there is no row, one is damaged, or the GPUs disagree.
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


def outputs_by_host(text: Text) -> dict[str, str]:
    """Each host's rows in saved output of pdsh or clush, whose lines are `HOST: ROW`."""
    rows = defaultdict(list)
    room = 16 * MAX_NODES
    for number, line in enumerate(text.content.split("\n"), 1):
        labelled = _LABELLED.match(line)
        row = labelled[2].strip().lower() if labelled else ""
        if labelled and _ROW.fullmatch(row):
            try:
                hosts = expand(labelled[1], min(room, MAX_NODES))
            except BadInput as error:
                raise text.fault(str(error), number) from None
            room -= len(hosts)
            for host in hosts:
                rows[host].append(row)
        elif _UUID_START.search(line.lower()):
            raise text.fault("expected `HOST: UUID, CLIQUE`, as pdsh prints it", number)
    if not rows:
        command = " ".join(QUERY)
        raise text.fault(f"holds no line of `HOST: UUID, CLIQUE`; save `pdsh -w HOSTS {command}`")
    return {host: "\n".join(lines) for host, lines in rows.items()}
