"""What the store holds, in format 1. docs/store.md describes it; times are Unix seconds."""

from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict

from fabricmap.config import Source, Target
from fabricmap.errors import BadInput, FabricmapError, Transient
from fabricmap.graph import Finding

FORMAT = 1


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
    forced: float = 0  # the last `Order.force` that was used up
    withdrawn: float = 0  # the last `Order.suspended` that was carried out
    destination: str = ""  # with `origin`, whose state this is
    origin: str = ""
    aside: dict[str, "TargetState"] = {}  # by destination: of other targets of this name
    renamed: str = ""  # the target that went on from this state
    warnings: list[Finding] = []  # of what a rename left behind; shown for a day
    warned_at: float = 0


class Pin(Record):
    source: str
    version: Version
    graph: dict[str, Any]  # a copy, which pruning cannot take away


class Order(Record):
    """What an operator told a target's publisher."""

    force: float = 0
    awaits: float = 0  # the force lasts until a discovery that began after this is published
    suspended: float = 0
    pin: Pin | None = None
    destination: str = ""  # these three as in `TargetState`
    origin: str = ""
    aside: dict[str, "Order"] = {}


class Spec(Record):
    """The last request for a target that is not configured."""

    asked: float
    target: Target
    folder: str = ""  # where `apply` ran, if it was the command that asked
    origin: str = ""  # of its source, if that is a configured one
    earlier: list["Spec"] = []  # of the slots just before, to publish while this one is discovered


class Publication(Record):
    at: float
    source: str
    version: Version | None  # None: the output was taken away
    observed_at: float | None
    pinned: bool = False
    destination: str = ""
    changes: int
    nodes: dict[str, str]  # node -> instance id


class Asked(Record):
    """A request, without its credentials."""

    due: float
    sources: dict[str, Source]  # those that are not configured
    providers: dict[str, str]  # of every source
    targets: dict[str, tuple[str, str]]  # name -> (source, engine)
    forced: float = 0  # the `due` at which it was last sent with force


class StoredGraph(Record):
    graph: dict[str, Any]


class Returned(Record):
    """The output of a target that writes nowhere."""

    text: str
