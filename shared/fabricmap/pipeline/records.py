"""What the store holds, and how it is read and written. docs/store.md describes format 1."""

import gzip
import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, NamedTuple, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from fabricmap.backends.store import Store
from fabricmap.errors import BadInput, FabricmapError, Permanent, Transient
from fabricmap.graph import Finding, Graph, codec
from fabricmap.graph.cable_memory import Earlier, Memory
from fabricmap.graph.cables import Cable, CableMap, Layer
from fabricmap.graph.model import CableFault

FORMAT = 1
FOR_EVER = 253_402_214_400  # the last day of 9999; JSON has no infinity


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True, frozen=True, hide_input_in_errors=True)


class Failure(Record):
    kind: Literal["input", "transient", "permanent"]
    message: str
    at: float
    repeated: bool = False  # transient, and the run before failed too

    @classmethod
    def of(cls, error: FabricmapError, at: float, before: "Failure | None") -> Self:
        if isinstance(error, BadInput):
            return cls(kind="input", message=str(error), at=at)
        if isinstance(error, Transient):
            return cls(kind="transient", message=str(error), at=at, repeated=before is not None)
        return cls(kind="permanent", message=str(error), at=at)

    @property
    def lasting(self) -> bool:
        return self.kind != "transient" or self.repeated


class Holder(Record):
    id: str  # new for each lease, so that equal content never hides a change
    until: float
    process: str = ""  # where the store can tell that a process has died


class Leased(Record):
    lease: Holder | None = None
    covered: float = 0  # all that was due by then has been handled
    failure: Failure | None = None


class Version(Record):
    seq: int
    digest: str
    at: float
    instances: int
    size: int = 0  # of its record in bytes, where that was noted


class Head(Leased):
    history: list[Version] = []  # the graphs that are kept, oldest first
    provider: str = ""
    identity: str = ""  # of the source's parameters
    observed_at: float = 0
    missing_since: dict[str, float] = {}  # instances that the source stopped listing
    blank_since: dict[str, float] = {}  # instances that it lists with less topology than before
    switches: list[list[str]] = []  # of a cabled fabric, by subnet
    switches_gone_since: dict[str, float] = {}  # those of them that the last scan lacked
    findings: list[Finding] = []
    legend: dict[str, Any] | None = None  # the latest, without `sources`, which is large
    inputs: dict[str, float] = {}  # of a merge: when each source was observed; 0 if never
    arrived: dict[str, float] = {}  # instances that were first listed in the last minutes
    cables: list[Version] = []  # the cable records that are kept; `instances` counts cables
    judged: str = ""  # digest of the cables and the graph that gave `faults`
    judge_again_at: float = 0  # when a cable that is gone will be forgotten
    faults: list[CableFault] = []
    # provenance.py tells by these whose a graph is.
    origin: str = ""  # of the last discovery
    origins: dict[int, str] = {}  # of each kept graph
    site: str = ""  # where the last discovery ran
    feeds: dict[str, str] = {}  # a target of another process -> the origin that last listed it
    aside: dict[str, "Head"] = {}  # by origin: as other configurations last left it

    @property
    def current(self) -> Version | None:
        return self.history[-1] if self.history else None


class Loss(NamedTuple):
    machine: str  # the scheduler's instance id for the node, if it has one
    at: float


class GuardMemory(Record):
    """What neither the scheduler nor the last publication can tell the guard."""

    target: str = ""  # identity of the parameters under which it was gathered
    lost: dict[str, dict[str, Loss]] = {}  # by topology and node, for a day
    kept: dict[str, str] = {}  # node -> machine: held or down, so in no publication
    joined_by_id: bool = False  # the graph and the scheduler use the same instance ids


class TargetState(Leased):
    source: str = ""
    engine: str = ""
    max_age: float | None = None
    seq: int = 0
    digest: str = ""
    observed_at: float | None = None
    published_at: float | None = None
    verified_at: float | None = None
    placed: int = 0
    unplaced: dict[str, str] = {}
    findings: list[Finding] = []
    hold: str = ""
    unused: str = ""
    unknown_since: dict[str, float] = {}  # running GPU nodes that the source should know
    verified_for: str = ""  # the target's `assignment` at `verified_at`
    drift: int = 0  # changes left unmade, by `observeOnly` or a hold
    owned: dict[str, Any] = {}
    guard: GuardMemory | None = None
    publication: int = 0
    published: str = ""  # fingerprint of that publication
    forced: float = 0  # the last `Override.force` that was used up
    withdrawn: float = 0  # the last `Override.suspended` that was carried out
    destination: str = ""  # with `origin`, whose state this is
    origin: str = ""
    aside: dict[str, "TargetState"] = {}  # by destination: of other targets of this name
    renamed: str = ""  # the target that went on from this state
    warnings: list[Finding] = []  # of what a rename left behind; shown for a day
    warned_at: float = 0
    looks: list[float] = []  # when those that are under way are due
    awaited_until: float = 0  # a look that is due later has nothing to do
    awaits_place: bool = False  # a look asks the source again first
    is_paused: bool = False  # the last step was
    obeyed: int = 0  # the last `Override.given` that a step has read


class Pin(Record):
    source: str
    version: Version
    graph: dict[str, Any]  # a copy, which pruning cannot take away


class Question(Record):
    """For a target's publisher, which alone can reach its scheduler."""

    kind: Literal["doctor", "fit", "outcome", "report", "workload"]
    subject: str = Field("", max_length=1000)  # a node, a job, pods, a partition or a selector
    number: float | None = Field(None, ge=0, le=FOR_EVER)  # a job's size, or since when
    at: float = 0


class Override(Record):
    """What an operator told a target's publisher."""

    force: float = 0
    awaits: float = 0  # the force lasts until a discovery that began after this is published
    suspended: float = 0
    pin: Pin | None = None
    destination: str = ""  # these three as in `TargetState`
    origin: str = ""
    aside: dict[str, "Override"] = {}
    paused_until: float = 0
    given: int = 0  # counts its changes
    questions: dict[str, Question] = {}  # by id; here, since a write to this wakes the publisher

    @property
    def standing(self) -> dict[str, Any]:
        """What lasts until it is released."""
        return {"pin": self.pin, "suspended": self.suspended, "paused_until": self.paused_until}

    @property
    def stands(self) -> bool:
        return any(self.standing.values())


class Publication(Record):
    at: float
    source: str
    version: Version | None  # None: the output was taken away
    observed_at: float | None
    pinned: bool = False
    destination: str = ""
    changes: int
    nodes: dict[str, str]  # node -> instance id


class StoredGraph(Record):
    graph: dict[str, Any]


class StoredCables(Record):
    cables: list[Cable] = []
    switches: dict[str, Layer] = {}
    heard_from: list[str] | None = None
    left_out: list[str] = []
    ids: dict[str, str] = {}
    gone: list[Earlier] = []
    faster: list[Earlier] = []
    faults: list[CableFault] = []

    @classmethod
    def of(cls, fabric: CableMap, memory: Memory, faults: list[CableFault]) -> "StoredCables":
        return cls.model_construct(
            cables=list(fabric.cables),
            switches=dict(fabric.switches),
            heard_from=None if fabric.heard_from is None else sorted(fabric.heard_from),
            left_out=sorted(fabric.left_out),
            ids=dict(fabric.ids),
            gone=list(memory.gone),
            faster=list(memory.faster),
            faults=faults,
        )

    @property
    def fabric(self) -> CableMap:
        heard = None if self.heard_from is None else set(self.heard_from)
        return CableMap(self.cables, self.switches, {}, heard, set(self.left_out), self.ids)


class StoredOutput(Record):
    """The output of a target that writes nowhere."""

    text: str


R = TypeVar("R", bound=Record)
_ATTEMPTS = 20
_DAMAGE = (ValueError, LookupError, TypeError, OSError, EOFError, zlib.error, RecursionError)
_GRAPH_START = b'{"format":%d,"graph":' % FORMAT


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


def cables_key(source: str, version: Version) -> str:
    return f"v1/sources/{source}/cables/{version.seq:010}-{version.digest}.json.gz"


def target_key(target: str, record: str) -> str:
    return f"v1/targets/{target}/{record}.json"


def override_key(target: str) -> str:
    return target_key(target, "order")  # its name in store format 1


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
        self.last_graph: tuple[str, Graph] | None = None  # by its key, if it is to be kept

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
        return list(self.store.folders(f"v1/{folder}/"))

    def head(self, source: str) -> Head:
        head = self.read(head_key(source), Head) or Head()
        self.largest = max(self.largest, head.current.instances if head.current else 0)
        return head

    def state(self, target: str) -> TargetState:
        return self.read(target_key(target, "state"), TargetState) or TargetState()

    def override(self, target: str) -> Override:
        return self.read(override_key(target), Override) or Override()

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

    def holds_graph(self, source: str, version: Version) -> bool:
        """Whether its record is whole, as far as that shows without decoding it."""
        stored = self.store.get(graph_key(source, version))
        return bool(stored and _graph_lines(stored.data, version))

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
        """With what only the head knows: the latest findings and legend, and who is missing."""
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
        """Returns the version with its size."""
        data = gzip.compress(b"\n".join([_GRAPH_START, *graph.lines, b"}"]), 3, mtime=0)
        self.store.create(graph_key(source, version), data)
        self.largest = max(self.largest, version.instances)
        return version.model_copy(update={"size": len(data)})

    def cables(self, source: str, version: Version) -> StoredCables:
        key = cables_key(source, version)
        if (stored := self.read(key, StoredCables)) is None:
            raise Corrupt(f"store record {key} is missing")
        return stored

    def add_cables(self, source: str, version: Version, cables: StoredCables) -> Version:
        """Returns the version with its size."""
        key = cables_key(source, version)
        self.store.create(key, data := encode(key, cables))
        return version.model_copy(update={"size": len(data)})

    def publications(self, target: str | None = None) -> list[Published]:
        """Oldest first; of every target by default."""
        keys = self.store.list(f"v1/targets/{target}/published/" if target else "v1/targets/")
        return list(filter(None, map(Published.parse, keys)))

    def add_publication(self, target: str, number: int, publication: Publication) -> int:
        """Returns its size."""
        seq = publication.version.seq if publication.version else 0
        name = f"{number:010}.{int(publication.at * 1000)}.{publication.source}.{seq}"
        key = f"v1/targets/{target}/published/{name}.json.gz"
        self.store.create(key, data := encode(key, publication))
        return len(data)


def _graph_lines(data: bytes, version: Version) -> list[bytes]:
    """Empty unless the record is laid out in lines, as `add_graph` does, and fits the digest."""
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
