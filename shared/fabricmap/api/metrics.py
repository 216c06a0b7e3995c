"""Prometheus metrics: Topograph's names, and ours for each target's freshness."""

import logging
import threading
from collections import Counter as Tally
from collections.abc import Callable, Iterator
from contextlib import suppress

import prometheus_client as prometheus
from flask import Response
from prometheus_client.core import GaugeMetricFamily, Metric

from fabricmap import __version__
from fabricmap.dispatch import Dispatcher
from fabricmap.errors import FabricmapError, Permanent
from fabricmap.graph.cable_faults import KINDS, PLAN_KINDS
from fabricmap.publishing.status import ALARMING, Status

log = logging.getLogger(__name__)

_SHARED_SECONDS = 3
Reading = tuple[list[Status], dict[str, Tally[str]]]  # with each source's faults by kind

_TARGET_GAUGES: dict[str, tuple[str, Callable[[Status], float | None]]] = {
    "age_seconds": ("Time since the source showed the published graph.", lambda s: s.age),
    "placed_nodes": ("Nodes that have a place.", lambda s: s.placed),
    "unplaced_nodes": ("Nodes that have none.", lambda s: len(s.unplaced)),
    "tainted_nodes": ("Nodes that still have the startup taint.", lambda s: s.tainted),
    "taint_overdue_seconds": (
        "Time since a node that still has the startup taint should have been released.",
        lambda s: s.taint_overdue,
    ),
    "drift": ("Changes left unmade by observeOnly or a hold.", lambda s: s.drift),
    "pinned": ("1 while rolled back.", lambda s: s.pinned is not None),
    "suspended": ("1 while unpublished.", lambda s: s.suspended),
    "paused": ("1 while paused.", lambda s: bool(s.paused)),
    "findings": ("Findings of the source and the target.", lambda s: len(s.findings)),
}


class Metrics:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._reading_lock, self._read_at = threading.Lock(), 0.0
        self._last: Reading | None = None
        self._registry = registry = prometheus.CollectorRegistry()
        version = prometheus.Gauge("topograph_version", "Release.", ["version"], registry=registry)
        version.labels(__version__).set(1)
        self._answers = prometheus.Histogram(
            "topograph_http_request_duration_seconds",
            "Time to answer an HTTP request.",
            ["method", "path", "status"],
            registry=registry,
        )
        self._steps = prometheus.Histogram(
            "topograph_request_duration_seconds",
            "Time that a discovery (provider) or a publication (engine) took.",
            ["provider", "engine", "status"],
            buckets=(0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 240),
            registry=registry,
        )
        self._refusals = prometheus.Counter(
            "topograph_validation_error", "Requests refused.", ["type"], registry=registry
        )
        self._refusals.labels("BadInput")
        registry.register(self)

    def answered(self, method: str, path: str, status: int, seconds: float) -> None:
        self._answers.labels(method, path, status).observe(seconds)

    def stepped(self, function: str, failed: bool, seconds: float) -> None:
        step, _, kind = function.partition("-")
        provider, engine = (kind, "") if step == "discover" else ("", kind)
        self._steps.labels(provider, engine, 500 if failed else 200).observe(seconds)

    def refused(self, cause: str) -> None:
        self._refusals.labels(cause).inc()

    def expose(self) -> Response:
        text = prometheus.generate_latest(self._registry)
        return Response(text, content_type=prometheus.CONTENT_TYPE_PLAIN_0_0_4)

    def _reading(self) -> Reading:
        """Scrapes within a few seconds share one: the route is open to anybody."""
        dispatcher = self._dispatcher
        with self._reading_lock:
            if self._last is None or not 0 <= dispatcher.clock() - self._read_at < _SHARED_SECONDS:
                self._last, self._read_at = (
                    (dispatcher.statuses(), self._faults()),
                    dispatcher.clock(),
                )
            return self._last

    def _faults(self) -> dict[str, Tally[str]]:
        faults = {}
        for name, source in self._dispatcher.config.sources.items():
            with suppress(Permanent):  # the targets' status tells it
                if (
                    self._dispatcher.monitors(source)
                    and (head := self._dispatcher.records.head(name)).cables
                ):
                    faults[name] = Tally(each.kind for each in head.faults)
        return faults

    def collect(self) -> Iterator[Metric]:
        """Read from the store so every replica tells the same."""
        try:
            statuses, faults = self._reading()
        except FabricmapError as error:
            log.warning("the metrics lack the targets: %s", error)
            return
        for name, (meaning, read) in _TARGET_GAUGES.items():
            gauge = GaugeMetricFamily(f"fabricmap_target_{name}", meaning, labels=["target"])
            for status in statuses:
                if (value := read(status)) is not None:
                    gauge.add_metric([status.target], float(value))
            yield gauge
        for state in ALARMING:
            meaning = f"1 while the target is {state}; `fabricmap status` gives the cause."
            gauge = GaugeMetricFamily(f"fabricmap_target_{state}", meaning, labels=["target"])
            for status in statuses:
                gauge.add_metric([status.target], status.alarms[state])
            yield gauge
        meaning = "Cable faults; `fabricmap cables` lists them."
        gauge = GaugeMetricFamily("fabricmap_cable_faults", meaning, labels=["source", "kind"])
        for source, kinds in faults.items():
            for kind in (each for each in KINDS if each not in PLAN_KINDS):
                gauge.add_metric([source, kind], kinds[kind])
        yield gauge
        unplaced: Tally[str] = Tally()
        for status in statuses:
            unplaced[status.provider] += len(status.unplaced)
        missing = GaugeMetricFamily(
            "topograph_missing_topology", "Nodes without a place.", labels=["provider"]
        )
        for provider, count in unplaced.items():
            missing.add_metric([provider], count)
        yield missing
