"""Reads and writes records by name. A record that is corrupt or too new is never passed on."""

import gzip
import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeVar

from fabricmap.backends.store import Store
from fabricmap.errors import Permanent, Transient
from fabricmap.graph import Graph, codec
from fabricmap.pipeline.records import (
    FORMAT,
    Head,
    Order,
    Publication,
    Record,
    StoredGraph,
    TargetState,
    Version,
)

R = TypeVar("R", bound=Record)
_ATTEMPTS = 20


class Corrupt(Permanent):
    """A record cannot be read, or its graph is gone."""


class TooNew(Permanent):
    """A later release wrote a record; it is left untouched."""


class Published(NamedTuple):
    """What a publication's key tells, so that a listing is enough to find or prune one."""

    key: str
    number: int
    at: float
    source: str
    seq: int

    @property
    def target(self) -> str:
        return self.key.split("/")[2]

    @classmethod
    def parse(cls, key: str) -> "Published | None":
        match key.partition("/published/")[2].split("."):
            case [number, at, source, seq, "json", "gz"] if (number + at + seq).isdigit():
                return cls(key, int(number), int(at) / 1000, source, int(seq))
        return None


def head_key(source: str) -> str:
    return f"v1/sources/{source}/head.json"


def graph_key(source: str, version: Version) -> str:
    return f"v1/sources/{source}/graphs/{version.seq:010}-{version.digest}.json.gz"


def target_key(target: str, record: str) -> str:
    return f"v1/targets/{target}/{record}.json"


def request_key(key: str) -> str:
    return f"v1/requests/{key}/request.json"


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
    except (ValueError, LookupError, TypeError, OSError, EOFError, zlib.error, RecursionError):
        raise Corrupt(f"store record {key} is corrupt: restore or delete it") from None


class Ledger:
    def __init__(self, store: Store) -> None:
        self.store = store

    def read(self, key: str, model: type[R]) -> R | None:
        stored = self.store.get(key)
        return decode(key, stored.data, model) if stored else None

    def update(self, key: str, model: type[R], change: Callable[[R | None], R]) -> R:
        """Writes `change(current)` unless it is there. `change` may be called again."""
        for _ in range(_ATTEMPTS):
            stored = self.store.get(key)
            record = change(decode(key, stored.data, model) if stored else None)
            data = encode(key, record)
            if stored is None:
                if self.store.create(key, data):
                    return record
            elif stored.data == data or self.store.replace(key, data, stored.version):
                return record
        raise Transient(f"store record {key} keeps changing")

    def put(self, key: str, record: Record) -> None:
        """The last writer wins, except over a record that it cannot read."""
        self.update(key, type(record), lambda _: record)

    def names(self, folder: str) -> list[str]:
        """Of the sources or targets that the store knows."""
        return sorted({key.split("/")[2] for key in self.store.list(f"v1/{folder}/")})

    def head(self, source: str) -> Head:
        return self.read(head_key(source), Head) or Head()

    def state(self, target: str) -> TargetState:
        return self.read(target_key(target, "state"), TargetState) or TargetState()

    def order(self, target: str) -> Order:
        return self.read(target_key(target, "order"), Order) or Order()

    def graph(self, source: str, version: Version) -> Graph:
        key = graph_key(source, version)
        stored = self.read(key, StoredGraph)
        if stored is None:
            raise Corrupt(f"store record {key} is missing")
        return checked_graph(key, stored.graph, version)

    def graph_or_equal(self, source: str, version: Version) -> Graph:
        """Where its record is bad, an equal graph serves, such as the one that replaced it."""
        try:
            return self.graph(source, version)
        except Corrupt:
            for twin in reversed(self.head(source).history):
                if twin.digest == version.digest and twin.seq != version.seq:
                    with suppress(Corrupt):
                        return self.graph(source, twin)
            raise

    def current_graph(self, source: str, head: Head) -> Graph | None:
        """With what only the head knows: the latest findings, and who is missing."""
        if head.current is None:
            return None
        graph = self.graph(source, head.current)
        return replace(graph, findings=tuple(head.findings), missing=frozenset(head.missing_since))

    def add_graph(self, source: str, version: Version, graph: Graph) -> None:
        key = graph_key(source, version)
        self.store.create(key, encode(key, StoredGraph.model_construct(graph=codec.encode(graph))))

    def publications(self, target: str | None = None) -> list[Published]:
        """Oldest first; of every target by default."""
        keys = self.store.list(f"v1/targets/{target}/published/" if target else "v1/targets/")
        return list(filter(None, map(Published.parse, keys)))

    def add_publication(self, target: str, number: int, publication: Publication) -> None:
        seq = publication.version.seq if publication.version else 0
        name = f"{number:010}.{int(publication.at * 1000)}.{publication.source}.{seq}"
        key = f"v1/targets/{target}/published/{name}.json.gz"
        self.store.create(key, encode(key, publication))


def checked_graph(key: str, document: dict[str, object], version: Version) -> Graph:
    try:
        graph = codec.decode(document)
        if codec.digest(graph) == version.digest:
            return graph
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise Corrupt(f"store record {key} is corrupt: its graph does not match its digest")
