"""Runs a step for each target and reports it. One target's failure stops no other."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fabricmap.cli import terminal
from fabricmap.cli.terminal import say
from fabricmap.engines.base import Change
from fabricmap.errors import BadInput, FabricmapError
from fabricmap.foreground import publish_now
from fabricmap.graph.hostlist import abbreviate
from fabricmap.pipeline.reconcile import Assessment
from fabricmap.pipeline.records import Override
from fabricmap.pipeline.runtime import Runtime
from fabricmap.pipeline.takeover import starting_point

_MARKS = {"add": ("+", "green"), "change": ("~", "yellow"), "remove": ("-", "red")}
_MOST_GROUPS = 12  # for each action and kind


def say_changes(changes: Sequence[Change]) -> None:
    groups: dict[tuple[str, str], dict[tuple[str, str], list[str]]] = defaultdict(dict)
    for change in changes:
        alike = groups[change.action, change.kind]
        alike.setdefault((change.before, change.after), []).append(change.name)
    for (action, kind), alike in sorted(groups.items()):
        mark, colour = _MARKS[action]
        for (before, after), names in list(alike.items())[:_MOST_GROUPS]:
            what = kind if len(names) == 1 else count(len(names), kind)
            detail = f"{before} -> {after}" if before and after else before or after
            say(f"  {mark} {what} {abbreviate(names, 100)}{': ' if detail else ''}{detail}", colour)
        if rest := sum(map(len, list(alike.values())[_MOST_GROUPS:])):
            say(f"  {mark} and {count(rest, f'more {kind}')} (--json lists all)", colour)


def tally(changes: Sequence[Change], words: tuple[str, str, str]) -> str:
    """`2 to add, 0 to change, 1 to remove`"""
    counts: Counter[str] = Counter(change.action for change in changes)
    return ", ".join(f"{counts[a]:,} {word}" for a, word in zip(_MARKS, words, strict=True))


def count(number: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def _override(runtime: Runtime, name: str) -> Override:
    target = runtime.config.targets[name]
    return starting_point(runtime, name, target, runtime.records.state(name)).override


def tell_pin(runtime: Runtime, name: str) -> None:
    if pin := _override(runtime, name).pin:
        until = "until `fabricmap rollback --release`"
        terminal.tell(f"{name} is pinned to graph {pin.version.seq} {until}")


class Outcomes:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._targets: dict[str, dict[str, Any]] = {}
        self.status = 0

    @contextmanager
    def attempt(self, targets: Sequence[str]) -> Iterator[None]:
        try:
            yield
        except FabricmapError as error:
            terminal.tell(f"error: {', '.join(targets)}: {error}")
            self._targets |= {name: {"error": str(error)} for name in targets}
            self.status = max(self.status, 2 if isinstance(error, BadInput) else 1)

    def note(self, name: str, text: str) -> None:
        self._targets[name] = {"note": text}
        if not self._as_json:
            terminal.say(f"{name}: {text}")

    def planned(self, name: str, destination: str, assessment: Assessment) -> None:
        changes = assessment.plan.changes
        words = tally(changes, ("to add", "to change", "to remove"))
        summary = f"Plan: {words}." if changes else "No changes."
        self._show(name, destination, assessment, changes, summary)

    def publish(self, runtime: Runtime, name: str) -> None:
        target = runtime.config.targets[name]
        with terminal.progress(f"publishing {name}"):
            outcome = publish_now(runtime, name)
        tell_pin(runtime, name)
        if outcome is None:
            suspended = _override(runtime, name).suspended
            until = "suspended until `fabricmap unpublish --release`"
            self.note(name, until if suspended else "its source has no graph yet")
            return
        assessment, applied = outcome.assessment, outcome.applied
        if not target.destination:
            terminal.tell_findings(assessment.findings)
            self._targets[name] = {"text": assessment.output.text}
            if not self._as_json:
                terminal.say_verbatim(assessment.output.text)
        elif assessment.plan.changes:
            self.planned(name, f"{target.destination}; not applied", assessment)
        else:
            words = tally(applied, ("added", "changed", "removed"))
            summary = f"Applied and read back: {words}." if applied else "No changes."
            self._show(name, target.destination, assessment, applied, summary)
        if assessment.hold:
            self.status = max(self.status, 1)

    def close(self) -> int:
        if self._as_json:
            terminal.say_json({"targets": self._targets})
        return self.status

    def _show(
        self, name: str, where: str, assessment: Assessment, changes: Sequence[Change], summary: str
    ) -> None:
        output = assessment.output
        terminal.tell_findings(assessment.findings)
        if assessment.hold:
            terminal.tell(f"held: {name}: {assessment.hold}")
        if assessment.plan.unused:
            terminal.tell(f"unused: {name}: {assessment.plan.unused}")
        if self._as_json:
            self._targets[name] = {
                "changes": [change._asdict() for change in changes],
                "placed": len(output.placed),
                "unplaced": dict(output.unplaced),
                "hold": assessment.hold,
                "unused": assessment.plan.unused,
                "findings": [finding.message for finding in assessment.findings],
            }
            return
        terminal.say(f"{name} ({where})", "bold")
        say_changes(changes)
        unplaced = f", {len(output.unplaced):,} without" if output.unplaced else ""
        terminal.say(f"{summary} {count(len(output.placed), 'node')} with a place{unplaced}.")
