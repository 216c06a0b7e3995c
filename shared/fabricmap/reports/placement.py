"""Counts how past jobs were placed, each by the map of its day. It claims no cause."""

import heapq
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress
from operator import add, itemgetter
from typing import Any, NamedTuple

from fabricmap.backends.clock import timestamp
from fabricmap.graph.hostlist import abbreviate, natural_key
from fabricmap.plugin.engine import Workload
from fabricmap.reports.day_map import DayMap, Verdict

Document = dict[str, Any]

_MOST_WORST = 10
_MOST_COMPARISONS = 20
_MOST_STEPS = 36  # of the timeline
_HOUR, _DAY = 3600, 86400
_STEPS = (_HOUR, 6 * _HOUR, _DAY, 7 * _DAY, 30 * _DAY, 365 * _DAY, 300 * 365 * _DAY)


class _Kind(NamedTuple):
    """What the jobs of one batch have in common."""

    period: str  # "before" or "after" the split, or "" if the job has no time
    size: int  # 0 if sacct cut the node list short
    partition: str
    gpus: int | None
    outcome: str
    has_ended: bool
    is_on_faulty_cables: bool
    has_waiting_pods: bool
    verdict: Verdict


class _Batch:
    """Jobs of one kind, which are summed up together, since counting each by itself is slow."""

    def __init__(self) -> None:
        # For each job: its start or 0, and its run time and its wait, or -1 if they are not known.
        self.times: list[float] = []
        self.series: list[str] = []


class _Count:
    """All that a report keeps of its jobs."""

    def __init__(self) -> None:
        self.batches = defaultdict[tuple[Any, ...], _Batch](_Batch)  # by the fields of `_Kind`
        # The rest is by period. `worst` is a heap, whose first entry is the least bad.
        self.worst = defaultdict[str, list[tuple[float, int, int, Workload, Verdict, float]]](list)
        self.faulty = defaultdict[str, list[str]](list)
        self.unknown = defaultdict[str, list[str]](list)
        self.waiting = defaultdict[str, list[str]](list)

    def add_all(
        self, jobs: Iterable[Workload], map_at: Callable[[float], DayMap], now: float, split: float
    ) -> None:
        for order, job in enumerate(jobs):
            nodes, submitted, started, ended = job[:4]
            if (size := len(nodes)) == 1 and not job.waiting:
                continue
            seconds, start = job.run_time, started or submitted
            if seconds is None:
                seconds = (ended if ended and ended < now else now) - (started or now)
            if seconds < 0:
                seconds = 0
            period = "" if not start else "before" if start < split else "after"
            day = map_at(start := start or now)
            is_waiting = job.waiting > 0
            verdict = Verdict() if is_waiting else day.judge(nodes, job.eligible)
            is_faulty = bool(day.faulty) and day.had_a_fault(nodes, start, start + seconds)
            batch = self.batches[
                period,
                size,
                job.pool,
                job.gpus,
                job.outcome,
                bool(ended),
                is_faulty,
                is_waiting,
                verdict,
            ]
            wait = max(0, started - submitted) if started and submitted else -1
            batch.times += (started or 0, seconds if seconds or ended else -1, wait)
            batch.series.append(job.series)
            if is_faulty:
                self.faulty[period].append(job.name)
            if excess := verdict.excess:
                worst, rank = self.worst[period], (size * seconds * excess, excess, -order)
                if len(worst) < _MOST_WORST or rank > worst[0][:3]:
                    keep = heapq.heappush if len(worst) < _MOST_WORST else heapq.heappushpop
                    keep(worst, (*rank, job, verdict, seconds))
            elif is_waiting:
                self.waiting[period].append(job.name)
            elif size and not verdict.is_judged:
                self.unknown[period].append(job.name)


class _Summary:
    """One batch of jobs, with its times in separate lists and its share of the figures."""

    def __init__(self, kind: _Kind, batch: _Batch) -> None:
        self.kind, self.series, verdict = kind, batch.series, kind.verdict
        starts, self.seconds, self.waits = (batch.times[at::3] for at in range(3))
        batch.times.clear()
        self.starts = sorted(filter(None, starts))
        self.last_end = max(chain(starts, map(add, starts, self.seconds)))
        jobs = len(batch.series)
        hours = sum(seconds for seconds in self.seconds if seconds > 0) / _HOUR
        is_judged, is_spread = verdict.is_judged, verdict.excess > 0
        self.figures = _Figures(
            jobs=jobs,
            judged=jobs * is_judged,
            not_judged=jobs * (not is_judged),
            packed=jobs * (is_judged and not is_spread),
            on_fewest_leaves=jobs * (0 < verdict.leaves == verdict.fewest_leaves),
            on_known_leaves=jobs * (verdict.leaves > 0),
            on_fewest_domains=jobs * (0 < verdict.domains == verdict.fewest_domains),
            in_domains=jobs * (verdict.domains > 0),
            on_faulty_cables=jobs * kind.is_on_faulty_cables,
            on_unknown_map=jobs * (kind.size > 0 and not is_judged and not kind.has_waiting_pods),
            with_cut_node_list=jobs * (kind.size == 0),
            before_first_map=jobs * (is_judged and verdict.is_by_later_map),
            with_known_gpus=jobs * (kind.gpus is not None),
            node_hours=hours * kind.size,
            wide_node_hours=hours * kind.size * is_spread,
            gpu_hours=hours * (kind.gpus or 0),
            wide_gpu_hours=hours * (kind.gpus or 0) * is_spread,
        )


class _Figures(NamedTuple):
    """The JSON fields of the report that are sums."""

    jobs: int = 0
    judged: int = 0
    not_judged: int = 0
    packed: int = 0
    on_fewest_leaves: int = 0
    on_known_leaves: int = 0
    on_fewest_domains: int = 0
    in_domains: int = 0
    on_faulty_cables: int = 0
    on_unknown_map: int = 0
    with_cut_node_list: int = 0
    before_first_map: int = 0
    with_known_gpus: int = 0
    node_hours: float = 0
    wide_node_hours: float = 0
    gpu_hours: float = 0
    wide_gpu_hours: float = 0


def placement(
    jobs: Iterable[Workload],
    map_at: Callable[[float], DayMap],
    now: float,
    split: float | None = None,
) -> Document:
    """Return the report on the jobs of two or more nodes, with `before` and `after` a split."""
    count = _Count()
    count.add_all(jobs, map_at, now, split or 0)
    summaries = [_Summary(_Kind(*kind), batch) for kind, batch in count.batches.items()]
    report = _document(count, summaries, ("before", "after", ""))
    if split is not None:
        report["split"] = timestamp(split)
        report |= {side: _document(count, summaries, [side]) for side in ("before", "after")}
    return report


def _document(count: _Count, every: Sequence[_Summary], periods: Sequence[str]) -> Document:
    summaries = [summary for summary in every if summary.kind.period in periods]
    by_size, by_partition, unknown_partitions = defaultdict(list), defaultdict(list), set()
    for summary in summaries:
        kind = summary.kind
        has_size = kind.size and not kind.has_waiting_pods
        by_size[(kind.size - 1).bit_length() if has_size else 0].append(summary)
        by_partition[kind.partition].append(summary)
        if kind.verdict.is_judged and not kind.verdict.is_pool_known:
            unknown_partitions.add(kind.partition)
    worst = heapq.nlargest(_MOST_WORST, chain(*(count.worst[period] for period in periods)))
    dated = [summary for summary in summaries if summary.starts]
    return _total(summaries) | {
        "first_start": timestamp(min((summary.starts[0] for summary in dated), default=None)),
        "last_end": timestamp(max((summary.last_end for summary in dated), default=None)),
        "by_size": [{"size": _band(bits)} | _total(by_size[bits]) for bits in sorted(by_size)],
        "by_partition": [
            {"partition": partition} | _total(by_partition[partition])
            for partition in sorted(by_partition, key=natural_key)
        ],
        "timeline": _timeline(dated),
        **_comparisons(summaries),
        "worst": [_describe(*entry[3:]) for entry in worst],
        "jobs_on_faulty_cables": [job for period in periods for job in count.faulty[period]],
        "jobs_on_unknown_map": [job for period in periods for job in count.unknown[period]],
        "jobs_with_waiting_pods": [job for period in periods for job in count.waiting[period]],
        "unknown_partitions": sorted(unknown_partitions),
    }


def _total(summaries: Sequence[_Summary]) -> Document:
    columns = zip(_Figures(), *(summary.figures for summary in summaries), strict=True)
    total = dict(zip(_Figures._fields, (round(sum(column), 2) for column in columns), strict=True))
    if not total["with_known_gpus"]:
        total |= {"gpu_hours": None, "wide_gpu_hours": None}
    ended = (part.seconds for part in summaries if part.kind.has_ended or part.kind.outcome)
    return total | {
        "median_wait": _median(chain.from_iterable(summary.waits for summary in summaries)),
        "median_run": _median(chain.from_iterable(ended)),
    }


def _median(seconds: Iterable[float]) -> int | None:
    """Return the median of the times that are known, which are those that are not negative."""
    ordered = sorted(seconds)
    if not (known := len(ordered) - bisect_left(ordered, 0)):
        return None
    return round((ordered[-1 - known // 2] + ordered[-1 - (known - 1) // 2]) / 2)


def _band(bits: int) -> str:
    return "unknown" if not bits else "2" if bits == 1 else f"{2 ** (bits - 1) + 1}-{2**bits}"


def _timeline(summaries: Sequence[_Summary]) -> list[Document]:
    """Count the jobs by their start, in the shortest steps of which a chart can show all."""
    if not summaries:
        return []
    starts: dict[str, list[float]] = {"jobs": [], "judged": [], "packed": []}
    for summary in summaries:
        for field, field_starts in starts.items():
            if getattr(summary.figures, field):
                field_starts += summary.starts
    for field_starts in starts.values():
        field_starts.sort()
    first, last = int(starts["jobs"][0]), int(starts["jobs"][-1])
    step = next(step for step in _STEPS if last - first < step * (_MOST_STEPS - 1))
    return [
        {"start": timestamp(start), "seconds": step}
        | {
            field: bisect_left(times, start + step) - bisect_left(times, start)
            for field, times in starts.items()
        }
        for start in range(first - first % min(step, _DAY), last + 1, step)
    ]


def _comparisons(summaries: Sequence[_Summary]) -> Document:
    """Compare the packed and the spread runs of each job that has completed runs of both kinds.

    Those with the most runs of their rarer kind are listed, whatever the result. Runs in different
    partitions are not compared, since the hardware may differ.
    """
    alike = defaultdict[tuple[int, int | None, str], tuple[list[_Summary], list[_Summary]]](
        lambda: ([], [])
    )
    for summary in summaries:
        kind = summary.kind
        if kind.outcome == "completed" and kind.verdict.is_judged:
            alike[kind.size, kind.gpus, kind.partition][kind.verdict.excess > 0].append(summary)
    both = []
    for shape, sides in alike.items():
        packed, spread = (Counter(chain(*(summary.series for summary in side))) for side in sides)
        for name in sorted((packed.keys() & spread.keys()) - {""}):
            both.append((min(packed[name], spread[name]), name, shape))
    listed = heapq.nlargest(_MOST_COMPARISONS, both, key=itemgetter(0))
    return {
        "comparable": len(both),
        "comparisons": [
            dict(zip(("name", "size", "gpus", "partition"), (name, *shape), strict=True))
            | {"packed": _runs(alike[shape][0], name), "spread": _runs(alike[shape][1], name)}
            for _, name, shape in listed
        ],
    }


def _runs(summaries: Sequence[_Summary], name: str) -> Document:
    seconds: list[float] = []
    waits: list[float] = []
    for summary in summaries:
        is_named = list(map(name.__eq__, summary.series))
        seconds += compress(summary.seconds, is_named)
        waits += compress(summary.waits, is_named)
    return {"runs": len(seconds), "median_run": _median(seconds), "median_wait": _median(waits)}


def _describe(job: Workload, verdict: Verdict, seconds: float) -> Document:
    return {
        "job": job.name,
        "name": job.series,
        "partition": job.pool,
        "size": len(job.nodes),
        "hosts": abbreviate(job.nodes),
        "leaves": verdict.leaves,
        "fewest_leaves": verdict.fewest_leaves,
        "domains": verdict.domains,
        "fewest_domains": verdict.fewest_domains,
        "node_hours": round(len(job.nodes) * seconds / _HOUR, 2),
        "started": timestamp(job.started),
    }
