"""Reads topologies back: from a file, whoever wrote it, and from `scontrol show topology`."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from fabricmap.engines.slurm.conf_syntax import Includes, conf_lines
from fabricmap.engines.slurm.topology import (
    ADOPTED_NOTE,
    CONF_NAME,
    POSITIONS_NOTE,
    Block,
    Group,
    Switch,
    Topologies,
    Topology,
)
from fabricmap.plugin import MAX_LISTED_NODES, BadInput, Text, line_of, parse_yaml
from fabricmap.plugin.hosts import expand

_STRING = r'"(?>(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})*)"'
_GROUP_NOTE = re.compile(rf"^ *# (\S+) holds (\[{_STRING}(?:, {_STRING})?\])$", re.MULTILINE)
_SWITCH_NOTE = re.compile(rf"^ *# (\S+) is ({_STRING})$", re.MULTILINE)
_PAIRS = rf"(?>(?:{_STRING}: {_STRING}(?:, (?=\"))?)*)"
_ADOPTED = re.compile(rf"^ *{ADOPTED_NOTE}(\[{_STRING}, \{{{_PAIRS}\}}\])$", re.MULTILINE)
_SIZES = re.compile(r"(?>(?: *+[0-9]{1,10}+ *+(?:,|$))+)")
_ENTRY_START = re.compile(r"^(?=- )", re.MULTILINE)
_NOT_UTF8 = re.compile("[\udc80-\udcff]")

_Place = tuple[str | int, ...]  # the keys and indexes that lead to a value


def parse_file(text: Text, *, yaml: bool, includes: Includes | None = None) -> Topologies:
    """Parse a topology file, or raise `BadInput`.

    Whatever Slurm loads is accepted, even a node or a switch in two places.
    """
    if byte := _NOT_UTF8.search(text.content):
        if yaml:
            raise text.fault("not UTF-8; save it as UTF-8", text.line_at(byte.start()))
        text = text._replace(content=_NOT_UTF8.sub("\ufffd", text.content))  # as in an old comment
    text = text._replace(content=text.content.replace("\r\n", "\n"))
    if not yaml and "\n" not in text.content.strip() and "\r" in text.content.strip():
        raise text.fault("its lines end with a carriage return alone, which Slurm cannot read", 1)
    found = _read_yaml(text) if yaml else [_with_notes(_read_conf(text, includes), text.content)]
    return {
        topology.name: topology
        for topology in found
        if yaml or topology.units or (includes and topology.sizes)
    }


def read_file(text: str, *, yaml: bool, includes: Includes | None = None) -> Topologies:
    """Parse a topology file. Return no topologies if any of it cannot be understood."""
    try:
        return parse_file(Text("", text), yaml=yaml, includes=includes)
    except BadInput:
        return {}


def read_loaded(name: str, text: str) -> Topology:
    switches, blocks, sizes = [], [], set()
    for line in text.splitlines():
        keys = settings(line)
        if "SwitchName" in keys:
            children = expand(keys.get("Switches", ""))
            # An upper switch is shown with all the nodes below it.
            nodes = [] if children else host_names(keys.get("Nodes"))
            switches.append(Switch(keys["SwitchName"], children, nodes))
        elif "BlockName" in keys:
            blocks.append(Block(keys["BlockName"], host_names(keys.get("Nodes"))))
        if re.fullmatch("[1-9][0-9]{0,9}", keys.get("BlockSize", "")):
            sizes.add(int(keys["BlockSize"]))
    return Topology(name, switches=switches, blocks=blocks, sizes=tuple(sorted(sizes)))


def read_partitions(text: str) -> dict[str, dict[str, str]]:
    """Parse the settings of each partition from `scontrol --oneliner show partition`."""
    lines = map(settings, text.splitlines())
    return {keys["PartitionName"]: keys for keys in lines if "PartitionName" in keys}


def settings(line: str) -> dict[str, str]:
    """Parse the `Key=value` words of a line that `scontrol` printed."""
    return {key: value for key, _, value in (word.partition("=") for word in line.split())}


def host_names(hostlist: str | None) -> list[str]:
    return [] if hostlist in (None, "(null)", "NONE", "None assigned") else expand(hostlist or "")


class _Expander:
    """Expands host lists, and applies the limit on names to the whole file, not to each list."""

    def __init__(self) -> None:
        self._room = 2 * MAX_LISTED_NODES  # nodes, and the switches above them

    def __call__(self, hostlist: str | None) -> list[str]:
        names = expand(hostlist or "", self._room)
        self._room -= len(names)
        return names


def _read_conf(text: Text, includes: Includes | None) -> Topology:
    switches, blocks, names = [], [], _Expander()
    sizes: tuple[int, ...] = ()
    for keys, comment, file, number in conf_lines(text, includes):
        name = keys.get("switchname") or keys.get("blockname")
        label = comment.removeprefix(f"{name}=") if comment.startswith(f"{name}=") else ""
        label = json.loads(label) if re.fullmatch(_STRING, label) else label
        try:
            nodes, children = names(keys.get("nodes")), names(keys.get("switches"))
        except BadInput as error:
            raise file.fault(str(error), number) from None
        if re.search(r"\s\w+=", name or ""):
            raise file.fault("the quotes around the name also enclose other settings", number)
        if "blocksizes" in keys:
            if not _SIZES.fullmatch(keys["blocksizes"]):
                raise file.fault("BlockSizes takes numbers, such as 18,36", number)
            sizes = tuple(map(int, re.findall("[0-9]+", keys["blocksizes"])))
        if name and "switchname" in keys:
            switches.append(Switch(name, children, nodes, label))
        elif name:
            blocks.append(Block(name, nodes, label))
        elif keys.keys() != {"blocksizes"}:
            problem = "SwitchName or BlockName is missing; to continue a line, end it with \\"
            raise file.fault(problem, number)
    return Topology(CONF_NAME, switches=switches, blocks=blocks, sizes=sizes)


def is_true(value: str | None) -> bool:
    """Return whether Slurm takes a value of topology.yaml for true."""
    return (value or "").lower() in ("true", "t", "yes", "y", "on", "1")


def _read_yaml(text: Text) -> list[Topology]:
    found = _YamlReader(text).topologies(parse_yaml(text, as_typed=True, aliases=False))
    parts = _ENTRY_START.split(text.content)[1:]
    if len(parts) == len(found):
        found = [_with_notes(topology, part) for topology, part in zip(found, parts, strict=True)]
    # Slurm puts the default first, and then takes the first topology that has a name.
    loaded: dict[str, Topology] = {}
    for topology in sorted(found, key=lambda topology: not topology.default):
        loaded.setdefault(topology.name, topology)
    return [topology for topology in found if loaded[topology.name] is topology]


class _YamlReader:
    """Turns the values of a topology.yaml into topologies, and names the line of each fault."""

    def __init__(self, text: Text) -> None:
        self._text, self._names = text, _Expander()

    def topologies(self, entries: Any) -> list[Topology]:
        if not isinstance(entries, list):
            raise self._text.fault(
                "this is not a topology.yaml: a list in which each entry has `topology`, and "
                "`tree` with `switches`, `block` with `blocks`, or `flat`"
            )
        return [self._topology(entry, (index,)) for index, entry in enumerate(entries)]

    def _topology(self, entry: Any, at: _Place) -> Topology:
        known = ("topology", "cluster_default", "tree", "block", "flat")
        self._check_keys(entry, at, known)
        name = self._name(entry, at, "topology")
        if not entry.keys() - known[:2]:
            raise self._fault(f"topology {name[:80]} has no `tree`, `block` or `flat`", at)
        tree, block = entry.get("tree") or {}, entry.get("block") or {}
        self._check_keys(tree, (*at, "tree"), ("switches",))
        self._check_keys(block, (*at, "block"), ("blocks", "block_sizes"))
        others = [key for key in entry if key not in known and isinstance(entry[key], dict)]
        return Topology(
            name,
            is_true(self._scalar(entry, at, "cluster_default")),
            [
                Switch(*unit)
                for unit in self._units(tree, (*at, "tree", "switches"), "switch", "children")
            ],
            [Block(*unit) for unit in self._units(block, (*at, "block", "blocks"), "block")],
            self._sizes(block.get("block_sizes") or [], (*at, "block", "block_sizes")),
            other_plugin=f"topology/{others[0]}" if others else "",
        )

    def _units(self, body: Any, at: _Place, kind: str, *lists: str) -> Iterator[list[Any]]:
        """Yield the name and the expanded host lists of each switch or block."""
        if not isinstance(items := body.get(at[-1]) or [], list):
            raise self._fault(f"`{at[-1]}` takes a list, with a dash before each {kind}", at)
        for index, item in enumerate(items):
            self._check_keys(item, (*at, index), (kind, *lists, "nodes"))
            members = (self._hosts(item, (*at, index), key) for key in (*lists, "nodes"))
            yield [self._name(item, (*at, index), kind), *members]

    def _check_keys(self, mapping: Any, at: _Place, known: tuple[str, ...]) -> None:
        """Refuse a mistyped key, since Slurm would pass over it and lose what it holds."""
        if not isinstance(mapping, dict):
            raise self._fault(f"expected keys such as `{known[0]}:` here", at)
        for key in sorted(mapping.keys() - known):
            for meant in get_close_matches(key[:40].lower(), known, 1, 0.7):
                problem = f"Slurm ignores the key {key[:40]!r}; did you mean {meant!r}?"
                raise self._fault(problem, (*at, key))

    def _scalar(self, mapping: Any, at: _Place, key: str) -> str:
        if not isinstance(value := mapping.get(key), str | None):
            raise self._fault(f"`{key}` takes one value, such as a name or n[1-4],n9", (*at, key))
        return (value or "").strip()

    def _name(self, mapping: Any, at: _Place, key: str) -> str:
        if not (name := self._scalar(mapping, at, key)):
            raise self._fault(f"this entry has no `{key}:` with its name", at)
        return name

    def _hosts(self, mapping: Any, at: _Place, key: str) -> list[str]:
        hostlist = self._scalar(mapping, at, key)
        try:
            return self._names(hostlist)
        except BadInput as error:
            raise self._fault(str(error), (*at, key)) from None

    def _sizes(self, value: Any, at: _Place) -> tuple[int, ...]:
        sizes = value if isinstance(value, list) else [value]
        if not all(isinstance(size, str) and re.fullmatch("[0-9]{1,10}", size) for size in sizes):
            raise self._fault("`block_sizes` takes a list of numbers, such as [18, 36]", at)
        return tuple(map(int, sizes))

    def _fault(self, problem: str, at: _Place) -> BadInput:
        return self._text.fault(problem, line_of(self._text, at))


def _with_notes(topology: Topology, text: str) -> Topology:
    groups = {name: Group(*json.loads(parts)) for name, parts in _GROUP_NOTE.findall(text)}
    blocks = [block._replace(group=groups.get(block.name)) for block in topology.blocks]
    if labels := {name: json.loads(label) for name, label in _SWITCH_NOTE.findall(text)}:
        switches = [s._replace(label=labels.get(s.name, s.label)) for s in topology.switches]
        topology = replace(topology, switches=switches)
    if note := _ADOPTED.search(text):
        nodes, machines = json.loads(note[1])
        hand_placed = {node: machines.get(node, "") for node in expand(nodes)}
        topology = replace(topology, adopted=True, hand_placed=hand_placed)
    return replace(topology, blocks=blocks, keeps_positions=POSITIONS_NOTE in text)
