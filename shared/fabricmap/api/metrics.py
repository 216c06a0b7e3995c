"""Prometheus metrics: Topograph's names, and ours for each target's state and faults."""

import logging
import threading
from collections import Counter as Tally
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import prometheus_client as prometheus
from flask import Response
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fabricmap import __version__
from fabricmap.api.node_metrics import NodeMetrics
from fabricmap.dispatch import Dispatcher
from fabricmap.errors import FabricmapError, Permanent
from fabricmap.graph.cable_faults import KINDS, PLAN_KINDS
from fabricmap.graph.model import CableFault
from fabricmap.publishing.status import ALARMING, Status

log = logging.getLogger(__name__)

_SHARED_SECONDS = 3
Reading = tuple[list[Status], dict[str, list[CableFault]]]  # with each source's open faults

_TARGET_GAUGES: dict[str, tuple[str, Callable[[Status], float | None]]] = {
    "age_seconds": (
        "Time since the source showed the graph that was last published or compared.",
        lambda s: s.age,
    ),
    "placed_nodes": ("Nodes that have a place.", lambda s: s.placed),
    "unplaced_nodes": ("Nodes that have no place.", lambda s: len(s.unplaced)),
    "tainted_nodes": ("Nodes that still have the startup taint.", lambda s: s.tainted),
    "taint_overdue_seconds": (
        "Time since a node that still has the startup taint should have been released.",
        lambda s: s.taint_overdue,
    ),
    "quarantined_nodes": ("Nodes that are in quarantine.", lambda s: len(s.quarantined)),
    "over_cap_nodes": (
        "Faulty nodes that stay in service, because the quarantine is full.",
        lambda s: s.over_cap,
    ),
    "awaiting_acceptance_nodes": (
        "Nodes that stay in quarantine until `fabricmap cables --accept`.",
        lambda s: s.awaiting_acceptance,
    ),
    "drift": ("Changes left unmade by observeOnly or a hold.", lambda s: s.drift),
    "pinned": ("1 while rolled back.", lambda s: s.pinned is not None),
    "suspended": ("1 while unpublished.", lambda s: s.suspended),
    "paused": ("1 while paused.", lambda s: bool(s.paused)),
    "findings": ("Findings of the source and the target.", lambda s: len(s.findings)),
}


class _Collected(NamedTuple):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def _exposition(collector: Collector) -> Response:
    text = prometheus.generate_latest(collector)
    return Response(text, content_type=prometheus.CONTENT_TYPE_PLAIN_0_0_4)


class Metrics:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._reading_lock, self._read_at = threading.Lock(), 0.0
        self._last: Reading | None = None
        self._nodes = NodeMetrics(dispatcher)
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
        """Answer `/metrics`, which is open to anybody and so names no node."""
        return _exposition(self._registry)

    def expose_with_nodes(self) -> Response:
        """Answer `/v1/metrics`, which has every series, so that one scrape is enough."""
        families = list(self._registry.collect())
        with suppress(FabricmapError):  # `collect` has logged that the store cannot be read
            families += list(self._nodes.families(*self._reading()))
        return _exposition(_Collected(families))

    def _reading(self) -> Reading:
        """Read the targets' statuses and the sources' faults from the store.

        Scrapes within a few seconds share one reading, because anybody may call `/metrics`.
        """
        dispatcher = self._dispatcher
        with self._reading_lock:
            if self._last is None or not 0 <= dispatcher.clock() - self._read_at < _SHARED_SECONDS:
                self._last, self._read_at = (
                    (dispatcher.statuses(), self._faults()),
                    dispatcher.clock(),
                )
            return self._last

    def _faults(self) -> dict[str, list[CableFault]]:
        faults = {}
        for name, source in self._dispatcher.config.sources.items():
            # the status of the source's targets reports the unreadable record
            with suppress(Permanent):
                if (
                    self._dispatcher.monitors(source)
                    and (head := self._dispatcher.records.head(name)).cables
                ):
                    faults[name] = head.faults
        return faults

    def collect(self) -> Iterator[Metric]:
        """Yield the targets' metrics. They come from the store, so that all replicas agree."""
        try:
            statuses, faults = self._reading()
        except FabricmapError as error:
            log.warning(
                "the targets' metrics are left out, since the store cannot be read: %s", error
            )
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
        for source, open_faults in faults.items():
            kinds = Tally(fault.kind for fault in open_faults)
            for kind in (kind for kind in KINDS if kind not in PLAN_KINDS):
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
