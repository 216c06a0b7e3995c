"""Gathers the events of a source, of those that it merges, and of the targets that it feeds."""

import logging
from collections.abc import Iterator

from fabricmap.errors import Permanent
from fabricmap.graph.hostlist import abbreviate
from fabricmap.publishing.status import target_names
from fabricmap.records.origins import read_head
from fabricmap.records.schema import Event
from fabricmap.reports.archive import Archive

log = logging.getLogger(__name__)


def events_of(archive: Archive, source: str) -> list[Event]:
    """Return every kept event that is not a new graph, oldest first."""
    config, events = archive.config, list[Event]()
    for name in config.with_inputs([source]):
        prefix = "" if name == source else f"source {name}: "
        head = read_head(config, archive.records, name)
        events += (event._replace(message=prefix + event.message) for event in head.events)
    for target in target_names(config, archive.records):
        try:
            if source in config.with_inputs([archive.source_of(target)]):
                events += _of_target(archive, target)
        except Permanent as error:  # its state is corrupt, or another site's
            log.warning("the events of target %s are left out: %s", target, error)
    return sorted(events, key=lambda event: event.at)


def _of_target(archive: Archive, target: str) -> Iterator[Event]:
    state = archive.records.state(target)
    for at, action, nodes, reason in state.quarantine.events if state.quarantine else ():
        kind = "quarantined" if action == "taken" else "returned"
        yield Event(at, kind, f"target {target}, {abbreviate(nodes)}: {reason}")
    yield from state.events
