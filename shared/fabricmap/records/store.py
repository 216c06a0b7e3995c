"""Reads and writes the store's records by their keys. docs/store.md lists the keys."""

import gzip
import json
import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple, TypeVar

from fabricmap.backends.store import Store
from fabricmap.errors import Permanent, Transient
from fabricmap.graph import Graph, codec
from fabricmap.records.schema import (
    FORMAT,
    Head,
    Override,
    Publication,
    Record,
    RequestedTarget,
    StoredCables,
    StoredGraph,
    TargetState,
    Version,
)

log = logging.getLogger(__name__)

R = TypeVar("R", bound=Record)
# Where a target's maps are kept. "observed" has those that `observeOnly` left unpublished.
MapFolder = Literal["published", "observed"]
_ATTEMPTS = 20
_DAMAGE = (ValueError, LookupError, TypeError, OSError, EOFError, zlib.error, RecursionError)
_GRAPH_START = b'{"format":%d,"graph":' % FORMAT


class Corrupt(Permanent):
    """A record cannot be read, or its graph is gone."""


class TooNew(Permanent):
    """A later release wrote a record; it is left untouched."""


class Published(NamedTuple):
    """The facts in a publication's key, with which a listing is enough to find or prune it."""

    key: str
    number: int
    at: float
    source: str
    seq: int

    @property
    def target(self) -> str:
        return self.key.split("/")[2]

    @classmethod
    def parse(cls, key: str, folder: MapFolder = "published") -> "Published | None":
        match key.rpartition(f"/{folder}/")[2].split("."):
            case [number, at, source, seq, "json", "gz"] if (number + at + seq).isdigit():
                return cls(key, int(number), int(at) / 1000, source, int(seq))
        return None


def head_key(source: str) -> str:
    return f"v1/sources/{source}/head.json"


def graph_key(source: str, version: Version) -> str:
    return f"v1/sources/{source}/graphs/{version.seq:010}-{version.digest}.json.gz"


def cables_key(source: str, version: Version) -> str:
    return f"v1/sources/{source}/cables/{version.seq:010}-{version.digest}.json.gz"


def target_key(target: str, record: str) -> str:
    return f"v1/targets/{target}/{record}.json"


def override_key(target: str) -> str:
    return target_key(target, "order")  # its name in store format 1


def override_changes_key(target: str) -> str:
    return f"v1/targets/{target}/obeyed.json.gz"


def encode(key: str, record: Record) -> bytes:
    fields = record.model_dump_json(exclude_defaults=True)[1:]
    data = f'{{"format":{FORMAT}{"" if fields == "}" else ","}{fields}'.encode()
    return gzip.compress(data, 3, mtime=0) if key.endswith(".gz") else data


def decode(key: str, data: bytes, model: type[R]) -> R:
    try:
        document = json.loads(gzip.decompress(data) if key.endswith(".gz") else data)
        if document["format"] > FORMAT:
            raise TooNew(
                f"store record {key} has format {document['format']}, and this release reads "
                f"format {FORMAT}: upgrade fabricmap"
            )
        return model.model_validate(document)
    except _DAMAGE:
        raise Corrupt(f"store record {key} is corrupt: restore or delete it") from None


class RecordStore:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.largest = 0  # the most instances in a graph that has been seen
        self.last_graph: tuple[str, Graph] | None = None  # a graph kept in memory, and its key

    def read(self, key: str, model: type[R]) -> R | None:
        stored = self.store.get(key)
        return decode(key, stored.data, model) if stored else None

    def update(self, key: str, model: type[R], change: Callable[[R | None], R]) -> R:
        """Store `change(current)` unless that is stored already. A lost race calls it again."""
        for _ in range(_ATTEMPTS):
            stored = self.store.get(key)
            record = change(decode(key, stored.data, model) if stored else None)
            data = encode(key, record)
            if stored is None:
                if self.store.create(key, data):
                    return record
            elif stored.data == data or self.store.replace(key, data, stored.version):
                return record
        raise Transient(f"store record {key} keeps changing, so it could not be updated; try again")

    def put(self, key: str, record: Record) -> None:
        """Store a record. The last writer wins, except over a record that it cannot read."""
        self.update(key, type(record), lambda _: record)

    def names(self, folder: str) -> list[str]:
        """List the names of the sources, targets or requests that the store knows."""
        return list(self.store.folders(f"v1/{folder}/"))

    def head(self, source: str) -> Head:
        head = self.read(head_key(source), Head) or Head()
        self.largest = max(self.largest, head.current.instances if head.current else 0)
        return head

    def state(self, target: str) -> TargetState:
        return self.read(target_key(target, "state"), TargetState) or TargetState()

    def override(self, target: str) -> Override:
        return self.read(override_key(target), Override) or Override()

    def requested_target(self, target: str) -> RequestedTarget | None:
        return self.read(target_key(target, "spec"), RequestedTarget)

    def graph(self, source: str, version: Version) -> Graph:
        key = graph_key(source, version)
        if self.last_graph and self.last_graph[0] == key:
            return self.last_graph[1]
        if (stored := self.store.get(key)) is None:
            raise Corrupt(f"store record {key} is missing")
        if lines := _graph_lines(stored.data, version):
            with suppress(*_DAMAGE):
                return codec.deserialize(lines)
        return checked_graph(key, decode(key, stored.data, StoredGraph).graph, version)

    def graph_if_intact(self, source: str, version: Version | None) -> Graph | None:
        """Read a graph for a discovery, which replaces one that is corrupt."""
        try:
            return self.graph(source, version) if version else None
        except Corrupt as error:
            log.warning("%s; a new graph takes its place", error)
            return None

    def holds_graph(self, source: str, version: Version) -> bool:
        """Return whether a graph's record is whole, without the cost of decoding it."""
        stored = self.store.get(graph_key(source, version))
        return bool(stored and _graph_lines(stored.data, version))

    def graph_or_equal(self, source: str, version: Version) -> Graph:
        """Read a graph.

        If its record is corrupt, read another version with the same digest, such as its
        replacement.
        """
        try:
            return self.graph(source, version)
        except Corrupt:
            for twin in reversed(self.head(source).history):
                if twin.digest == version.digest and twin.seq != version.seq:
                    with suppress(Corrupt):
                        return self.graph(source, twin)
            raise

    def current_graph(self, source: str, head: Head) -> Graph | None:
        """Read the latest graph, and add the head's findings, legend and missing instances."""
        if head.current is None:
            return None
        graph = self.graph(source, head.current)
        legend = graph.legend
        if head.legend is not None:
            legend = replace(codec.decode_legend(head.legend), sources=legend.sources)
        missing = frozenset(head.missing_since)
        findings, faults = tuple(head.findings), tuple(head.faults)
        return replace(graph, findings=findings, missing=missing, legend=legend, faults=faults)

    def add_graph(self, source: str, version: Version, graph: codec.Serialized) -> Version:
        """Store the record, and return its version with the size filled in."""
        data = gzip.compress(b"\n".join([_GRAPH_START, *graph.lines, b"}"]), 3, mtime=0)
        self.store.create(graph_key(source, version), data)
        self.largest = max(self.largest, version.instances)
        return version.model_copy(update={"size": len(data)})

    def cables(self, source: str, version: Version) -> StoredCables:
        key = cables_key(source, version)
        if (stored := self.read(key, StoredCables)) is None:
            raise Corrupt(f"store record {key} is missing")
        return stored

    def holds_cables(self, source: str, version: Version) -> bool:
        """Return whether a cables record has its size and checksum, without decoding it."""
        stored = self.store.get(cables_key(source, version))
        with suppress(*_DAMAGE):
            if stored and version.size in (0, len(stored.data)):
                return bool(gzip.decompress(stored.data))
        return False

    def add_cables(self, source: str, version: Version, cables: StoredCables) -> Version:
        """Store the record, and return its version with the size filled in."""
        key = cables_key(source, version)
        self.store.create(key, data := encode(key, cables))
        return version.model_copy(update={"size": len(data)})

    def publications(
        self, target: str | None = None, folder: MapFolder = "published"
    ) -> list[Published]:
        """List a target's publications, or every target's, oldest first."""
        keys = self.store.list(f"v1/targets/{target}/{folder}/" if target else "v1/targets/")
        return [found for key in keys if (found := Published.parse(key, folder))]

    def add_publication(
        self, target: str, number: int, publication: Publication, folder: MapFolder = "published"
    ) -> int:
        """Store a publication, and return the size of its record."""
        seq = publication.version.seq if publication.version else 0
        name = f"{number:010}.{int(publication.at * 1000)}.{publication.source}.{seq}"
        key = f"v1/targets/{target}/{folder}/{name}.json.gz"
        self.store.create(key, data := encode(key, publication))
        return len(data)


def _graph_lines(data: bytes, version: Version) -> list[bytes]:
    """Return the graph's lines if `add_graph` wrote the record and it fits the digest."""
    with suppress(*_DAMAGE):
        start, *lines, _ = gzip.decompress(data).split(b"\n")
        if start == _GRAPH_START and codec.has_digest(lines, version.digest):
            return lines
    return []


def checked_graph(key: str, document: dict[str, object], version: Version) -> Graph:
    try:
        graph = codec.decode(document)
        if codec.digest(graph) == version.digest:
            return graph
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise Corrupt(f"store record {key} is corrupt: its graph does not match its digest")
