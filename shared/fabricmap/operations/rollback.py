"""Finds the graph that a rollback goes to, and never one that is another cluster's."""

from collections.abc import Collection, Iterator
from functools import cache

from fabricmap.publishing.status import target_names
from fabricmap.records.origins import is_own_graph
from fabricmap.records.ownership import is_same_destination
from fabricmap.records.schema import Head, Publication, Version
from fabricmap.records.store import Published
from fabricmap.reports.archive import Archive, NotFound


class RollbackChoice:
    def __init__(self, archive: Archive, target: str, destination: str) -> None:
        self.archive, self.target, self.destination = archive, target, destination
        self._placed = [entry for entry in archive.records.publications(target) if entry.seq]
        self._read = cache(archive.readable)

    def graph(self, reference: str | None) -> tuple[str, Version]:
        """Return the source and version that `reference` names, by default the previous graph."""
        archive = self.archive
        if reference is None:
            return self._one_before()
        source, head = archive.source(archive.source_of(self.target))
        version = archive.version(head, reference)
        if not self._is_own(source, head, version):
            raise NotFound(
                f"graph {version.seq} of source {source} was discovered with other settings, and "
                f"{self.destination or self.target} never had one like it, so it may be of "
                f"another cluster. Choose one that `fabricmap history` shows as published to "
                f"{self.target}"
            )
        return source, version

    def _one_before(self) -> tuple[str, Version]:
        last, present = next(self._had(self._placed), (None, None))
        if last and present and present.version:
            same = [e for e in self._placed if (e.source, e.seq) == (last.source, last.seq)]
            # Each further rollback goes further back. So search before the publication that last
            # had the present graph without a pin.
            followed = next((entry for entry, p in self._had(same) if not p.pinned), last)
            earlier = [
                entry
                for entry in self._placed[: self._placed.index(followed)]
                if entry.source != last.source or entry.seq < last.seq
            ]
            for each, publication in self._had(earlier):
                if publication.version and publication.version.digest != present.version.digest:
                    return each.source, publication.version
        target = self.archive.target(self.target)
        if target and (target.observe_only or not target.destination):  # these publish nothing
            source, seq = target.source, self.archive.records.state(self.target).seq
            head = self.archive.records.head(source)
            for version in reversed(head.history):
                if version.seq < seq and self._is_own(source, head, version):
                    return source, version
        raise NotFound(
            f"target {self.target} has no earlier graph to go back to (`fabricmap rollback GRAPH` "
            "can also take a graph of its source that the target never had)"
        )

    def _had(self, among: list[Published]) -> Iterator[tuple[Published, Publication]]:
        """Yield those publications that went to this destination, newest first."""
        for entry in reversed(among):
            publication = self._read(entry)
            if publication and is_same_destination(publication.destination, self.destination):
                yield entry, publication

    def _is_own(self, source: str, head: Head, version: Version) -> bool:
        """Return whether a graph is of this cluster, and not of another configuration's."""
        archive = self.archive

        def had_any(seqs: Collection[int]) -> bool:
            alike = [
                entry for entry in self._placed if entry.source == source and entry.seq in seqs
            ]
            return any(self._had(alike))

        if (is_own := is_own_graph(archive.config, source, head, version.seq, had_any)) is not None:
            return is_own
        # The graph's origin was not recorded, so judge by the targets that it was published to.
        had = {
            entry.target
            for entry in archive.all_published
            if (entry.source, entry.seq) == (source, version.seq)
        }
        return not had or not had.isdisjoint(target_names(archive.config, archive.records))
