"""Reads past jobs from what sacct prints: a table, or JSON."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache, reduce
from operator import iadd
from typing import Any, Literal, NamedTuple

from fabricmap.engines.slurm.sacct_table import SAVE, Table
from fabricmap.plugin import BadInput, Finding, Text, Workload, parse_json
from fabricmap.plugin.hosts import expand

Members = Callable[[str], frozenset[str] | None]  # gives a partition's nodes, if they are known

MAX_JOBS = 2_000_000
# A few bytes can name many nodes, so the names are limited in all and in proportion to the jobs.
_MOST_NAMES, _NAMES_AT_FIRST, _NAMES_PER_JOB = 50_000_000, 500_000, 5_000
_BLOCK = 128  # names of a prefix are made in blocks, of which ranges are slices
_MOST_REMEMBERED = 8  # longer ranges seldom come up again
_SIMPLE_LIST = re.compile(r"([\w.-]++)\[([0-9,-]{1,4000})\]")
_HOST_LIST = re.compile(r"[\w.,\[\]-]++")
_JOB_ID = re.compile(r"[0-9]++(?>(?:[_+][0-9,%:\[\]-]*+)?)(?>(\.[\w.+]++)?)\+?")
_ELAPSED = re.compile(r"(?:([0-9]{1,5})-)?(?:([0-9]{1,6}):)?([0-9]{1,2}):([0-9]{2})")
_GPUS = re.compile(r"(?:^|,)gres/gpu=([0-9]{1,9})(?:,|$)")
_WORD = re.compile(r"[\w.,:=+/ -]*+")
_JSON = re.compile(r'^\s?\{\s*"', re.MULTILINE)
_NO_NODES = ("", "none assigned", "(null)")
_UNFINISHED = ("RUNNING", "SUSPENDED", "CONFIGURING", "PENDING", "STOPPED", "RESIZING")
_OUTCOMES: dict[str, Literal["", "completed"]] = dict.fromkeys(("", *_UNFINISHED), "")
_OUTCOMES["COMPLETED"] = "completed"
_LAST_TIME = 10**11  # in the year 5138
# Slurm and its tools give these names to jobs that have nothing to do with each other.
_DEFAULT_NAMES = frozenset(("wrap", "sbatch", "interactive", "bash", "sh", "allocation"))


class _Row(NamedTuple):
    """One run of a job, with its nodes still folded, since there may be very many rows."""

    id: str
    partition: str
    state: str
    submitted: float | None
    started: float | None
    ended: float | None
    elapsed: float | None
    nodes: str  # it ends in `+` if sacct cut it short
    gpus: int | None
    name: str
    line: int | None


class Accounts(NamedTuple):
    """The jobs of one export, and the findings that name its lines which were left out."""

    jobs: Iterator[Workload]
    findings: list[Finding]


def read_jobs(
    text: Text, since: float, partition: str, members: Members = lambda _: None
) -> Accounts:
    """Read the jobs that got nodes and had not ended by `since`, in the order of their start.

    If `partition` is not empty, only its jobs are read.
    """
    findings: list[Finding] = []
    rows = [row for row in _rows(text, findings) if row.nodes]
    # The export is at least as new as any time in it, so a running job had run until then.
    saved_at = max((row.ended or row.started or 0 for row in rows), default=0)
    for row in rows if partition else ():
        if row.partition.endswith("+") and partition.startswith(row.partition[:-1]):
            raise text.fault(f"the partition {row.partition!r} is cut short; {SAVE}", row.line)
    if since or partition:
        rows = [
            row
            for row in rows
            if partition in ("", row.partition) and (row.ended or since) >= since
        ]
    rows.sort(key=_start)
    rows.reverse()
    return Accounts(_workloads(text, rows, saved_at, members), findings)


def _start(row: _Row) -> float:
    return row.started or 0


def _workloads(
    text: Text, rows: list[_Row], saved_at: float, members: Members
) -> Iterator[Workload]:
    names, room = 0, _NAMES_AT_FIRST
    for row in _each_run_once(rows):
        id_, partition, state, submitted, started, ended, elapsed, _, gpus, name, _ = row
        nodes = _node_names(text, row)
        names, room = names + len(nodes), room + _NAMES_PER_JOB
        if names > room or names > _MOST_NAMES:
            raise text.fault(
                f"its jobs pass the limit of {_MOST_NAMES:,} nodes in all, or of "
                f"{_NAMES_PER_JOB:,} nodes a job on average; ask for fewer days"
            )
        if elapsed is None and not ended:
            is_running = started and state in ("", *_UNFINISHED)
            elapsed = saved_at - _start(row) if is_running else 0
        yield Workload(
            nodes,
            submitted,
            started,
            ended,
            id_,
            partition,
            members(partition),
            series="" if name in _DEFAULT_NAMES else name,
            gpus=gpus,
            run_time=elapsed,
            outcome=_OUTCOMES.get(state, "cut short") if state or not ended else "completed",
        )


def _each_run_once(rows: list[_Row]) -> Iterator[_Row]:
    """Empty a list that is sorted latest first, and keep one record of each run.

    Exports that overlap list a run twice, and the earlier export may show it as still running.
    """
    runs: dict[tuple[str, str], _Row] = {}  # those that started in the same second
    while rows:
        row = rows.pop()
        is_last = not rows or rows[-1].started != row.started
        if is_last and not runs:
            yield row
            continue
        runs[row.id, row.nodes] = max(runs.get((row.id, row.nodes), row), row, key=_progress)
        if is_last:
            yield from runs.values()
            runs = {}


def _progress(row: _Row) -> tuple[float, float]:
    return row.ended or 0, row.elapsed or 0


def one_job(job_id: str, text: Text) -> Workload:
    """Read one job. The parts of a heterogeneous job are one job, but an array's tasks are not."""
    rows = list(_rows(text, []))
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
        tuple(dict.fromkeys(node for row in rows for node in _node_names(text, row))),
        min(filter(None, (row.submitted for row in rows)), default=None),
        min(filter(None, (row.started for row in rows)), default=None),
        max(ends) if len(ends) == len(rows) else None,
        job_id if rows[1:] else rows[0].id,
        ",".join(sorted(partitions)),
    )


def _node_names(text: Text, row: _Row) -> tuple[str, ...]:
    """Expand a row's host list. One that sacct cut short gives no names."""
    hostlist = row.nodes
    if simple := _SIMPLE_LIST.fullmatch(hostlist):
        try:
            name_range = _ranges_of(simple[1]).__getitem__
            return tuple(reduce(iadd, map(name_range, simple[2].split(",")), []))
        except (ValueError, BadInput):
            pass  # `expand` takes a longer range, or names the fault.
    if hostlist.endswith("+") and _HOST_LIST.fullmatch(hostlist[:-1]):
        return ()
    try:
        if not _HOST_LIST.fullmatch(hostlist):
            raise BadInput(f"{hostlist[:40]!r} is not a host list, such as gpu[01-18]")
        return tuple(expand(hostlist))
    except BadInput as error:
        raise text.fault(str(error), row.line) from None


class _Ranges(dict[str, list[str]]):
    """The names in each short range of one prefix, since the same nodes come up again."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __missing__(self, numbers: str) -> list[str]:
        low, dash, high = numbers.partition("-")
        first = int(low)
        count, offset = int(high) - first + 1 if dash else 1, first % _BLOCK
        if not 0 < count <= _BLOCK:
            raise ValueError(numbers)
        names = _block(self._prefix, len(low), first - offset)[offset : offset + count]
        if count <= _MOST_REMEMBERED and len(self) < 2**15:
            self[numbers] = names
        return names


_ranges_of = lru_cache(maxsize=256)(_Ranges)


@lru_cache(maxsize=1024)
def _block(prefix: str, width: int, first: int) -> list[str]:
    return list(map(sys.intern, expand(f"{prefix}[{first:0{width}}-{first + 2 * _BLOCK}]")))


def _rows(text: Text, findings: list[Finding]) -> Iterator[_Row]:
    if _JSON.search(text.content, 0, 1000):
        return _json_rows(text)
    if text.content.count("\n") > MAX_JOBS:
        raise text.fault(f"has more than the limit of {MAX_JOBS:,} lines; ask for fewer days")
    return _table_rows(Table(text), findings)


def _table_rows(table: Table, findings: list[Finding]) -> Iterator[_Row]:
    wanted = (
        "jobid" if "jobid" in table.columns else "jobidraw",
        *("partition", "state", "submit", "start", "end"),
        "elapsed" if "elapsed" in table.columns else "elapsedraw",
        *("nodelist", "alloctres", "jobname"),
    )
    first_step, has_jobs = None, False
    for number, cells in table.rows(wanted):
        id_, partition, state, submit, start, end, elapsed, nodes, tres, name = cells
        try:
            if not id_.isdecimal():
                if not (found := _JOB_ID.fullmatch(id_)):
                    table.lines.leave_out(
                        number, "it does not begin a job: its JobID is not a number"
                    )
                    continue
                if found[1]:  # A step is part of a job that has its own row.
                    first_step = first_step or number
                    continue
            has_jobs = True
            if table.is_fixed_width:
                if not nodes:
                    raise BadInput("the row ends before its NodeList")
                name, tres = ("" if cell.endswith("+") else cell for cell in (name, tres))
                if id_.endswith("+") and not partition:  # Only a job's own row has a partition.
                    if "partition" in table.columns:
                        continue
                    raise BadInput(f"{id_!r} is cut short, and may be a job or a step; {SAVE}")
            state, started = _state(state), _time(start)
            # The end of an unfinished job is only its time limit.
            ended = None if state in _UNFINISHED else _time(end)
            seconds = _seconds(elapsed) if elapsed and not (started and ended) else None
            if not end and started and seconds is not None and state not in ("", *_UNFINISHED):
                ended = started + seconds
            yield _Row(
                id_,
                _word(partition),
                state,
                _time(submit),
                started,
                ended,
                seconds,
                "" if nodes.lower() in _NO_NODES else nodes,
                _gpus(tres),
                sys.intern(name),
                number,
            )
        except BadInput as error:
            raise table.lines.text.fault(str(error), number) from None
    if first_step and not has_jobs:
        raise table.lines.text.fault(
            f"every id has a `.`, as only a step's has; {SAVE}", first_step
        )
    findings += table.lines.findings()


@lru_cache(maxsize=1024)
def _word(cell: str) -> str:
    if not _WORD.fullmatch(cell):
        raise BadInput(f"{cell[:40]!r} is not what sacct prints in that column")
    return cell


@lru_cache(maxsize=1024)
def _state(cell: str) -> str:
    """Drop what follows the state itself, as in `CANCELLED by 0` and `CANCELLED+`."""
    return _word(cell).upper().partition(" ")[0].rstrip("+")


@lru_cache(maxsize=1024)
def _gpus(tres: str) -> int | None:
    """Count the GPUs in AllocTRES, which lists them only if AccountingStorageTRES names them."""
    found = _GPUS.search(_word(tres))
    return int(found[1]) if found else None


def _time(cell: str) -> float | None:
    """Read Unix time, or sacct's default, which is local time."""
    if cell.isdecimal() and len(cell) < 12:
        return float(cell)
    if cell.lower() in ("", "unknown", "none", "n/a"):
        return None
    with suppress(ValueError, OverflowError):
        if 0 <= (seconds := datetime.fromisoformat(cell).timestamp()) < _LAST_TIME:
            return seconds
    raise BadInput(
        f"{cell[:40]!r} is not a time, such as 2026-01-31T12:00:00; save the file with "
        "SLURM_TIME_FORMAT=%s"
    )


def _seconds(cell: str) -> float | None:
    """Read Elapsed, which is `[DAYS-]HH:MM:SS`, or ElapsedRaw."""
    if found := _ELAPSED.fullmatch(cell):
        days, hours, minutes, seconds = found.groups("0")
        return int(days) * 86400 + int(hours) * 3600 + int(minutes) * 60 + int(seconds)
    if cell.isdecimal() and len(cell) < 12:
        return int(cell)
    if cell.upper() == "INVALID":  # sacct's word for an end before the start
        return None
    raise BadInput(f"{cell[:40]!r} is not an elapsed time, such as 1-02:03:04")


def _json_rows(text: Text) -> Iterator[_Row]:
    document = parse_json(text)
    if not isinstance(document.get("jobs"), list):
        raise text.fault(f"has no list of `jobs`, as `sacct --json` prints it; {SAVE}")
    if errors := document.get("errors"):
        raise text.fault(f"sacct reported an error, so jobs may be missing: {str(errors)[:300]}")
    for position, job in enumerate(document["jobs"], 1):
        row = None
        with suppress(LookupError, TypeError, ValueError, AttributeError, OverflowError):
            row = _json_row(job)
        if row is None:
            raise text.fault(
                f"entry {position:,} of `jobs` is not as `sacct --json` prints it, with `job_id`, "
                "`nodes`, `state` and `time`"
            )
        yield row


def _json_row(job: dict[str, Any]) -> _Row:
    id_, times, current = str(int(job["job_id"])), job["time"], job["state"]["current"]
    for key, mark, part in (("array", "_", "task_id"), ("het", "+", "job_offset")):
        group = job.get(key, {})
        if group.get("job_id") and (index := _number(group.get(part))) is not None:
            id_ = f"{group['job_id']}{mark}{index}"
    state = _state(current if isinstance(current, str) else current[0])
    allocated = job.get("tres", {}).get("allocated", ())
    gpus = (int(t["count"]) for t in allocated if (t["type"], t["name"]) == ("gres", "gpu"))
    submitted, started, ended = (
        _time(str(_number(times.get(key)) or "")) for key in ("submission", "start", "end")
    )
    return _Row(
        id_,
        _word(job.get("partition", "")),
        state,
        submitted,
        started,
        None if state in _UNFINISHED else ended,
        _seconds(str(_number(times["elapsed"]))) if "elapsed" in times and not ended else None,
        "" if job["nodes"].lower() in _NO_NODES else job["nodes"],
        next(gpus, None),
        sys.intern(job.get("name", "")),
        None,
    )


def _number(value: Any) -> int | None:
    """Read a number, which newer releases wrap in an object that says whether it is set."""
    if isinstance(value, dict):
        value = value["number"] if value["set"] else None
    return None if value is None else int(value)
