"""Works out what others did to a topology file that they write too, and how to edit it.

The `slurm` engine's file and the `slinky` engine's ConfigMap key are both handled here. It is pure.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from fabricmap.engines.slurm.adoption import as_kept_by_site, with_edits_by_hand
from fabricmap.engines.slurm.conf_editing import can_keep_includes, edit_conf
from fabricmap.engines.slurm.conf_syntax import included_names
from fabricmap.engines.slurm.editing import is_same_topology
from fabricmap.engines.slurm.memory import Event, Memory, Notes, checksum, packed
from fabricmap.engines.slurm.ownership import BANNER, PLACEHOLDER, Owner, has_content, owner_of
from fabricmap.engines.slurm.params import LayoutParams
from fabricmap.engines.slurm.rules import RELAXED, flaw
from fabricmap.engines.slurm.topology import (
    ADOPTED_NOTE,
    CONF_NAME,
    POSITIONS_NOTE,
    Topologies,
    Topology,
    without_joints,
)
from fabricmap.engines.slurm.writing import write_file
from fabricmap.engines.slurm.yaml_editing import edit_yaml
from fabricmap.plugin import BadInput, Finding, Text, timestamp
from fabricmap.plugin.hosts import abbreviate

# The kinds of finding about what somebody else did. publishing/notices.py tells of them.
FILE_CORRECTED, FILE_RECREATED = "file-corrected", "file-recreated"
_DAY = 86_400
_MOST_CORRECTIONS = 2  # in a day; the next one is held
_MOST_EVENTS = 10
_OLD_NOTES = re.compile(
    rf"^ *(?:{re.escape(ADOPTED_NOTE)}|{re.escape(POSITIONS_NOTE.strip())}).*\n", re.MULTILINE
)

Reader = Callable[[Text], Topologies]  # raises `BadInput`


class Revision(NamedTuple):
    """What a plan does to the file.

    Attributes:
        text: The file's text once the plan is applied.
        hold: Why the file must not be written, or "".
        owned: What to remember.
    """

    text: str
    hold: str
    findings: tuple[Finding, ...]
    owned: Mapping[str, Any]


class _Reading(NamedTuple):
    topologies: Topologies
    problem: str = ""


@dataclass(frozen=True, kw_only=True)
class SiteFile:
    """The file as it is now, beside what fabricmap remembers of it.

    Attributes:
        found: The file's text, or "" if there is no file.
        found_owner: Who wrote that text.
        original: The text that was set aside at the adoption, if there was one.
        machines: The instance id of each node.
        is_mendable: False for a file that lists no nodes, so that there is nothing in it to keep.
    """

    found: str
    found_owner: Owner
    yaml: bool
    stored: Memory
    read: Reader
    original: str | None = None
    machines: Mapping[str, str] = field(default_factory=dict)
    is_mendable: bool = True
    now: float = 0

    @cached_property
    def memory(self) -> Memory:
        """Return what is remembered, or nothing once the file has been given back or seeded."""
        is_blank = self.found_owner == "nobody" and has_content(self.found)
        is_withdrawn = self.stored.is_withdrawing and self.found != self.stored.text
        return Memory(name=self.stored.name) if is_blank or is_withdrawn else self.stored

    @property
    def name(self) -> str:
        return self.stored.name

    @cached_property
    def is_lost(self) -> bool:
        """Return whether the file was deleted or emptied, and its last text is known."""
        return bool(self.memory.content) and self.found_owner == "nobody"

    @cached_property
    def text(self) -> str:
        """Return the text to edit, which for a lost file is its last one."""
        return self.memory.text if self.is_lost else self.found

    @cached_property
    def owner(self) -> Owner:
        return owner_of(self.text) if self.is_lost else self.found_owner

    @cached_property
    def is_managed(self) -> bool:
        """Return whether fabricmap wrote this file, or has adopted it."""
        if self.owner != "other" or self.original is None:
            return self.owner == "fabricmap"
        return self.memory.is_adopted or owner_of(self.original) == "other"

    @cached_property
    def was_changed(self) -> bool:
        """Return whether somebody else has changed the text since fabricmap last saw it."""
        memory = self.memory
        is_known = self.text == memory.text or checksum(self.text) == memory.writing
        return bool(memory.content) and not is_known

    @property
    def is_edited(self) -> bool:
        return self.was_changed or self.memory.is_edited

    @cached_property
    def is_edited_in_place(self) -> bool:
        """Return False for a generated file that nobody has touched, which is written whole."""
        if self.owner == "fabricmap":
            present = self.topologies.values()
            return self.is_edited or any(t.adopted or t.other_plugin for t in present)
        return self.owner == "other" and has_content(self.text)

    @property
    def problem(self) -> str:
        """Return why the file cannot be read, with the line, or ""."""
        return self._present.problem

    @cached_property
    def topologies(self) -> Topologies:
        """Return what the file holds, with its notes. If it cannot be read: what it last held."""
        present, notes = self._present.topologies, self.memory.notes
        if self.problem:
            return self._last
        if self.was_changed and (self.owner != "other" or owner_of(self.memory.text) == "other"):
            return {
                name: self._after_edits(topology, self._last.get(name))
                for name, topology in present.items()
            }
        if self.owner == "other":
            present = as_kept_by_site(present, mendable=self.is_mendable)
        return present if self.was_changed else _with_notes(present, notes)

    @cached_property
    def in_use(self) -> Topologies:
        """Return the names and places to keep.

        If somebody flattened a topology, its last version is used.
        """
        last = self._last if self.was_changed else {}
        flattened = {
            name: last[name]
            for name, topology in self.topologies.items()
            if name in last and len(topology.units) <= 1 < len(last[name].units)
        }
        return {**last, **self.topologies, **flattened}

    def with_others(self, wanted: Topologies, params: LayoutParams) -> Topologies:
        """Return all that the file is to hold: `wanted`, and the site's other topologies."""
        if not (self.yaml and self.is_edited_in_place):
            return wanted
        names_a_default = any(topology.default for topology in wanted.values())
        whole: dict[str, Topology] = {}
        for name, present in self.topologies.items():
            if self._is_added(name):
                whole |= {name: wanted[name]} if name in wanted else {}
                continue
            topology, spec = wanted.get(name, present), params.topologies.get(name)
            if names_a_default or (spec and "cluster_default" in spec.model_fields_set):
                default = name in wanted and topology.default
            else:
                default = present.default
            whole[name] = (
                topology if default == topology.default else (replace(topology, default=default))
            )
        return whole | {name: topology for name, topology in wanted.items() if name not in whole}

    def withdrawn_in_place(self, named: Collection[str]) -> str | None:
        """Return a generated file with our topologies flat, if the site has added its own to it."""
        ours = {name for name in self.topologies if name in named or self._is_added(name)}
        if not self.yaml or self.problem or ours == self.topologies.keys():
            return None
        flat = {name: Topology(name, self.topologies[name].default) for name in ours}
        return self.text_for({**self.topologies, **flat}).replace(BANNER, PLACEHOLDER)

    @property
    def edits_left_behind(self) -> tuple[Finding, ...]:
        """Return a finding if `unpublish` would replace a file that somebody else has edited."""
        message = (
            f"{self.name} has edits by hand or by another tool. `unpublish` does not keep them, "
            "since it replaces the whole text"
        )
        return (Finding("edits-replaced", message),) if self.is_edited else ()

    def revise(
        self, wanted: Topologies, placed: Collection[str], *, rewrite: bool, forced: bool
    ) -> Revision:
        """Work out the file's next text. `placed` are the nodes that the source has a place for."""
        if self.problem:
            hold = (
                f"{self.problem}. Nothing was changed, and jobs keep the map that Slurm has "
                "loaded. Correct the file before slurmctld next starts"
                + (", or delete it to have the last good one back" if self.memory.content else "")
            )
            return Revision(self.text, hold, self._findings(self._events), self.memory.as_owned())
        text, hold, events, findings = self.text, "", list(self._events), []
        if self.is_lost:
            events.append(_recreation(self.name, self.now))
        if rewrite:
            text, hold = self._next_text(wanted)
            findings += self._about_includes(wanted)
            if undone := self._undone(wanted, placed):
                corrections = [event for event in events if event.kind == FILE_CORRECTED]
                if len(corrections) >= _MOST_CORRECTIONS and not forced:
                    hold = hold or self._kept_by_another_tool(undone)
                else:
                    events.append(self._correction(undone))
        owned = self.memory.as_owned(
            content=packed(self.text) if self._has_topology else "",
            writing=checksum(text) if rewrite else "",
            is_adopted=self.memory.is_adopted or (rewrite and self.owner == "other"),
            is_edited=self.is_edited and self.is_managed,
            is_withdrawing=False,
            notes={
                name: Notes.of(topology, is_added=self._is_added(name))
                for name, topology in wanted.items()
            },
            events=events[-_MOST_EVENTS:],
        )
        return Revision(text, hold, (*findings, *self._findings(events)), owned)

    def text_for(self, wanted: Topologies) -> str:
        """Return the text that holds `wanted`, without checking whether it may be written."""
        if self.problem or not self.is_edited_in_place:
            return write_file(wanted, yaml=self.yaml, banner=BANNER)
        text, present = self.text, self._present.topologies
        if self.owner == "fabricmap":  # release 42e01e3 kept its notes in the file
            text = _OLD_NOTES.sub("", text)
            if self.original is not None and owner_of(self.original) == "other":
                text = text.replace(BANNER, "")
        if self.yaml:
            return edit_yaml(text, present, wanted)
        return edit_conf(text, present[CONF_NAME], wanted[CONF_NAME])

    def _next_text(self, wanted: Topologies) -> tuple[str, str]:
        """Return the next text, and a hold unless an edited text reads back as `wanted`."""
        text = self.text_for(wanted)
        if not self.is_edited_in_place:
            return text, ""
        try:
            after = self.read(Text(self.name, text))
        except BadInput:
            after = {}
        if after.keys() == wanted.keys() and all(
            is_same_topology(after[name], topology) for name, topology in wanted.items()
        ):
            return text, ""
        return text, (
            f"{self.name} is written in a way that fabricmap cannot edit safely, so nothing was "
            "changed. Make the changes that `fabricmap plan` lists by hand"
        )

    @property
    def _has_topology(self) -> bool:
        return self.owner != "nobody" and has_content(self.text)

    @cached_property
    def _present(self) -> _Reading:
        return self._reading(self.text) if self._has_topology else _Reading({})

    @cached_property
    def _last(self) -> Topologies:
        if not self.memory.content:
            return {}
        return _with_notes(self._reading(self.memory.text).topologies, self.memory.notes)

    def _reading(self, content: str) -> _Reading:
        text = Text(self.name, content)
        try:
            topologies = self.read(text)
        except BadInput as error:
            return _Reading({}, str(error))
        if problem := flaw(topologies, RELAXED, (), site_wrote=True):
            line = _last_line_with(content, problem.rpartition(": ")[2].split(",")[0])
            return _Reading({}, str(text.fault(f"Slurm would refuse it: {problem}", line)))
        return _Reading(topologies)

    def _after_edits(self, present: Topology, last: Topology | None) -> Topology:
        if last is None or last.plugin != present.plugin or not last.places:
            return as_kept_by_site({"": present}, mendable=self.is_mendable)[""]
        return with_edits_by_hand(last, present, self.machines, mendable=self.is_mendable)

    def _is_added(self, name: str) -> bool:
        """Return whether it is fabricmap that put this topology in the file, or now will."""
        if name in self.memory.notes and not (self.was_changed and self.owner == "other"):
            return self.memory.notes[name].is_added
        if name not in self.topologies:
            return True
        is_generated = self.owner == "fabricmap" and not self.was_changed
        return is_generated and not self.topologies[name].other_plugin

    def _undone(self, wanted: Topologies, placed: Collection[str]) -> str:
        """Name the edits by somebody else that writing `wanted` would undo, or return ""."""
        nodes, resized = set[str](), False
        for name, ours in wanted.items() if self.was_changed else ():
            last, theirs = (file.get(name, Topology()) for file in (self._last, self.topologies))
            resized |= last.sizes != theirs.sizes != ours.sizes
            for node in last.places.keys() | theirs.places.keys():
                before, changed, after = (t.places.get(node, ()) for t in (last, theirs, ours))
                is_wrong = node in placed and without_joints(changed) != without_joints(after)
                if before != changed != after and (is_wrong or after == before):
                    nodes.add(node)
        return f"the places of {abbreviate(nodes)}" if nodes else "the block sizes" * resized

    def _correction(self, undone: str) -> Event:
        message = (
            f"somebody else changed {undone} in {self.name} (noticed at {timestamp(self.now)}). "
            "The source contradicts that, so fabricmap corrects the file. If a tool keeps it, stop "
            "that tool, or give it the output of `fabricmap plan --patch`"
        )
        return Event(at=self.now, kind=FILE_CORRECTED, message=message)

    def _kept_by_another_tool(self, undone: str) -> str:
        return (
            f"another tool keeps {self.name}: for the third time in a day, it has changed {undone} "
            "against the source. Nothing was changed, and Slurm takes that tool's map at its next "
            "reconfigure. Stop the tool, or set `observeOnly: true` and give the tool the output "
            "of `fabricmap plan --patch`. `--force` corrects the file and reconfigures once more, "
            "which lasts only until the tool next runs"
        )

    def _about_includes(self, wanted: Topologies) -> list[Finding]:
        if self.yaml or not (present := self._present.topologies.get(CONF_NAME)):
            return []
        if can_keep_includes(self.text, present, wanted[CONF_NAME]):
            return []
        message = (
            f"a line that {self.name} includes must change, and fabricmap writes no other file. "
            f"So it copies the switches and blocks of {', '.join(included_names(self.text)[:5])} "
            "into this one, without their comments and LinkSpeed, and comments out each "
            "`Include`. The copying does not affect jobs, but make your future edits in "
            f"{self.name}"
        )
        return [Finding("includes-copied", message)]

    @property
    def _events(self) -> list[Event]:
        return [event for event in self.memory.events if self.now - event.at < _DAY]

    @staticmethod
    def _findings(events: list[Event]) -> tuple[Finding, ...]:
        return tuple(Finding(event.kind, event.message) for event in events)


def recreating(memory: Memory, now: float) -> Revision:
    """Return the revision that only puts the last text of a lost file back."""
    event = _recreation(memory.name, now)
    owned = memory.as_owned(events=[*memory.events, event][-_MOST_EVENTS:])
    return Revision(memory.text, "", (Finding(event.kind, event.message),), owned)


def _recreation(name: str, now: float) -> Event:
    message = (
        f"{name} was deleted or emptied (noticed at {timestamp(now)}). Slurm needs it at its next "
        "start, so fabricmap puts the last one back. To stop publishing, use `fabricmap unpublish`"
    )
    return Event(at=now, kind=FILE_RECREATED, message=message)


def _with_notes(topologies: Topologies, notes: Mapping[str, Notes]) -> Topologies:
    return {
        name: notes[name].put_on(topology) if name in notes else topology
        for name, topology in topologies.items()
    }


def _last_line_with(content: str, name: str) -> int | None:
    pattern = re.compile(rf"[^#]*(?<![\w.-]){re.escape(name)}(?![\w.-])")
    numbers = [number for number, line in enumerate(content.split("\n"), 1) if pattern.match(line)]
    return numbers[-1] if numbers else None
