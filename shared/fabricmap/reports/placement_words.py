"""Puts the report on past jobs into words and tables, for the terminal and the page alike."""

from collections.abc import Iterator
from typing import NamedTuple

from fabricmap.inputs.durations import format_duration
from fabricmap.reports.placement import Document

_MOST_NAMES = 10
_LEVELS = (
    ("leaf groups", "on_fewest_leaves", "on_known_leaves"),
    ("accelerator domains", "on_fewest_domains", "in_domains"),
)
TERMS = (
    "A leaf group is a leaf switch, or several that serve the same nodes. A job is packed if it "
    "ran on as few leaf groups and accelerator domains as its size allows, and spread if on more."
)
_NO_CAUSE = (
    "These figures show no cause. Runs of one name may differ in their input, and a wait cannot "
    "be traced to topology."
)


class Table(NamedTuple):
    """One section of the report. The first row is the header, and the first column names a row."""

    heading: str
    explanation: str
    rows: list[tuple[str, ...]]


def share(part: float, whole: float) -> str:
    """Return a percentage that is 100% only for all, and 0% only for none."""
    if not whole:
        return "-"
    percent = round(100 * part / whole)
    return "<1%" if part and not percent else f"{min(percent, 100 if part == whole else 99)}%"


def headline(report: Document) -> str:
    """Say how many jobs were judged and how many were not, before any share of them."""
    jobs = f"{_counted(report['jobs'], 'job')} of two or more nodes"
    if not report["jobs"]:
        return jobs
    unknown = f", of which {report['not_judged']:,} could not be checked" * bool(
        report["not_judged"]
    )
    shares = (
        f"{report[fewest]:,} of {report[known]:,} ({share(report[fewest], report[known])}) ran "
        f"on as few {level} as their size allows."
        for level, fewest, known in _LEVELS
        if report[known]
    )
    return " ".join([f"{jobs}{unknown}.", *shares])


def has_both_sides(report: Document) -> bool:
    """Return whether there are jobs to compare before and after the split."""
    return "split" in report and bool(report["before"]["jobs"] and report["after"]["jobs"])


def tables(report: Document) -> Iterator[Table]:
    """Yield the sections that have something to show."""
    if not report["jobs"]:
        return
    if has_both_sides(report):
        yield Table(
            f"Before and after {moment(report['split'])}",
            "A job counts in the period in which it started. Jobs and load may differ too.",
            _figures("period", [(side, report[side]) for side in ("before", "after")]),
        )
    sizes = [(band["size"], band) for band in report["by_size"]]
    yield Table(
        "By size",
        "Percentages are of the checked jobs. The wait is the time in the queue.",
        _figures("nodes", [*sizes, ("all", report)]),
    )
    partitions = [(row["partition"], row) for row in report["by_partition"]]
    if any(name for name, _ in partitions):
        yield Table("By partition", "", _figures("partition", partitions))
    if report["comparisons"]:
        yield _comparisons(report)


def _figures(first_column: str, groups: list[tuple[str, Document]]) -> list[tuple[str, ...]]:
    """Make a row for each group of jobs, with only the columns that have figures."""
    rows = [
        {
            first_column: name or "(none)",
            "jobs": f"{group['jobs']:,}",
            "checked": f"{group['judged']:,}",
            "on fewest leaf groups": share(group["on_fewest_leaves"], group["on_known_leaves"]),
            "on fewest domains": share(group["on_fewest_domains"], group["in_domains"]),
            "node-hours": hours(group["node_hours"]),
            "node-hours of spread jobs": hours(
                group["wide_node_hours"] if group["judged"] else None
            ),
            "GPU-hours": hours(group["gpu_hours"]),
            "GPU-hours of spread jobs": hours(group["wide_gpu_hours"] if group["judged"] else None),
            "median wait": _duration(group["median_wait"]),
            "median run": _duration(group["median_run"]),
        }
        for name, group in groups
    ]
    shown = [column for column in rows[0] if any(row[column] != "-" for row in rows)]
    return [tuple(shown), *(tuple(row[column] for column in shown) for row in rows)]


def _comparisons(report: Document) -> Table:
    header: tuple[str, ...] = ("job name", "partition", "nodes", "packed runs", "spread runs")
    header += ("run time packed", "run time spread", "wait packed", "wait spread")
    rows = [header]
    for series in report["comparisons"]:
        sides = series["packed"], series["spread"]
        times = (_duration(side[key]) for key in ("median_run", "median_wait") for side in sides)
        counts = (f"{number:,}" for number in (series["size"], *(side["runs"] for side in sides)))
        rows.append((series["name"], series["partition"] or "-", *counts, *times))
    explanation = "Medians of the completed runs with one name, size and partition."
    if report["comparable"] > len(rows) - 1:
        explanation += (
            f" Of {report['comparable']:,} such jobs, these have the most runs of both kinds."
        )
    return Table("The same job, packed and spread", f"{explanation} {_NO_CAUSE}", rows)


def how_spread(job: Document) -> str:
    """Say at which levels one of the worst jobs was wider than it had to be."""
    levels = (
        ("leaf groups", job["leaves"], job["fewest_leaves"]),
        ("accelerator domains", job["domains"], job["fewest_domains"]),
    )
    return ", and on ".join(
        f"{spanned:,} {level}, where {fewest:,} would do"
        for level, spanned, fewest in levels
        if spanned > fewest
    )


def notes(report: Document) -> Iterator[str]:
    """Yield what a reader must know to weigh the figures."""
    for key, words in (
        ("jobs_on_faulty_cables", "ran on faulty cables"),
        (
            "jobs_on_unknown_map",
            "could not be checked, because fabricmap does not know where some nodes were",
        ),
        ("jobs_with_waiting_pods", "could not be checked, because some pods still wait for a node"),
    ):
        if names := report[key]:
            listed = ", ".join(names[:_MOST_NAMES]) + (", ..." if names[_MOST_NAMES:] else "")
            yield f"{_counted(len(names), 'job')} {words}: {listed}"
    if cut := report["with_cut_node_list"]:
        yield (
            f"{_counted(cut, 'job')} could not be checked, because sacct cut the node list short. "
            "Spread jobs have the longest lists, so the shares are probably too high. "
            "Save the jobs again with `sacct -P`."
        )
    if earlier := report["before_first_map"]:
        yield (
            f"{_counted(earlier, 'job')} started before fabricmap's earliest stored scan. The "
            "report assumes that the cabling was the same then as in that scan."
        )
    if report["unknown_partitions"]:
        named = ", ".join(filter(None, report["unknown_partitions"])) or "these jobs"
        yield (
            f"The nodes that were open to {named} are not known, so fewest means among all nodes, "
            "and a job may count as spread that could not have been placed better. For saved "
            "jobs, give the output of `scontrol show partition` as --partitions FILE."
        )
    if 0 < report["with_known_gpus"] < report["jobs"]:
        counted = _counted(report["with_known_gpus"], "job")
        yield f"GPU-hours are those of the {counted} for which the scheduler recorded GPUs."
    if "split" in report and (
        undated := report["jobs"] - report["before"]["jobs"] - report["after"]["jobs"]
    ):
        yield f"Neither before nor after has the {_counted(undated, 'job')} with no start time."
    if "split" in report and report["jobs"] and not has_both_sides(report):
        side = "after" if report["before"]["jobs"] else "before"
        yield f"No job started {side} {moment(report['split'])}, so there is no before and after."
    yield from report["findings"]


def period(report: Document) -> str:
    if not report["first_start"]:
        return "period not known"
    return f"{moment(report['first_start'])} to {moment(report['last_end'])}"


def moment(timestamp: str) -> str:
    return f"{timestamp[:10]} {timestamp[11:16]} UTC"


def hours(value: float | None) -> str:
    return "-" if value is None else "<1" if 0 < value < 1 else f"{value:,.0f}"


def _duration(seconds: float | None) -> str:
    return "-" if seconds is None else format_duration(seconds)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
