"""Runs a step for each target and reports it. One target's failure stops no other."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import unified_diff
from functools import cache, partial
from typing import Any

from fabricmap.cli import terminal
from fabricmap.cli.terminal import say
from fabricmap.errors import BadInput, FabricmapError
from fabricmap.foreground import publish_now
from fabricmap.graph.diff import differing_parts
from fabricmap.graph.hostlist import abbreviate, natural_key
from fabricmap.operations.summary import Summary, summarize
from fabricmap.plugin.engine import CARRIERS, Change, count_changes
from fabricmap.records.runtime import Runtime

_MARKS = {"add": ("+", "green"), "change": ("~", "yellow"), "remove": ("-", "red")}
_LOSSES_FIRST = ("remove", "change", "add")
_WORD = re.compile(r"[^\s,]+")
_MOST_GROUPS = 12  # for each action and kind


def say_changes(changes: Sequence[Change], names: Mapping[str, str]) -> None:
    """Print changes, with similar ones on one line. `names` are the switches' readable names."""
    groups: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(dict)
    details = cache(partial(_detail, names))
    for change in sorted(changes, key=lambda change: natural_key(change.name)):
        alike = groups[change.action, change.kind]
        alike.setdefault(details(change.before, change.after), []).append(change.name)
    for action, kind in sorted(
        groups, key=lambda g: (g[1] in CARRIERS, _LOSSES_FIRST.index(g[0]), g[1])
    ):
        (mark, colour), alike = _MARKS[action], groups[action, kind]
        for detail, subjects in list(alike.items())[:_MOST_GROUPS]:
            what = kind if len(subjects) == 1 else count(len(subjects), kind)
            say(
                f"  {mark} {what} {abbreviate(subjects, 100)}{': ' if detail else ''}{detail}",
                colour,
            )
        if rest := sum(map(len, list(alike.values())[_MOST_GROUPS:])):
            say(f"  {mark} and {count(rest, f'more {kind}')} (--json lists all)", colour)
    if any(" < " in detail for alike in groups.values() for detail in alike):
        say("  (a < b means that switch a is below switch b; a node's own switch is first)", "dim")


def _detail(names: Mapping[str, str], before: str, after: str) -> str:
    old, new = differing_parts(before, after)
    readable = [_WORD.sub(lambda word: names.get(word[0], word[0]), text) for text in (old, new)]
    old, new = (old, new) if readable[0] == readable[1] else readable
    if not (old and new):
        return old or new
    return f"({old}) -> ({new})" if ", " in old + new else f"{old} -> {new}"


def say_diffs(files: Mapping[str, tuple[str, str]]) -> None:
    for name, (before, after) in files.items():
        for line in unified_diff(before.splitlines(), after.splitlines(), name, name, lineterm=""):
            say(line, {"+": "green", "-": "red"}.get(line[:1]))


def tally(changes: Sequence[Change], words: tuple[str, str, str]) -> str:
    """Count changes in words, such as `2 to add, 0 to change, 1 to remove`.

    If some lines of the plan do not count, such as the file that holds the nodes, say which do.
    """
    counts, kinds = count_changes(changes), {change.kind for change in changes}
    text = ", ".join(f"{counts[a]:,} {word}" for a, word in zip(_MARKS, words, strict=True))
    counted = sorted(kinds.difference(CARRIERS)) or [changes[0].kind]
    if len(counted) < len(kinds):
        text += f" (counting only {' and '.join(map(_plural, counted))})"
    return text


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else _plural(noun)}"


def _plural(noun: str) -> str:
    return noun[:-1] + "ies" if noun.endswith("y") else noun.removesuffix("s") + "s"


def _say_held_removal(changes: Sequence[Change]) -> None:
    """Say what a held `unpublish` leaves, since that may be all that the operator wanted."""
    what = next((change.name for change in changes if change.kind == "file"), "The topology")
    say(f"{what} stays as it is, and fabricmap has stopped updating it.")
    say(
        "To keep it, stop fabricmap or take this target out of its configuration, since each "
        "refresh tries `unpublish` again."
    )
    say("To have fabricmap update it again, run `fabricmap unpublish --release`.")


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

    def warn_of(self, errors: Sequence[str]) -> None:
        """Print errors that do not stop the command, but make it exit with 1."""
        for error in errors:
            terminal.tell(f"error: {error}")
            self.status = max(self.status, 1)

    def note(self, name: str, text: str) -> None:
        self._targets[name] = {"note": text}
        if not self._as_json:
            terminal.say(f"target {name}: {text}")

    def publish(self, runtime: Runtime, name: str) -> None:
        with terminal.progress(f"publishing {name}"):
            result = publish_now(runtime, name)
        self.published(name, summarize(result))

    def published(self, name: str, summary: Summary) -> None:
        self.show(name, summary, {})
        if summary.hold:
            self.status = max(self.status, 1)

    def show(self, name: str, summary: Summary, files: Mapping[str, tuple[str, str]]) -> None:
        """Print a plan or a publication, with the diffs of these files."""
        if summary.pinned is not None:
            terminal.tell(
                f"fabricmap keeps target {name} pinned to graph {summary.pinned}, so nodes that "
                "join meanwhile get no place. `fabricmap rollback --release` follows the source "
                "again, so first make sure that the source is right"
            )
        terminal.tell_messages(summary.findings)
        if summary.text is not None:
            self._targets[name] = {"text": summary.text}
            if not self._as_json:
                terminal.say_verbatim(summary.text)
        elif summary.destination:
            self._show_changes(name, summary, files)
        else:
            self.note(name, summary.note)

    def close(self) -> int:
        if self._as_json:
            terminal.say_json({"targets": self._targets})
        return self.status

    def _show_changes(
        self, name: str, summary: Summary, files: Mapping[str, tuple[str, str]]
    ) -> None:
        changes = summary.changes
        if summary.note:
            terminal.tell(f"target {name}: {summary.note}, so this plan waits")
        if summary.is_forced and changes and not summary.is_applied:
            terminal.tell(f"{name}: --force was given for this graph, so the guard is off")
        if summary.hold:
            terminal.tell(f"held: {name}: {summary.hold}")
        if summary.unused:
            terminal.tell(f"unused: {name}: {summary.unused}")
        if self._as_json:
            keys = ("placed", "unplaced", "hold", "unused", "findings")
            self._targets[name] = {
                "changes": [change._asdict() for change in changes],
                **{key: getattr(summary, key) for key in keys},
            }
            if summary.jobs:
                self._targets[name]["jobs"] = summary.jobs
            if summary.note:
                self._targets[name]["note"] = summary.note
            if files:
                self._targets[name]["files"] = {
                    n: {"before": b, "after": a} for n, (b, a) in files.items()
                }
            return
        say(f"{name} ({summary.destination})", "bold")
        if summary.is_removal and summary.is_all_held:
            _say_held_removal(changes)
            return
        say_changes(changes, summary.names)
        say_diffs(files)
        if not changes:
            result = "No changes."
        elif summary.is_applied:
            result = f"Applied and read back: {tally(changes, ('added', 'changed', 'removed'))}."
        else:
            result = f"Plan: {tally(changes, ('to add', 'to change', 'to remove'))}."
        nodes = f"{count(summary.placed, 'node')} with a place"
        if summary.hand_placed:
            nodes += f" from the source, {summary.hand_placed:,} with one from the adopted file"
        if summary.unplaced:
            nodes += f", {len(summary.unplaced):,} without"
        say(result if summary.is_removal else f"{result} {nodes}.")
        for line in summary.jobs:
            say(f"Jobs: {line}.")
        if changes and summary.observe_only:
            say("The target has `observeOnly`, so fabricmap changes nothing there.")
        elif changes and summary.effect and not summary.is_applied:
            say(summary.effect)
