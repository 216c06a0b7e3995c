"""Turns faults into a technician's list, with one action in each row."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fabricmap.graph.cables import end
from fabricmap.graph.model import CableFault, Task


class WorkRow(NamedTuple):
    """One action, with the two ports to go to. For a swap they are those of the two cables."""

    action: str
    a: str
    a_port: str
    b: str
    b_port: str
    kind: str
    nodes: tuple[str, ...]
    reason: str


def work_rows(faults: Sequence[CableFault]) -> list[WorkRow]:
    """List the work that affects nodes first. Two cables in each other's places make one swap."""
    rows: dict[tuple[str, ...], WorkRow] = {}
    for row in _rows(sorted(faults, key=lambda fault: not fault.nodes)):
        # A cable that is both slow and erring needs one visit.
        place = row[1:5] if row.a_port and row.b_port else (str(len(rows)),)
        if earlier := rows.get(place):
            row = earlier._replace(reason=f"{earlier.reason}; {row.reason}")
        rows[place] = row
    return list(rows.values())


def _rows(faults: Sequence[CableFault]) -> Iterator[WorkRow]:
    tasks = [
        (fault, task)
        for fault in faults
        # A fault that an earlier release stored has no work until the next refresh.
        for task in fault.work or [Task("look into this fault", ("", "", "", ""))]
    ]
    partners = _swaps([task for _, task in tasks])
    for index, (fault, task) in enumerate(tasks):
        if index not in partners:
            yield WorkRow(task.action, *task.link, fault.kind, fault.nodes, fault.message)
        elif index < partners[index]:
            other_fault, other = tasks[partners[index]]
            here, there = sorted((task.link[2:], other.link[2:]))
            yield WorkRow(
                f"swap the cables in {end(*here)} and {end(*there)}",
                *here,
                *there,
                fault.kind,
                tuple(sorted({*fault.nodes, *other_fault.nodes})),
                "; ".join(dict.fromkeys((fault.message, other_fault.message))),
            )


def _swaps(tasks: Sequence[Task]) -> dict[int, int]:
    """Pair the tasks that each move a cable to where the other is, by their indices."""
    waiting: dict[tuple[tuple[str, str], tuple[str, str]], list[int]] = defaultdict(list)
    partners: dict[int, int] = {}
    for index, task in enumerate(tasks):
        switch, port = task.move_to
        if switch:
            here = task.link[2], task.link[3] if port else ""
            if rivals := waiting[task.move_to, here]:
                # Of several, take a cable of the same host, as when two of its rails are crossed.
                is_last_own = tasks[rivals[-1]].link[0] == task.link[0]
                other = rivals.pop(-1 if is_last_own else 0)
                partners |= {index: other, other: index}
            else:
                waiting[here, task.move_to].append(index)
    return partners
