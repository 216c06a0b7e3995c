"""Jobs from a table as `sacct -P` prints it."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import chain, repeat
from operator import itemgetter
from typing import NamedTuple

from fabricmap.plugin import BadInput, Text, Workload
from fabricmap.plugin.hosts import expand

MAX_JOBS = 2_000_000
_SAVE = "save `sacct -aXPD -S now-7days -o JobID,Partition,State,Submit,Start,End,NodeList`"
_HEADER = re.compile(r"^[ \t]*+((?:\w++\|)*?NodeList(?:\|\w*+)*+)[ \t]*+$", re.M | re.I)
_MOST_NAMES = 50_000_000
_SIMPLE_LIST = re.compile(r"([\w.-]++)\[([0-9,-]{1,4000})\]")
_LINE = re.compile(r"[^\n]++")
_COLUMNS = ("jobid", "partition", "state", "submit", "start", "end", "nodelist")
_FREE_TEXT = ("jobname", "submitline", "comment", "workdir", "constraints")
_NO_NODES = ("", "none assigned", "(null)")
_UNFINISHED = ("RUNNING", "SUSPENDED", "CONFIGURING", "PENDING", "STOPPED", "RESIZING")


class _Row(NamedTuple):
    """With its nodes still folded, since there may be very many rows."""

    id: str
    partition: str
    submitted: float | None
    started: float | None
    ended: float | None
    nodes: str
    offset: int

    def node_names(self, text: Text) -> tuple[str, ...]:
        try:
            if simple := _SIMPLE_LIST.fullmatch(self.nodes):
                with suppress(BadInput):
                    return tuple(chain(*map(_run, repeat(simple[1]), simple[2].split(","))))
            return tuple(expand(self.nodes))
        except BadInput as error:
            raise text.fault(str(error), text.line_at(self.offset)) from None


@lru_cache(maxsize=65_536)
def _run(prefix: str, numbers: str) -> list[str]:
    """The same few nodes come up in job after job."""
    return list(map(sys.intern, expand(f"{prefix}[{numbers}]", limit=128)))


def read_jobs(text: Text, since: float, partition: str) -> Iterator[Workload]:
    """Those that got nodes and had not ended by `since`, in the order of their start."""
    rows = [
        row
        for row in _rows(text)
        if row.nodes and partition in ("", row.partition) and (row.ended or since) >= since
    ]
    rows.sort(key=lambda row: row.started or 0)
    room = _MOST_NAMES
    for row in rows:
        nodes = row.node_names(text)
        if (room := room - len(nodes)) < 0:
            raise text.fault(f"its jobs have over {_MOST_NAMES:,} nodes in all; ask for fewer days")
        yield Workload(nodes, row.submitted, row.started, row.ended, row.id, row.partition)


def one_job(job_id: str, text: Text) -> Workload:
    """The parts of a heterogeneous job are one job. The tasks of an array are not."""
    rows = list(_rows(text))
    if not rows:
        raise BadInput(f"Slurm knows no job {job_id}; an ended one is found only by accounting")
    if not (rows := [row for row in rows if row.nodes]):
        raise BadInput(f"job {job_id} has no nodes: it has not started")
    if rows[1:] and not all("+" in row.id for row in rows):
        raise BadInput(
            f"job {job_id} has {len(rows):,} tasks that are placed apart; "
            f"name one, such as {rows[0].id}"
        )
    ends = [row.ended for row in rows if row.ended]
    partitions = {row.partition for row in rows}
    return Workload(
        tuple(dict.fromkeys(node for row in rows for node in row.node_names(text))),
        min(filter(None, (row.submitted for row in rows)), default=None),
        min(filter(None, (row.started for row in rows)), default=None),
        max(ends) if len(ends) == len(rows) else None,
        job_id if rows[1:] else rows[0].id,
        ",".join(sorted(partitions)),
    )


def _rows(text: Text) -> Iterator[_Row]:
    header = _HEADER.search(text.content, 0, 65_536)
    if header is None or "|" not in header[1]:
        raise text.fault(f"has no header with `|` and NodeList, as `sacct -P` prints it; {_SAVE}")
    if text.content.count("\n") > MAX_JOBS:
        raise text.fault(f"has more than the limit of {MAX_JOBS:,} lines; ask for fewer days")
    names = header[1].lower().split("|")
    pick = itemgetter(*(names.index(name) if name in names else len(names) for name in _COLUMNS))
    free = next((index for index, name in enumerate(names) if name in _FREE_TEXT), None)
    begun = ""
    for line in _LINE.finditer(text.content, header.end()):
        cells = (begun + line[0].strip()).split("|")
        begun, extra = "", len(cells) - len(names)
        if free is not None and extra > 0:  # sacct prints `|` and line ends in a name as they are
            del cells[free : free + extra]
        elif free is not None and free < len(cells) < len(names) > free + 1:
            begun = "|".join(cells)
            continue
        elif len(cells) == 1 or (extra < 0 and free == len(names) - 1):
            continue  # a prompt, or the rest of a name
        try:
            if len(cells) != len(names):
                raise BadInput(f"has {len(cells)} columns, but the header {len(names)}")
            cells.append("")
            id_, partition, state, submit, start, end, nodes = pick(cells)
            if "." in id_ or nodes.lower() == "nodelist":  # a step, or the header again
                continue
            nodes = "" if nodes.lower() in _NO_NODES else nodes
            # The end of an unfinished job is only its time limit.
            ended = None if state.upper().startswith(_UNFINISHED) else _time(end)
            yield _Row(
                id_, sys.intern(partition), _time(submit), _time(start), ended, nodes, line.start()
            )
        except BadInput as error:
            raise text.fault(str(error), text.line_at(line.start())) from None


def _time(cell: str) -> float | None:
    """Unix time, or by default local time."""
    if cell.isdecimal() and len(cell) < 12:
        return float(cell)
    if cell.lower() in ("", "unknown", "none", "n/a"):
        return None
    try:
        return datetime.fromisoformat(cell).timestamp()
    except (ValueError, OverflowError):
        raise BadInput(f"{cell[:40]!r} is no time; save with SLURM_TIME_FORMAT=%s") from None
