"""Prints a plan: grouped, counted, and short however many changes are alike."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from fabricmap.cli.terminal import say
from fabricmap.engines.base import Change
from fabricmap.graph.hostlist import abbreviate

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
