"""What the three engines take and pass on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from pydantic import Field, field_validator

from fabricmap.backends.cluster.api import Object, Resource
from fabricmap.backends.cluster.nodes import HOSTNAME_LABEL
from fabricmap.backends.cluster.selectors import LabelKey, ObjectName
from fabricmap.engines.base import Output
from fabricmap.engines.labels.keys import LabelParams
from fabricmap.engines.labels.nodes import NodeState
from fabricmap.inputs.params import Needs


class Referrer(NamedTuple):
    """A kind of object that uses a topology, by naming it in `field` anywhere in its spec."""

    resource: Resource
    field: str


class LevelsParams(LabelParams):
    """The label keys must be those of the `k8s` target that labels the nodes."""

    resource: ClassVar[Resource]
    referrers: ClassVar[Sequence[Referrer]]

    name: ObjectName = Field("fabricmap", description="Name of the topology object.")
    omit_levels: list[LabelKey] = Field(
        default_factory=list, description="Labels to leave out, though they could be levels."
    )
    adopt: bool = Field(False, description="Take over an object of this name that is not ours.")

    @field_validator("omit_levels")
    @classmethod
    def _host_stays(cls, keys: list[str]) -> list[str]:
        if HOSTNAME_LABEL in keys:
            raise ValueError(f"{HOSTNAME_LABEL} is always the last level")
        return keys

    def destination(self) -> str:
        return f"{self.resource.full_name} {self.name} of cluster {self.cluster.identity}"

    def needs(self) -> Needs:
        yield from super().needs()
        yield from self.resource.needs("create", "patch", "delete")
        yield from self.reading_needs()

    def reading_needs(self) -> Needs:
        """To see the object and its users, as `k8s` does before it takes its labels away."""
        yield from self.resource.needs("get")
        for referrer in self.referrers:
            yield from referrer.resource.needs("list")


@dataclass(frozen=True, kw_only=True)
class LevelsState(NodeState):
    resource: Resource | None = None  # at the version that the cluster serves
    objects: Mapping[str, Object] = field(default_factory=dict)  # by today's and earlier names
    users: Mapping[str, list[str]] = field(default_factory=dict)  # of each of those


@dataclass(frozen=True, kw_only=True)
class LevelsOutput(Output):
    manifest: Object | None  # None: no level is known
