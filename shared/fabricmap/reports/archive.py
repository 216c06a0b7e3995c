"""Finds past graphs and publications by number, digest or time."""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from fabricmap.backends.clock import timestamp
from fabricmap.config import Config, Target
from fabricmap.errors import BadInput, unknown
from fabricmap.graph import Graph, Instance
from fabricmap.graph.join import Node, join
from fabricmap.graph.tiers import real_switches
from fabricmap.inputs.durations import parse_duration
from fabricmap.publishing.status import Status, status_of, target_names
from fabricmap.records.origins import read_head
from fabricmap.records.schema import Head, Publication, Version
from fabricmap.records.store import Corrupt, Published, RecordStore

log = logging.getLogger(__name__)
_ELSEWHERE = "If fabricmap runs elsewhere, give its address with --remote, or its file with -c"
_NOT_YET = (
    "nothing has been discovered yet. If fabricmap has just started, try again in a moment. "
    "If it does not run as a service, `fabricmap plan` shows what it finds and changes nothing, "
    "and `fabricmap apply` stores and publishes that"
)
_SHORTEST_DIGEST = 7


class NotFound(BadInput):
    """Something that was asked for does not exist. The message names what does."""


def parse_moment(text: str, now: float) -> float:
    """Parse a time: ISO 8601, local unless it has an offset, or a duration ago, such as `2h`."""
    words = text.strip().removesuffix("ago").strip()
    try:
        if re.match(r"[0-9]{4}-[0-9]{2}", words):
            moment = datetime.fromisoformat(words.upper())
            # Times are printed to the second. Take the end of that second, so that a time copied
            # from the output includes its event.
            return moment.timestamp() + (0 if moment.microsecond else 0.999999)
        return now if words == "now" else now - parse_duration(words)
    except (ValueError, OverflowError, OSError):
        example = "2026-03-01T14:30, or 2h for two hours ago"
        raise BadInput(f"{text[:60]!r} is not a time; give {example}") from None


@dataclass(frozen=True)
class Map:
    graph: Graph
    places: dict[str, Instance]  # by node name
    target: str = ""
    publication: Publication | None = None  # None: straight from a provider
    moment: float | None = None
    is_published: bool = True  # otherwise `publication` is only what the target would have had

    def __post_init__(self) -> None:
        """Leave the padding of `depth` out of the places, so that reports name real switches."""
        for node, instance in self.places.items():
            if (path := real_switches(instance.path)) is not instance.path:
                self.places[node] = instance._replace(path=path)

    @property
    def has_own_names(self) -> bool:
        """Return whether the places are the scheduler's own, under its own names."""
        return self.publication is not None and self.publication.places is not None

    @property
    def names(self) -> Mapping[str, str]:
        """Return what to call each switch in `places` that has a better name than its id."""
        return {} if self.has_own_names else self.graph.readable

    @property
    def holds_for_the_past(self) -> bool:
        """Return False for a cloud, where a node's name may have been another machine's."""
        return not self.graph.id_pattern


class KeptMap(NamedTuple):
    """One map in a target's history. Without a `record`, only the source's graph is kept."""

    at: float
    is_published: bool
    record: Published | None = None
    version: Version | None = None


class Archive:
    def __init__(self, config: Config, records: RecordStore, now: float) -> None:
        self.config, self.records, self.now = config, records, now

    def targets(self, wanted: Iterable[str]) -> list[str]:
        """Return the wanted targets, or all if none is named. Raise NotFound for an unknown one."""
        known = target_names(self.config, self.records)
        for name in wanted:
            if name not in known:
                raise NotFound(unknown("target", name, known))
        if not known:
            raise NotFound(
                f"store {self.config.store_url} knows no target. {_ELSEWHERE}. Otherwise run "
                "`fabricmap apply` first"
            )
        return list(dict.fromkeys(wanted)) or known

    def statuses(self, names: Iterable[str]) -> list[Status]:
        return [status_of(self.config, self.records, name, self.now) for name in names]

    def target(self, name: str) -> Target | None:
        """Return a target as it is configured, or as it was last requested."""
        if name in self.config.targets:
            return self.config.targets[name]
        spec = self.records.requested_target(name)
        return spec.target if spec else None

    def source_of(self, target: str) -> str:
        configured = self.config.targets.get(target)
        return configured.source if configured else self.records.state(target).source

    def source(self, wanted: str | None) -> tuple[str, Head]:
        """Return the name and head of the wanted source, or else of the only one in use."""
        known = list(self.config.sources)
        if not known and not wanted:
            fed = (self.source_of(target) for target in target_names(self.config, self.records))
            known = sorted(set(filter(None, fed)))
        if not known or (wanted and wanted not in known):
            known = sorted({*known, *self.records.names("sources")})
        if not known:
            raise NotFound(
                f"store {self.config.store_url} is empty. {_ELSEWHERE}. Otherwise {_NOT_YET}"
            )
        if not wanted and len(known) > 1:
            raise BadInput(f"name one of the sources: {', '.join(known[:30])}")
        name = wanted or known[0]
        if name not in known:
            raise NotFound(unknown("source", name, known))
        head = read_head(self.config, self.records, name)
        if head.current is None:
            why = f"its discovery failed: {head.failure.message}" if head.failure else _NOT_YET
            raise NotFound(f"source {name} has nothing to show, because {why}")
        return name, head

    def version(self, head: Head, reference: str | None) -> Version:
        """Find a graph by its number, the start of its digest, or a time. Default to the latest."""
        history, words = head.history, (reference or "").strip().removeprefix("#").lower()
        if reference is None:
            found = history
        elif re.fullmatch(f"[0-9a-f]{{{_SHORTEST_DIGEST},64}}", words):
            found = [version for version in history if version.digest.startswith(words)]
        elif re.fullmatch("[0-9]+", words):
            found = [version for version in history if str(version.seq) == words]
        else:
            moment = parse_moment(words, self.now)
            found = [version for version in history if version.at <= moment]
        if found:
            return found[-1]
        kept = (
            f"{history[0].seq} ({timestamp(history[0].at)}) to {history[-1].seq}" if history else ""
        )
        raise NotFound(f"no graph is kept for {str(reference)[:60]!r}. Kept: {kept or 'none'}")

    def readable_before(
        self, source: str, head: Head, version: Version
    ) -> tuple[Version, Graph] | None:
        """Return the nearest earlier graph that can be read, with its version."""
        for earlier in reversed([kept for kept in head.history if kept.seq < version.seq]):
            try:
                return earlier, self.records.graph_or_equal(source, earlier)
            except Corrupt as error:
                log.warning("graph %d is skipped: %s", earlier.seq, error)
        return None

    def publication(self, target: str, moment: float) -> Publication:
        """Return the publication that a target had in force at a time."""
        published = self.records.publications(target)
        earlier = [entry for entry in published if entry.at <= moment]
        if not published:
            raise NotFound(f"target {target} has published nothing yet")
        if not earlier:
            raise NotFound(
                f"target {target} had published nothing by {timestamp(max(moment, 0))}; "
                f"its record begins at {timestamp(published[0].at)}"
            )
        return self.read(earlier[-1])

    def map_of(self, target: str, publication: Publication, moment: float | None = None) -> Map:
        if publication.version is None:
            raise NotFound(f"target {target} was unpublished at {timestamp(publication.at)}")
        graph = self.records.graph_or_equal(publication.source, publication.version)
        known = graph.by_id
        places = {node: known[id_] for node, id_ in publication.nodes.items() if id_ in known}
        located = publication.places or ()
        if by_hand := [Node(node) for at in located for node in at.nodes if node not in places]:
            taken, matched = set(publication.nodes.values()), join(graph, by_hand).matched
            for name in (node.name for node in by_hand):
                is_listed = name in matched and matched[name].id not in taken
                places[name] = matched[name] if is_listed else Instance(name)
        for path, domain, nodes in located:
            for node in nodes:
                if (places[node].path, places[node].domain) != (path, domain):
                    places[node] = places[node]._replace(path=path, domain=domain)
        return Map(graph, places, target, publication, moment)

    def kept_maps(self, target: str) -> list[KeptMap]:
        """List the maps by which a target's jobs can be judged, oldest first.

        They are those that it published or observed and, before those, its source's stored graphs.
        """
        kept = [KeptMap(record.at, True, record) for record in self.records.publications(target)]
        observed = self.records.publications(target, "observed")
        kept += [KeptMap(record.at, False, record) for record in observed]
        kept.sort(key=attrgetter("at"))
        first, source = kept[0].record if kept else None, self.source_of(target)
        if not source or (first and first.source != source):
            return kept
        graphs = read_head(self.config, self.records, source).history
        earlier = [version for version in graphs if not first or version.at <= first.at]
        return [KeptMap(version.at, False, version=version) for version in earlier] + kept

    def open_map(self, target: str, kept: KeptMap, moment: float | None = None) -> Map:
        """Read one of `kept_maps`."""
        if kept.record:
            publication = self.read(kept.record)
        else:
            assert kept.version
            source = self.source_of(target)
            graph = self.records.graph_or_equal(source, kept.version)
            nodes = {node: instance.id for node, instance in join(graph, None).matched.items()}
            # Take the scheduler's name for each instance from the earliest record, which is closest
            # in time.
            first = next((later.record for later in self.kept_maps(target) if later.record), None)
            if named := self.readable(first) if first else None:
                taken = set(named.nodes.values())
                nodes = {node: id_ for node, id_ in nodes.items() if id_ not in taken} | named.nodes
            publication = Publication(
                at=kept.at,
                source=source,
                version=kept.version,
                observed_at=kept.at,
                changes=0,
                nodes=nodes,
                places=named.places if named and named.version == kept.version else None,
            )
        return replace(self.map_of(target, publication, moment), is_published=kept.is_published)

    def map_at(self, target: str, moment: float, *, or_first: bool = False) -> Map:
        """Return the map that a target had, or would have had, at a time.

        With `or_first`, the first map is also used for earlier times, except in a cloud.
        """
        if not (kept := self.kept_maps(target)):
            raise NotFound(f"target {target} has no map yet: run `fabricmap apply` first")
        if earlier := [candidate for candidate in kept if candidate.at <= moment]:
            return self.open_map(target, earlier[-1], moment)
        if or_first and (first := self.open_map(target, kept[0], moment)).holds_for_the_past:
            return first
        raise NotFound(
            f"target {target} had no map by {timestamp(max(moment, 0))}; "
            f"its record begins at {timestamp(kept[0].at)}"
        )

    def read(self, published: Published) -> Publication:
        publication = self.records.read(published.key, Publication)
        if publication is None:
            raise Corrupt(f"store record {published.key} is missing")
        return publication

    def readable(self, published: Published) -> Publication | None:
        try:
            return self.read(published)
        except Corrupt as error:
            log.warning("publication %d is skipped: %s", published.number, error)
            return None

    @cached_property
    def all_published(self) -> list[Published]:
        """List every target's publications. It is cached, since an Archive serves one command."""
        return self.records.publications()

    def node_names(self, source: str, *versions: Version) -> dict[str, str]:
        """Map instance ids to the scheduler's node names, as of these graphs' publications."""
        latest = {e.seq: e for e in self.all_published if e.source == source}
        names: dict[str, str] = {}
        for version in dict.fromkeys(versions):
            if version.seq in latest and (publication := self.readable(latest[version.seq])):
                names |= {id_: node for node, id_ in publication.nodes.items()}
        return names

    def before_the_last(self, source: str, head: Head) -> tuple[str, Version]:
        """Return the source and version of the graph before a source's latest.

        Another input file or list of nodes makes another source. So a source's first graph is
        compared with the last one that its targets had from another source. If there is no earlier
        graph, the latest itself is returned.
        """
        if len(head.history) == 1:
            everyone = self.all_published
            fed = {entry.target for entry in everyone if entry.source == source}
            others = [e for e in everyone if e.target in fed and e.source != source and e.seq]
            last = self.readable(max(others, key=lambda entry: entry.at)) if others else None
            if last and last.version:
                return last.source, last.version
        earlier = self.readable_before(source, head, head.history[-1])
        return source, earlier[0] if earlier else head.history[-1]
