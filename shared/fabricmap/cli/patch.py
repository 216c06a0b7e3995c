"""Prints a plan's changes to files as a unified diff that `patch` and `git apply` take."""

import re
from collections.abc import Iterator, Mapping
from difflib import unified_diff
from pathlib import PurePath

from fabricmap.cli import terminal
from fabricmap.config import Target
from fabricmap.errors import BadInput
from fabricmap.operations.summary import Summary
from fabricmap.plugin.engine import Plan

_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # only \n ends a line, so a carriage return is kept


def with_adopt(target: Target) -> Target:
    """Return the target with `adopt: true`, since a patch needs no permission to write."""
    if getattr(target.settings, "adopt", True):
        return target
    return Target.parse(target.model_dump() | {"params": target.params | {"adopt": True}})


class Patch:
    """Collects the diffs of all targets. Nothing else may go to standard output."""

    def __init__(self) -> None:
        self._diffs: dict[str, str] = {}  # by the file's name, without its folder

    def add(self, name: str, summary: Summary, plan: Plan | None) -> None:
        terminal.tell_messages(summary.findings)
        if summary.hold:
            terminal.tell(f"held: {name}: {summary.hold}")
        if plan is None:
            terminal.tell(f"{name}: {summary.note}")
        # What `apply` would not write must not reach the file by way of a patch either.
        files: Mapping[str, tuple[str, str]] = plan.files if plan and not plan.hold else {}
        for path, (before, after) in files.items():
            file = PurePath(path).name
            if file in self._diffs:
                raise BadInput(f"two targets change a file named {file}; choose one with --target")
            self._diffs[file] = "".join(_diff(file, before, after))

    def print(self) -> None:
        terminal.say_verbatim("".join(self._diffs.values()))


def _diff(file: str, before: str, after: str) -> Iterator[str]:
    old_name = f"a/{file}" if before else "/dev/null"
    for line in unified_diff(_LINE.findall(before), _LINE.findall(after), old_name, f"b/{file}"):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
