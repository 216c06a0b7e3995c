"""Renders the report on past jobs as one page with no script, for a reader who has no manual."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from html import escape
from string import Template

from fabricmap.inputs.text import printable
from fabricmap.reports import placement_words as words
from fabricmap.reports.page import hash_for_policy, read_asset
from fabricmap.reports.placement import Document

_KINDS = {"packed": "packed", "spread": "spread", "unjudged": "could not be checked"}
_STEP_NAMES = {3600: "hour", 86400: "day", 7 * 86400: "week"}


def render_report(report: Document) -> str:
    style = read_asset("report.css")
    figures = (f"<li><b>{_text(value)}</b> {_text(what)}</li>" for value, what in _figures(report))
    return Template(read_asset("report.html")).substitute(
        policy=f"default-src 'none'; style-src {hash_for_policy(style)}",
        style=style,
        cluster=_text(report["cluster"]),
        period=_text(words.period(report)),
        headline=_text(words.headline(report)),
        figures="".join(figures),
        sections="\n".join(_sections(report)),
    )


def _figures(report: Document) -> Iterator[tuple[str, str]]:
    """Yield the few figures that stand at the top, each with what it counts."""
    groups = [(report, "")]
    if words.has_both_sides(report):
        groups = [(report[side], f" {side} {report['split'][:10]}") for side in ("before", "after")]
    for group, when in groups:
        if judged := group["judged"]:
            yield (
                words.share(group["packed"], judged),
                f"of {judged:,} checked jobs ran packed{when}",
            )
    unit, key = ("GPU-hours", "gpu_hours") if report["gpu_hours"] else ("node-hours", "node_hours")
    if report["judged"] and report[key]:
        total = words.hours(report[key])
        yield words.hours(report[f"wide_{key}"]), f"of {total} {unit} went to spread jobs"
    if report["not_judged"]:
        yield f"{report['not_judged']:,}", f"of {report['jobs']:,} jobs could not be checked"


def _sections(report: Document) -> Iterator[str]:
    if report["timeline"]:
        yield _chart(report["timeline"], report.get("split"))
    if notes := "".join(f"<li>{_text(note)}</li>" for note in words.notes(report)):
        yield _section("Keep in mind", "", f"<ul>{notes}</ul>")
    for table in words.tables(report):
        yield _section(table.heading, table.explanation, _table(table.rows))
    if report["worst"]:
        explanation = "Ranked by node-hours, times the leaf groups and domains they did not need."
        jobs = "".join(map(_worst_job, report["worst"]))
        yield _section("The worst-placed jobs", explanation, f"<ol>{jobs}</ol>")


def _section(heading: str, explanation: str, markup: str) -> str:
    said = f'<p class="faint">{_text(explanation)}</p>' if explanation else ""
    return f"<section><h2>{_text(heading)}</h2>{said}{markup}</section>"


def _table(rows: Sequence[Sequence[str]]) -> str:
    labels, body = list(map(_text, rows[0])), ""
    for name, *values in rows[1:]:
        body += f'<tr><th scope="row" data-label="{labels[0]}">{_text(name)}</th>'
        for label, value in zip(labels[1:], values, strict=True):
            body += f'<td data-label="{label}">{_text(value)}</td>'
        body += "</tr>"
    header = "".join(f'<th scope="col">{label}</th>' for label in labels)
    table = f"<table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"
    return f'<div class="table">{table}</div>'


def _worst_job(job: Document) -> str:
    details = (
        job["name"],
        job["partition"] and f"partition {job['partition']}",
        job["started"] and f"started {words.moment(job['started'])}",
        job["node_hours"] and f"{words.hours(job['node_hours'])} node-hours",
    )
    return (
        f"<li><b>Job {_text(job['job'])}</b>: {job['size']:,} nodes on {words.how_spread(job)}. "
        f'<span class="faint">{_text(" · ".join(filter(None, details)))}</span></li>'
    )


def _chart(steps: list[Document], split: str | None) -> str:
    """Draw a bar for each step of time. Positions are percentages, so the text keeps its size."""
    seconds, width = steps[0]["seconds"], 100 / len(steps)
    starts = [step["start"][:10] if seconds >= 86400 else _hour(step["start"]) for step in steps]
    marks = [
        f'<line x2="100%" y1="{y}%" y2="{y}%"/>'
        f'<text x="-6" y="{y}%" dy="4" text-anchor="end">{100 - y}%</text>'
        for y in (0, 50, 100)
    ]
    rows = [("started (UTC)", *_KINDS.values())]
    for index, step in enumerate(steps):
        counts = step["packed"], step["judged"] - step["packed"], step["jobs"] - step["judged"]
        rows.append((starts[index], *(f"{count:,}" for count in counts)))
        top = 100.0
        for (kind, meaning), count in zip(_KINDS.items(), counts, strict=True):
            if count:
                height = 100 * count / step["jobs"]
                top -= height
                marks.append(
                    f'<rect class="{kind}" x="{(index + 0.1) * width:.2f}%" y="{top:.2f}%" '
                    f'width="{0.8 * width:.2f}%" height="{height:.2f}%"><title>{starts[index]}: '
                    f"{count:,} of {step['jobs']:,} {meaning}</title></rect>"
                )
    marks.append(f'<text y="100%" dy="18">{starts[0]}</text>')
    if steps[1:]:
        marks.append(f'<text x="100%" y="100%" dy="18" text-anchor="end">{starts[-1]}</text>')
    if split:
        since = datetime.fromisoformat(split) - datetime.fromisoformat(steps[0]["start"])
        marks.append(_split_mark(width * since.total_seconds() / seconds))
    legend = "".join(
        f'<li><svg><rect class="{kind}" width="100%" height="100%"/></svg>{meaning}</li>'
        for kind, meaning in _KINDS.items()
    )
    step_name = _STEP_NAMES.get(seconds) or (
        f"{seconds // 3600} hours" if seconds < 86400 else f"{seconds // 86400} days"
    )
    return _section(
        "Over time",
        f"Each bar shows the jobs that started within {'one ' * step_name.isalpha()}{step_name}.",
        f'<ul class="legend">{legend}</ul><div class="plot"><svg role="img" aria-label="The share '
        f'of packed jobs over time. Its figures follow.">{"".join(marks)}</svg></div>'
        f"<details><summary>The chart's figures</summary>{_table(rows)}</details>",
    )


def _split_mark(percent: float) -> str:
    if not 0 <= percent <= 100:
        return ""
    at = f"{percent:.2f}%"
    return (
        f'<line class="split" x1="{at}" x2="{at}" y1="-20" y2="100%"/>'
        f'<text class="split" x="{at}" dx="-6" y="-8" text-anchor="end">before</text>'
        f'<text class="split" x="{at}" dx="6" y="-8">after</text>'
    )


def _hour(timestamp: str) -> str:
    return words.moment(timestamp).removesuffix(" UTC")


def _text(value: str) -> str:
    return escape(printable(value))
