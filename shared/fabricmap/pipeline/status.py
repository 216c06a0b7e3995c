"""How fresh each target is. One shape for the command, the API, the metrics and the alarms."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

from fabricmap.config import Config
from fabricmap.config.request import TEXT_TARGET
from fabricmap.errors import Permanent
from fabricmap.graph.join import unplaced_findings
from fabricmap.pipeline.ledger import Ledger
from fabricmap.pipeline.records import Head, Order, TargetState

_BRIEF_LINES = 20


@dataclass(frozen=True)
class Status:
    target: str
    source: str = ""
    provider: str = ""
    engine: str = ""
    seq: int = 0
    digest: str = ""
    observed_at: str | None = None  # when the source last showed the graph that is published
    published_at: str | None = None
    verified_at: str | None = None
    age: float | None = None
    max_age: float | None = None
    stale: bool = True
    placed: int = 0
    unplaced: dict[str, str] = field(default_factory=dict)
    drift: int = 0
    hold: str = ""
    pinned: int | None = None
    suspended: bool = False
    findings: list[str] = field(default_factory=list)
    error: str = ""

    def brief(self) -> dict[str, Any]:
        """Small at any size of cluster, and true whenever it is read."""
        document = asdict(self)
        del document["age"], document["stale"]
        reasons = [finding.message for finding in unplaced_findings(self.unplaced)]
        return document | {
            "unplaced": len(self.unplaced),
            "findings": [line[:1000] for line in (reasons + self.findings)[:_BRIEF_LINES]],
        }


def timestamp(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def describe(name: str, state: TargetState, head: Head, order: Order, now: float) -> Status:
    age = None if state.observed_at is None else max(0, round(now - state.observed_at, 3))
    too_old = age is None or (state.max_age is not None and age > state.max_age)
    failure = state.failure or head.failure
    return Status(
        target=name,
        source=state.source,
        provider=head.provider,
        engine=state.engine,
        seq=state.seq,
        digest=state.digest,
        observed_at=timestamp(state.observed_at),
        published_at=timestamp(state.published_at),
        verified_at=timestamp(state.verified_at),
        age=age,
        max_age=state.max_age,
        stale=too_old and not order.suspended,
        placed=state.placed,
        unplaced=state.unplaced,
        drift=state.drift,
        hold=state.hold,
        pinned=order.pin.version.seq if order.pin else None,
        suspended=bool(order.suspended),
        findings=[finding.message for finding in (*head.findings, *state.findings)],
        error=failure.message if failure else "",
    )


def target_names(config: Config, ledger: Ledger) -> list[str]:
    """The configured targets, and those that requests wrote to.

    With no configured target, every one in the store. Otherwise one that has left the
    configuration is no longer anybody's.
    """
    keys = ledger.store.list("v1/targets/")
    names = {key.split("/")[2] for key in keys if key.endswith("/spec.json") or not config.targets}
    return sorted({*config.targets, *(name for name in names if not name.startswith(TEXT_TARGET))})


def status_of(config: Config, ledger: Ledger, name: str, now: float) -> Status:
    """A record that cannot be read is this target's error, and hides no other target."""
    try:
        state = ledger.state(name)
        if target := config.targets.get(name):
            standing = {"source": target.source, "engine": target.engine, "max_age": config.max_age}
            state = state.model_copy(update=standing)
        head = ledger.head(state.source) if state.source else Head()
        return describe(name, state, head, ledger.order(name), now)
    except Permanent as error:
        return Status(name, error=str(error))
