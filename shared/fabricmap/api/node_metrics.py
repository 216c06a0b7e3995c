"""The metrics that name nodes and faults, which only `/v1/metrics` shows."""

import logging
from collections.abc import Iterator, Mapping, Sequence

from prometheus_client.core import GaugeMetricFamily, Metric

from fabricmap.dispatch import Dispatcher
from fabricmap.errors import Permanent
from fabricmap.graph.model import CableFault
from fabricmap.publishing.status import Status
from fabricmap.records.origins import read_head
from fabricmap.reports.archive import Archive, KeptMap, Map, NotFound
from fabricmap.reports.faulty_nodes import node_names

log = logging.getLogger(__name__)


class NodeMetrics:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._maps: dict[str, tuple[KeptMap, Map]] = {}  # so that a scrape decodes no graph

    def families(
        self, statuses: Sequence[Status], faults: Mapping[str, Sequence[CableFault]]
    ) -> Iterator[Metric]:
        """Yield the series of these targets' nodes, and of the open faults of each source."""
        config, records = self._dispatcher.config, self._dispatcher.records
        archive = Archive(config, records, self._dispatcher.clock())
        places = GaugeMetricFamily(
            "fabricmap_node_info",
            "The node's place in the target's map. Always 1.",
            labels=["target", "node", "leaf", "spine", "domain"],
        )
        faulty = GaugeMetricFamily(
            "fabricmap_node_fault",
            "1 while a fault of this kind affects the node.",
            labels=["target", "node", "kind"],
        )
        quarantined = GaugeMetricFamily(
            "fabricmap_node_quarantined",
            "1 while the quarantine keeps new jobs off the node.",
            labels=["target", "node"],
        )
        for status in (status for status in statuses if status.configured):
            target = status.target
            for node in status.quarantined:
                quarantined.add_metric([target, node], 1)
            if (found := self._latest_map(archive, target)) is None:
                continue
            names = found.graph.readable
            for node, instance in found.places.items():
                leaf, spine, *_ = *instance.path, "", ""
                units = (names.get(id_, id_) for id_ in (leaf, spine, instance.domain))
                places.add_metric([target, node, *units], 1)
            head = read_head(config, records, status.source)
            for node, kind in _faulty_nodes(found, status, head.faults):
                faulty.add_metric([target, node, kind], 1)
        yield from (places, faulty, quarantined, _fault_ages(faults, archive.now))

    def _latest_map(self, archive: Archive, target: str) -> Map | None:
        """Return a target's latest map.

        Return None if it is unreadable, so that the other targets still get their series.
        """
        try:
            if not (kept := archive.kept_maps(target)):
                return None
            if target not in self._maps or self._maps[target][0] != kept[-1]:
                self._maps[target] = kept[-1], archive.open_map(target, kept[-1])
            return self._maps[target][1]
        except NotFound:  # it was unpublished
            return None
        except Permanent as error:
            log.warning("the metrics lack the nodes of target %s: %s", target, error)
            return None


def _faulty_nodes(
    found: Map, status: Status, faults: Sequence[CableFault]
) -> list[tuple[str, str]]:
    """Return each pair of a node and a kind of fault once, under the scheduler's name."""
    node_of = node_names(found, status.unplaced) if faults else {}
    return sorted(
        {(node_of[host], fault.kind) for fault in faults for host in fault.nodes if host in node_of}
    )


def _fault_ages(faults: Mapping[str, Sequence[CableFault]], now: float) -> Metric:
    ages = GaugeMetricFamily(
        "fabricmap_fault_age_seconds",
        "How long a fault has been open. Its subject is a cable, a host or a switch.",
        labels=["source", "kind", "subject"],
    )
    # Parallel cables without ports have the same subject, and a series must not be repeated.
    since = {
        (source, fault.kind, fault.subject): fault.since
        for source, open_faults in faults.items()
        for fault in open_faults
    }
    for labels, opened in since.items():
        ages.add_metric(labels, max(0, now - opened))
    return ages
