"""The records of store format 1, which docs/store.md describes.

A field with an alias is stored under that alias, since a stored name never changes.
"""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

from fabricmap.config import Target
from fabricmap.errors import BadInput, FabricmapError, Transient
from fabricmap.graph import Finding
from fabricmap.graph.cable_memory import Earlier
from fabricmap.graph.cables import Cable, CableMap, Layer
from fabricmap.graph.model import CableFault
from fabricmap.plugin.engine import Change
from fabricmap.records.quarantine import QuarantineEvent, Stay, Suspicion

if TYPE_CHECKING:
    from fabricmap.graph.cable_life import Ledger

FORMAT = 1
FOR_EVER = 253_402_214_400  # the last day of 9999, because JSON has no infinity


class Record(BaseModel):
    model_config = ConfigDict(
        defer_build=True,
        frozen=True,
        hide_input_in_errors=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )


class Failure(Record):
    kind: Literal["input", "transient", "permanent"]
    message: str
    at: float
    repeated: bool = False  # it is transient, and the run before it failed too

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
    """The worker that holds a lease."""

    id: str  # new for each lease, so that equal content never hides a change
    until: float
    process: str = ""  # set where the store can tell that a process has died


class Leased(Record):
    """A record that one worker at a time may change."""

    lease: Holder | None = None
    # Every event and request that was due by this time has been handled.
    handled_until: float = Field(0, alias="covered")
    failure: Failure | None = None


class Version(Record):
    """One stored graph, or one stored set of cables."""

    seq: int
    digest: str
    at: float
    instances: int
    size: int = 0  # of its record in bytes, where that was noted
    # When the source was last asked before the discovery that first found this graph.
    previous_attempt_at: float = 0


class Event(NamedTuple):
    """An entry of `history` that cannot be worked out from any other record."""

    at: float
    kind: str
    message: str


class SavedScan(NamedTuple):
    """A file with a tool's saved output."""

    path: str
    written_at: float


class Head(Leased):
    """What is known of a source: its graphs, and what the last discovery saw."""

    history: list[Version] = []  # the graphs that are kept, oldest first
    provider: str = ""
    identity: str = ""  # the fingerprint of the source's parameters
    observed_at: float = 0
    saved_scan: SavedScan | None = None  # the oldest one that the last discovery read
    missing_since: dict[str, float] = {}  # instances that the source stopped listing
    blank_since: dict[str, float] = {}  # instances that it lists with less topology than before
    switches: list[list[str]] = []  # of a cabled fabric, by subnet
    switches_gone_since: dict[str, float] = {}  # those switches that the last scan lacked
    findings: list[Finding] = []
    legend: dict[str, Any] | None = None  # the latest legend, without its large `sources`
    inputs: dict[str, float] = {}  # for a merge, when each source was observed; 0 if never
    arrived: dict[str, float] = {}  # instances that were first listed in the last minutes
    cables: list[Version] = []  # the cable records that are kept; `instances` counts cables
    judged: str = ""  # the digest of everything that gave `faults`
    # Stored as `open_faults`, since earlier releases cannot read these. Their own, shorter `faults`
    # are read into this field too.
    faults: list[CableFault] = Field([], alias="open_faults")
    outcomes: dict[str, str] = {}  # why each of the latest faults was closed, by its key
    absent_hosts: list[str] = []  # hosts that the source has lost, but whose cables are remembered
    adapters_digest: str = ""  # of the adapters' names that were last stored
    events: list[Event] = []

    # The fields below record which configuration discovered each graph. Only origins.py uses them.
    origin: str = ""  # of the last discovery
    origins: dict[int, str] = {}  # of each kept graph
    site: str = ""  # where the last discovery ran
    # For each target that another process publishes, the origin of the last configuration that
    # listed it.
    feeds: dict[str, str] = {}
    # The heads as other configurations last left them, by origin.
    others: dict[str, "Head"] = Field({}, alias="aside")

    @property
    def current(self) -> Version | None:
        return self.history[-1] if self.history else None

    @property
    def seen_at(self) -> float:
        """Return when the fabric itself was last seen, which for a saved scan may be long ago."""
        return (
            min(self.observed_at, self.saved_scan.written_at)
            if self.saved_scan
            else self.observed_at
        )


class Loss(NamedTuple):
    """A node lost its place in one topology."""

    machine: str  # the scheduler's instance id for the node, if it has one
    at: float


class GuardMemory(Record):
    """What the guard must remember, since neither the scheduler nor the last publication has it."""

    target: str = ""  # the identity of the parameters under which this was gathered
    lost: dict[str, dict[str, Loss]] = {}  # by topology and node, for a day
    # The machine of each held or down node, since no publication lists those nodes.
    kept: dict[str, str] = {}
    joined_by_id: bool = False  # the graph and the scheduler use the same instance ids


class QuarantineRecord(Record):
    """Which nodes a target keeps out of service, and what it has taken and returned before."""

    stays: dict[str, Stay] = {}  # by node
    suspicions: dict[str, Suspicion] = {}  # by the fault's kind and subject
    taken_at: dict[str, list[float]] = {}  # when each node was taken within the last week
    findings: list[Finding] = []
    events: list[QuarantineEvent] = []  # the latest ones, oldest first
    is_unconfirmed: bool = False  # a write has begun, and was not seen to finish

    @property
    def has_marks(self) -> bool:
        """Return whether the scheduler may have one of the quarantine's marks."""
        return bool(self.stays) or self.is_unconfirmed


class Comparison(Record):
    """The last time that a target with `observeOnly` was compared with its source's graph."""

    at: float
    observed_at: float  # when the source last showed that graph
    assignment: str  # the target's, at that time
    placed: int


class TargetState(Leased):
    """What a target's publisher last did and saw."""

    source: str = ""
    engine: str = ""
    max_age: float | None = None
    seq: int = 0
    digest: str = ""
    observed_at: float | None = None
    published_at: float | None = None
    verified_at: float | None = None
    verified_for: str = ""  # the target's `assignment` at `verified_at`
    placed: int = 0
    unplaced: dict[str, str] = {}
    findings: list[Finding] = []
    hold: str = ""
    unused: str = ""
    unknown_since: dict[str, float] = {}  # running GPU nodes that the source should know
    drift: int = 0  # changes that `observeOnly` or a hold left unmade
    drifting: list[str] = []  # the nodes that those changes are about
    comparison: Comparison | None = None  # None unless the last plan was made under `observeOnly`
    owned: dict[str, Any] = {}  # the engine's own record of what it wrote
    guard: GuardMemory | None = None
    quarantine: QuarantineRecord | None = None  # None until the target first has one
    publication: int = 0  # the number of the last publication
    published: str = ""  # the fingerprint of that publication

    forced: float = 0  # the last `Override.force` that was used up
    withdrawn: float = 0  # the last `Override.suspended` that was carried out
    is_paused: bool = False  # the last step found the target paused
    override_seen: int = Field(0, alias="obeyed")  # the last `Override.revision` that a step read

    rechecks: list[float] = Field([], alias="looks")  # when the queued re-checks are due
    # A re-check that is due after this time has nothing to do.
    recheck_until: float = Field(0, alias="awaited_until")
    # A re-check must ask the source again, since a node still lacks its topology.
    recheck_source: bool = Field(False, alias="awaits_place")

    tainted: int = 0  # nodes that still had the startup taint after the last publication
    tainted_until: float = 0  # when the first of those nodes is due to be released
    # Until this time, an overdue node keeps its taint while one more discovery is tried.
    discovery_awaited_until: float = 0

    # The source's `absent_hosts` that the scheduler does not list. None if there is no scheduler.
    departed: list[str] | None = None
    in_maintenance: list[str] = []  # the instances in a maintenance reservation of the site's
    events: list[Event] = []

    # The fields below record which configuration this state belongs to. Only ownership.py uses
    # them.
    destination: str = ""
    origin: str = ""
    # The states of other configurations' targets of this name, by destination.
    others: dict[str, "TargetState"] = Field({}, alias="aside")
    renamed: str = ""  # the new name of this target, once that has taken over this state
    warnings: list[Finding] = []  # about what a rename left behind; shown for a day
    warned_at: float = 0


class Pin(Record):
    """The graph that a rollback went back to."""

    source: str
    version: Version
    graph: dict[str, Any]  # a copy, which pruning cannot take away
    during_pause: bool = False  # the rollback came after the current pause, so it is carried out


class Question(Record):
    """A question for a target's publisher, which alone can reach its scheduler."""

    kind: Literal["doctor", "fit", "outcome", "report", "workload"]
    subject: str = Field("", max_length=1000)  # a node, a job, pods, a partition or a selector
    number: float | None = Field(None, ge=0, le=FOR_EVER)  # a job's size, or since when
    split: float | None = Field(None, ge=0, le=FOR_EVER)  # between a report's before and after
    at: float = 0


class Override(Record):
    """What an operator told a target's publisher."""

    pin: Pin | None = None
    suspended: float = 0  # when `unpublish` was given
    paused_until: float = 0
    force: float = 0  # when `--force` was given
    force_digest: str = ""  # the graph that the force is for, if it was known then
    # Otherwise the force is for the graph that the first discovery after this time finds.
    force_awaits: float = Field(0, alias="awaits")
    revision: int = Field(0, alias="given")  # counts the changes to the fields above
    # By id. They are stored here because a write to this record wakes the publisher.
    questions: dict[str, Question] = {}

    # These record which configuration this override belongs to, as in `TargetState`.
    destination: str = ""
    origin: str = ""
    others: dict[str, "Override"] = Field({}, alias="aside")

    @property
    def standing(self) -> dict[str, Any]:
        """Return the fields that last until the operator releases them."""
        return {"pin": self.pin, "suspended": self.suspended, "paused_until": self.paused_until}

    @property
    def stands(self) -> bool:
        return any(self.standing.values())


class OverrideChanges(Record):
    """What the last override changed, for a `--remote` caller whose question comes later."""

    revision: int = Field(0, alias="given")
    changes: tuple[Change, ...] = ()


class RequestedTarget(Record):
    """The last request for a target that is not configured."""

    asked: float
    target: Target
    folder: str = ""  # where `apply` ran, if it was the command that asked
    origin: str = ""  # of its source, if that is a configured one
    # The requests of the preceding slots. One of them is published while this request still waits
    # for its discovery.
    earlier: list["RequestedTarget"] = Field(default_factory=list)


class NodesAt(NamedTuple):
    """The nodes that share one place in a scheduler, under the scheduler's names."""

    path: tuple[str, ...]
    domain: str
    nodes: list[str]


class Publication(Record):
    at: float
    source: str
    version: Version | None  # None: the output was taken away
    observed_at: float | None
    pinned: bool = False
    destination: str = ""
    changes: int
    nodes: dict[str, str]  # node -> instance id
    places: list[NodesAt] | None = None  # None: the graph's own places and names apply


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
    faults: list[CableFault] = Field([], alias="open_faults")  # as in `Head`
    accepted: list[CableFault] = []

    @classmethod
    def of(cls, fabric: CableMap, ledger: "Ledger") -> "StoredCables":
        return cls.model_construct(
            cables=list(fabric.cables),
            switches=dict(fabric.switches),
            heard_from=None if fabric.heard_from is None else sorted(fabric.heard_from),
            left_out=sorted(fabric.left_out),
            ids=dict(fabric.ids),
            gone=list(ledger.memory.gone),
            faster=list(ledger.memory.faster),
            faults=list(ledger.faults),
            accepted=list(ledger.accepted),
        )

    @property
    def fabric(self) -> CableMap:
        heard = None if self.heard_from is None else set(self.heard_from)
        return CableMap(self.cables, self.switches, {}, heard, set(self.left_out), self.ids)


class StoredOutput(Record):
    """The output of a target that writes nowhere."""

    text: str
