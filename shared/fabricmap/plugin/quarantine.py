"""What an engine offers so that fabricmap can keep new jobs off faulty nodes.

fabricmap decides which nodes are in quarantine. An engine only reads and writes the scheduler's
marks. docs/quarantine.md describes the rules.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Annotated, NamedTuple

from pydantic import Field, PlainValidator, field_validator

from fabricmap.errors import unknown
from fabricmap.graph.cable_faults import KINDS, PLAN_KINDS
from fabricmap.graph.join import Node
from fabricmap.graph.model import Finding
from fabricmap.inputs.params import Duration, Params

_DEFAULT_KINDS = ["slow-link", "missing-rail", "errors", "flapping", "left-domain"]
_SMALLEST_CAP = 2  # one bad cable can affect two nodes, even in a small cluster
_PERCENTAGE = re.compile(r"([0-9]{1,3}(?:\.[0-9]{1,3})?) ?%")


def _check_cap(value: object) -> int | str:
    if type(value) is int and value > 0:
        return value
    if isinstance(value, str) and (share := _PERCENTAGE.fullmatch(value)):  # noqa: SIM102
        if 0 < float(share[1]) <= 100:
            return f"{share[1]}%"
    raise ValueError("should be a number of nodes such as 8, or a share of them such as 5%")


class QuarantineParams(Params):
    """Which faults take a node out of service, how many nodes may be out, and for how long."""

    kinds: list[str] = Field(
        _DEFAULT_KINDS, description="The kinds of fault that put a node in quarantine."
    )
    at_most: Annotated[int | str, PlainValidator(_check_cap, json_schema_input_type=int | str)] = (
        Field(
            "5%",
            description="How many nodes may be in quarantine at once: a number, or a share of the "
            "nodes that the source knows. It is never below 2.",
        )
    )
    healthy_for: Duration = Field(
        1800, description="How long a node must be without a fault before it returns."
    )

    @field_validator("kinds")
    @classmethod
    def _are_known(cls, kinds: list[str]) -> list[str]:
        known = {*KINDS, *_DEFAULT_KINDS}.difference(PLAN_KINDS)
        for kind in kinds:
            if kind not in known:
                raise ValueError(unknown("kind of fault", kind, known))
        return kinds

    def cap(self, node_count: int) -> int:
        """Return how many of this many nodes may be in quarantine."""
        if isinstance(self.at_most, int):
            return max(_SMALLEST_CAP, self.at_most)
        return max(_SMALLEST_CAP, int(float(self.at_most[:-1]) * node_count / 100))


class Cause(NamedTuple):
    """The fault for which a node is in quarantine."""

    kind: str
    message: str


class Marks(NamedTuple):
    """What a scheduler shows of the quarantine.

    Attributes:
        nodes: The nodes that the target may take.
        taken: The nodes that have fabricmap's mark.
        foreign: The nodes on which somebody else has set the same mark. They are left alone.
        findings: What the operator should know about the marks.
    """

    nodes: tuple[Node, ...]
    taken: frozenset[str] = frozenset()
    foreign: frozenset[str] = frozenset()
    findings: tuple[Finding, ...] = ()


class Quarantine(ABC):
    """Reads and writes the marks that keep new jobs off nodes. A mark never ends a running job.

    A mark must show that it is fabricmap's, so that an administrator's is never removed. Marks
    must be removable after the target's `quarantine` parameter has been deleted.
    """

    @abstractmethod
    def read(self, recorded: Collection[str]) -> Marks:
        """Read the marks. Look for the `recorded` nodes even if the target no longer has them."""

    @abstractmethod
    def write(self, causes: Mapping[str, Cause]) -> None:
        """Leave fabricmap's mark on exactly these nodes, writing only what differs from `read`."""
