"""Splits a topology.conf or slurm.conf into settings, as Slurm's own parser does."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from fabricmap.plugin import Text

Settings = Mapping[str, str]  # keys in lower case

_SLURM_CONF_SETTING = re.compile(r'(?<!\S)(\w++)=(?:"([^"]*+)"|(\S*+))')


@dataclass(frozen=True)
class SlurmConf:
    partitions: Mapping[str, Settings]  # with what they inherit from `PartitionName=DEFAULT`
    node_sets: Mapping[str, Settings]
    reconfig_flags: tuple[str, ...]
    unreadable: tuple[str, ...]  # files; if there are any, the rest may be incomplete

    def has_flag(self, flag: str) -> bool:
        return flag.lower() in map(str.lower, self.reconfig_flags)


def read_slurm_conf(lines: str) -> SlurmConf:
    """Parse slurm.conf's lines from the controller script.

    The script has already followed includes and joined continued lines.
    """
    partitions, node_sets, unreadable = {}, {}, []
    defaults: dict[str, str] = {}
    flags = ""
    for line in lines.splitlines():
        keys = {
            key.lower(): quoted or bare for key, quoted, bare in _SLURM_CONF_SETTING.findall(line)
        }
        if line.startswith("Unreadable="):
            unreadable.append(line.partition("=")[2])
        elif keys.get("partitionname", "").upper() == "DEFAULT":
            defaults |= keys
        elif "partitionname" in keys:
            partitions[keys["partitionname"]] = defaults | keys
        elif "nodeset" in keys:
            node_sets[keys["nodeset"]] = keys
        else:
            flags = keys.get("reconfigflags", flags)
    return SlurmConf(partitions, node_sets, tuple(re.findall(r"\w+", flags)), tuple(unreadable))


# Returns the file that `Include NAME` means, or None if it cannot be read.
Includes = Callable[[str], Text | None]

SETTING = re.compile(r'\s*+(\w++)\s*+[-*+/]?=\s*+(?:"([^"]*+)"|(\S++))')
_KEYS = {"switchname", "switches", "nodes", "linkspeed", "blockname", "blocksizes"}
_CODE = re.compile(r"(?>(?:[^#\\]++|\\.?)*)")  # all before a comment
_INCLUDE = re.compile(r"^[ \t]*+include[ \t]++([^\s#=]++)", re.IGNORECASE | re.MULTILINE)
_MOST_INCLUDES = 10_000
_DEEPEST = 16


class Line(NamedTuple):
    keys: dict[str, str]  # in lower case
    comment: str  # the one just above it
    text: Text
    number: int


def included_names(content: str) -> list[str]:
    return _INCLUDE.findall(content)


def conf_lines(text: Text, includes: Includes | None) -> Iterator[Line]:
    """Yield the lines that have settings, with an included file's lines in place of its Include."""
    reading = [(text, joined_lines(text))]
    room = _MOST_INCLUDES
    while reading:
        text, lines = reading[-1]
        for number, _, code, comment in lines:
            if not (found := _INCLUDE.fullmatch(code)):
                yield Line(read_settings(code, text, number), comment, text, number)
                continue
            if (room := room - 1) < 0 or len(reading) > _DEEPEST:
                raise text.fault("there are too many Includes; does a file include itself?", number)
            if not (included := includes and includes(found[1])):
                raise text.fault(f"the included file {found[1][:200]} cannot be read", number)
            reading.append((included, joined_lines(included)))
            break
        else:
            reading.pop()


def split_line(line: str) -> tuple[str, bool, str]:
    """Return a line's settings, whether a backslash continues it, and its comment with the `#`.

    Slurm removes comments first, so a backslash continues a line before a comment, and not in one.
    """
    code = _CODE.findall(line)[0]
    comment, code = line[len(code) :], code.rstrip()
    is_continued = (len(code) - len(code.rstrip("\\"))) % 2 == 1
    return code[:-1] if is_continued else code, is_continued, comment


def joined_lines(text: Text) -> Iterator[tuple[int, int, str, str]]:
    """Yield the first and last line number of each statement, its code, and the comment above."""
    above, parts = "", []
    for number, line in enumerate([*text.content.split("\n"), ""], 1):
        code, is_continued, comment = split_line(line)
        if is_continued:
            parts.append(code)
            continue
        if code := re.sub(r"\\(.)", r"\1", "".join([*parts, code])).strip():
            yield number - len(parts), number, code, above
        above, parts = "" if code else comment[1:].strip(), []


def read_settings(code: str, text: Text, number: int) -> dict[str, str]:
    """Return the settings of one statement of a topology.conf, by their keys in lower case."""
    if code.startswith("\ufeff") or "\0" in code:
        problem = "Slurm cannot read a byte-order mark or UTF-16; save the file as plain UTF-8"
        raise text.fault(problem, number)
    keys, end = {}, 0
    while end < len(code):
        setting = SETTING.match(code, end)
        if not setting and code.endswith("="):
            raise text.fault(f"{code.split()[-1][:60]!r} has no value", number)
        if not setting or setting[1].lower() not in _KEYS:
            raise text.fault(
                f"{code[end:].split()[0][:60]!r} is not a setting of topology.conf; a line has "
                "SwitchName=, BlockName=, BlockSizes= or Include, or starts with #",
                number,
            )
        keys[setting[1].lower()], end = setting[2] or setting[3] or "", setting.end()
    return keys
