"""What fabricmap remembers about a topology file. It is kept in the store, never in the file."""

import base64
import hashlib
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from pydantic import BaseModel

from fabricmap.engines.slurm.topology import Group, Topology
from fabricmap.plugin.hosts import compress, expand

_KEY = "file"  # in the engine's `owned`


def as_bytes(text: str) -> bytes:
    """Return the bytes that `as_text` was given, even if they were not UTF-8."""
    return text.encode(errors="surrogateescape")


def as_text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def checksum(text: str) -> str:
    return hashlib.sha256(as_bytes(text)).hexdigest()


def packed(text: str) -> str:
    return base64.b64encode(zlib.compress(as_bytes(text))).decode()


class Notes(BaseModel, frozen=True):
    """What a file cannot say about one of its topologies. The fields mirror `Topology`."""

    adopted: bool = False
    keeps_positions: bool = False
    hand_placed: str | None = None  # a host list
    machines: dict[str, str] = {}  # of those nodes, where Slurm knows one
    labels: dict[str, str] = {}
    groups: dict[str, list[str]] = {}
    is_added: bool = False  # fabricmap put it in the file, and so may take it out again

    @classmethod
    def of(cls, topology: Topology, *, is_added: bool) -> Self:
        by_hand = topology.hand_placed
        labels = {switch.name: switch.label for switch in topology.switches if switch.label}
        labels |= {block.name: block.label for block in topology.blocks if block.label}
        return cls(
            adopted=topology.adopted,
            keeps_positions=topology.keeps_positions,
            hand_placed=None if by_hand is None else compress(by_hand),
            machines={node: machine for node, machine in (by_hand or {}).items() if machine},
            labels=labels,
            groups={block.name: list(block.group) for block in topology.blocks if block.group},
            is_added=is_added,
        )

    def put_on(self, topology: Topology) -> Topology:
        """Return a topology that was read from the file, with these notes."""
        labels, groups = self.labels, {name: Group(*parts) for name, parts in self.groups.items()}
        by_hand = None
        if self.hand_placed is not None:
            by_hand = {node: self.machines.get(node, "") for node in expand(self.hand_placed)}
        return replace(
            topology,
            adopted=self.adopted,
            keeps_positions=self.keeps_positions,
            hand_placed=by_hand,
            switches=[s._replace(label=labels.get(s.name, s.label)) for s in topology.switches],
            blocks=[
                b._replace(label=labels.get(b.name, b.label), group=groups.get(b.name, b.group))
                for b in topology.blocks
            ],
        )


class Event(BaseModel, frozen=True):
    """Something that somebody else did to the file. It is shown as a finding for a day."""

    at: float
    kind: str
    message: str


class Memory(BaseModel, frozen=True):
    """The record of one file.

    A plan's record is stored before the plan is applied, and the write may then fail. So `content`
    is only ever a text that was seen in the file, and `writing` names the text that may follow it.
    """

    name: str = ""  # of the file
    content: str = ""  # compressed with zlib, in base64
    writing: str = ""  # a checksum
    is_adopted: bool = False  # fabricmap has written to the site's own file
    is_edited: bool = False  # somebody else has changed it since fabricmap first saw it
    is_withdrawing: bool = False  # an `unpublish` has begun, and Slurm may not have loaded it
    notes: dict[str, Notes] = {}  # by topology
    events: list[Event] = []

    @classmethod
    def recall(cls, owned: Mapping[str, Any], name: str) -> Self:
        """Return the stored record of the file with this name, or an empty one."""
        stored = owned.get(_KEY) or {}
        return cls.model_validate(stored) if stored.get("name") == name else cls(name=name)

    @property
    def text(self) -> str:
        return as_text(zlib.decompress(base64.b64decode(self.content))) if self.content else ""

    def as_owned(self, **changes: Any) -> dict[str, Any]:
        """Return the record with these changes, in the form that a plan's `owned` has."""
        return {_KEY: self.model_copy(update=changes).model_dump(exclude_defaults=True)}
