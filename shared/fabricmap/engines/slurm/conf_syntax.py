"""The lines of a topology.conf or slurm.conf, as Slurm's own parser takes them."""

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
    """From the controller script, which has followed includes and joined continued lines."""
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


Includes = Callable[[str], Text | None]  # the file that `Include NAME` means, if it is to be had

_SETTING = re.compile(r'\s*+(\w++)\s*+[-*+/]?=\s*+(?:"([^"]*+)"|(\S++))')
_KEYS = {"switchname", "switches", "nodes", "linkspeed", "blockname", "blocksizes"}
_CODE = re.compile(r"(?:[^#\\]++|\\.?)*+")  # all before a comment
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
    """The lines that have settings, with those of included files in their place."""
    reading = [(text, _joined_lines(text))]
    room = _MOST_INCLUDES
    while reading:
        text, lines = reading[-1]
        for number, code, comment in lines:
            if not (found := _INCLUDE.fullmatch(code)):
                yield Line(_settings(code, text, number), comment, text, number)
                continue
            if (room := room - 1) < 0 or len(reading) > _DEEPEST:
                raise text.fault("there are too many Includes; does a file include itself?", number)
            if not (included := includes and includes(found[1])):
                raise text.fault(f"the included file {found[1][:200]} cannot be read", number)
            reading.append((included, _joined_lines(included)))
            break
        else:
            reading.pop()


def _joined_lines(text: Text) -> Iterator[tuple[int, str, str]]:
    """Comments go first, so a backslash continues a line before one, and not in one."""
    above, parts = "", []
    for number, line in enumerate([*text.content.split("\n"), ""], 1):
        code = _CODE.findall(line)[0]
        comment, code = line[len(code) + 1 :].strip(), code.rstrip()
        if (len(code) - len(code.rstrip("\\"))) % 2:
            parts.append(code[:-1])
            continue
        if code := re.sub(r"\\(.)", r"\1", "".join([*parts, code])).strip():
            yield number - len(parts), code, above
        above, parts = "" if code else comment, []


def _settings(code: str, text: Text, number: int) -> dict[str, str]:
    keys, end = {}, 0
    while end < len(code):
        setting = _SETTING.match(code, end)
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
