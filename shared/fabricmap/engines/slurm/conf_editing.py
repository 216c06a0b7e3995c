"""Edits a topology.conf in place, so that only the lines whose meaning changes are rewritten."""

import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from typing import NamedTuple

from fabricmap.engines.slurm.conf_syntax import (
    SETTING,
    included_names,
    joined_lines,
    read_settings,
    split_line,
)
from fabricmap.engines.slurm.editing import (
    Unit,
    arrange,
    is_same_unit,
    line_end_of,
    members_of,
    respell,
    units_of,
)
from fabricmap.engines.slurm.topology import Topology
from fabricmap.plugin import Text
from fabricmap.plugin.hosts import compress

_KEYS = {"children": "Switches", "nodes": "Nodes"}


class _Statement(NamedTuple):
    """One line as Slurm reads it, which may be continued over several of the file's."""

    first: int  # the index of its first line
    last: int
    keys: dict[str, str]  # empty for an `Include`


def included_part(text: str, whole: Topology) -> set[str]:
    """Return the names of the units of `whole` that the text takes from included files."""
    if not included_names(text):
        return set()
    own = (line.keys.get("switchname") or line.keys.get("blockname") for line in _statements(text))
    return set(whole.units).difference(own)


def can_keep_includes(text: str, present: Topology, wanted: Topology) -> bool:
    """Return whether `wanted` can be reached without a change to any file that is included."""
    if not included_names(text):
        return True
    before, after = units_of(present), units_of(wanted)
    has_sizes = any("blocksizes" in statement.keys for statement in _statements(text))
    return (
        [block.name for block in present.blocks] == [block.name for block in wanted.blocks]
        and (has_sizes or present.sizes == wanted.sizes)
        and all(
            name in after and is_same_unit(before[name], after[name])
            for name in included_part(text, present)
        )
    )


def edit_conf(text: str, present: Topology, wanted: Topology) -> str:
    """Return the text changed to mean `wanted`. `present` is what it means now, with its includes.

    Only this one file may be written. So if an included line must change, each `Include` becomes a
    comment, and the included units are written here.
    """
    end = line_end_of(text)
    is_unfinished = not text.endswith("\n")
    text += end * is_unfinished
    lines = [f"{line}\n" for line in text.split("\n")[:-1]]
    statements = list(_statements(text))
    keeps_includes = can_keep_includes(text, present, wanted)
    if keeps_includes and included_names(text):
        included = included_part(text, present)
        wanted = replace(
            wanted,
            switches=[switch for switch in wanted.switches if switch.name not in included],
            blocks=[block for block in wanted.blocks if block.name not in included],
        )

    kind = "BlockName" if wanted.blocks else "SwitchName"
    units, own = units_of(wanted), [line for line in statements if kind.lower() in line.keys]
    staying, inserted = arrange([line.keys[kind.lower()] for line in own], wanted)
    edited: dict[str, str] = {}  # the statement of each wanted unit that the file has already
    for first, last, keys in statements:
        old, name = "".join(lines[first : last + 1]), keys.get(kind.lower(), "")
        if name in units:
            edited[name] = _with_members(old, keys, units[name])
        if name in staying:
            new = edited[name]
        elif not keys:
            new = old if keeps_includes else f"# {old}"
        elif keys.keys() == {"blocksizes"} and wanted.sizes:
            same = wanted.sizes == present.sizes
            new = old if same else _with_setting(old, "BlockSizes", _sizes(wanted))
        else:
            new = "" if name in units else _comments_of(old)
        lines[first : last + 1] = [new, *[""] * (last - first)]

    has_sizes = any("blocksizes" in line.keys for line in statements)
    if wanted.sizes and not has_sizes and not (keeps_includes and wanted.sizes == present.sizes):
        lines.append(f"BlockSizes={_sizes(wanted)}{end}")
    for index, names in inserted.items():
        new = "".join(edited.get(name) or _new_line(kind, units[name]) + end for name in names)
        if index < 0 and own:
            lines[own[0].first] = new + lines[own[0].first]
        else:
            lines[own[index].last if own else statements[-1].last] += new
    return "".join(lines).removesuffix(end * is_unfinished)


def _statements(content: str) -> Iterator[_Statement]:
    text, count = Text("", content), content.count("\n")
    for first, last, code, _ in joined_lines(text):
        keys = {} if included_names(code) else read_settings(code, text, first)
        yield _Statement(first - 1, min(last, count) - 1, keys)


def _sizes(topology: Topology) -> str:
    return ",".join(map(str, topology.sizes))


def _escaped(value: str) -> str:
    return re.sub(r"[#\\]", r"\\\g<0>", value)


def _new_line(kind: str, unit: Unit) -> str:
    lists = (f" {_KEYS[key]}={compress(names)}" for key, names in members_of(unit).items() if names)
    return _escaped(f"{kind}={unit.name}{''.join(lists)}")


def _comments_of(statement: str) -> str:
    """Return the site's comments on a statement, which stay when the statement is removed."""
    comments = (split_line(line)[2] for line in statement.split("\n"))
    return "".join(f"{comment}\n" for comment in comments if comment)


def _with_members(statement: str, keys: dict[str, str], unit: Unit) -> str:
    for key, names in members_of(unit).items():
        old = keys.get(_KEYS[key].lower(), "")
        if (new := respell(old, names)) != old:
            statement = _with_setting(statement, _KEYS[key], new)
    return statement


def _with_setting(statement: str, key: str, value: str) -> str:
    """Set or, with an empty value, remove one setting. Comments and continued lines stay."""
    pieces: list[str] = []  # of the statement
    indexes: list[int] = []  # of the piece that stands for each character that Slurm reads
    for line in statement.split("\n")[:-1]:
        code = split_line(line)[0]
        characters = re.findall(r"\\.|.", code)
        indexes += range(len(pieces), len(pieces) + len(characters))
        pieces += [*characters, f"{line[len(code) :]}\n"]
    code = "".join(pieces[index][-1] for index in indexes)

    def splice(start: int, end: int, new: str) -> None:
        pieces[indexes[start - 1]] += _escaped(new) if start == end else ""
        for index in indexes[start:end]:
            pieces[index], new = _escaped(new), ""

    settings = list(SETTING.finditer(code))
    matching = [setting for setting in settings if setting[1].lower() == key.lower()]
    if not matching:
        splice(settings[-1].end(), settings[-1].end(), f" {key}={value}")
    elif not value:
        for setting in matching:
            splice(*setting.span(), "")
    else:
        start, end = matching[-1].span(matching[-1].lastindex or 0)  # Slurm takes the last
        old, new = (re.findall(",|[^,]+", terms) for terms in (code[start:end], value))
        for tag, low, high, first, last in reversed(SequenceMatcher(None, old, new).get_opcodes()):
            if tag != "equal":
                bounds = (start + len("".join(old[:count])) for count in (low, high))
                splice(next(bounds), next(bounds), "".join(new[first:last]))
    return "".join(pieces)
