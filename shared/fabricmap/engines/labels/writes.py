"""Plans that are lists of writes to a cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fabricmap.backends.cluster.api import Object, Write
from fabricmap.engines.base import Change, O, Plan, S
from fabricmap.engines.kubernetes import C, ClusterEngine


@dataclass(frozen=True, kw_only=True)
class WritePlan(Plan):
    stages: Sequence[Sequence[Write]] = ()


class WritingEngine(ClusterEngine[C, S, O, WritePlan]):
    def apply(self, plan: WritePlan) -> None:
        self.cluster.write_all(*plan.stages)


def change_of(kind: str, name: str, before: str, after: str) -> Change:
    return Change(
        "add" if not before else "change" if after else "remove", kind, name, before, after
    )


def merge_patch(current: Mapping[str, Any], wanted: Mapping[str, Any]) -> Object:
    """The least patch after which `current` has all of `wanted`, where None means absent."""
    patch: Object = {}
    for key, value in wanted.items():
        present = current.get(key)
        if isinstance(value, dict) and isinstance(present, dict):
            if inner := merge_patch(present, value):
                patch[key] = inner
        elif value != present:
            patch[key] = value
    return patch
