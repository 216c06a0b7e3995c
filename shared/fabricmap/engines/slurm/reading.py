"""Reads topologies back: from a file, whoever wrote it, and from `scontrol show topology`."""

import json
import re
from dataclasses import replace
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
from fabricmap.plugin import MAX_LISTED_NODES, BadInput, Text, parse_yaml
from fabricmap.plugin.hosts import expand

_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})*+"'
_GROUP_NOTE = re.compile(rf"^ *# (\S+) holds (\[{_STRING}(?:, {_STRING})?\])$", re.MULTILINE)
_SWITCH_NOTE = re.compile(rf"^ *# (\S+) is ({_STRING})$", re.MULTILINE)
_PAIRS = rf"(?:{_STRING}: {_STRING}(?:, (?=\"))?)*+"
_ADOPTED = re.compile(rf"^ *{ADOPTED_NOTE}(\[{_STRING}, \{{{_PAIRS}\}}\])$", re.MULTILINE)
_SIZES = re.compile(r"(?: *+[0-9]{1,10}+ *+(?:,|$))++")
_ENTRY_START = re.compile(r"^(?=- )", re.MULTILINE)


def parse_file(text: Text, *, yaml: bool, includes: Includes | None = None) -> Topologies:
    """Takes whatever Slurm loads, also a node or a switch in two places. Raises `BadInput`."""
    found = _read_yaml(text) if yaml else [_with_notes(_read_conf(text, includes), text.content)]
    return {
        topology.name: topology
        for topology in found
        if yaml or topology.switches or topology.blocks
    }


def read_file(text: str, *, yaml: bool, includes: Includes | None = None) -> Topologies:
    """Empty if the text is no topology, or has anything in it that we do not know."""
    try:
        return parse_file(Text("", text.replace("\r\n", "\n")), yaml=yaml, includes=includes)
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
    """The settings of each partition in `scontrol --oneliner show partition`."""
    lines = map(settings, text.splitlines())
    return {keys["PartitionName"]: keys for keys in lines if "PartitionName" in keys}


def settings(line: str) -> dict[str, str]:
    """The `Key=value` words of a line that `scontrol` printed."""
    return {key: value for key, _, value in (word.partition("=") for word in line.split())}


def host_names(hostlist: str | None) -> list[str]:
    return [] if hostlist in (None, "(null)", "NONE", "None assigned") else expand(hostlist or "")


class _Expander:
    """Holds a whole file to the limit on names, rather than each of its lists."""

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


def _read_yaml(text: Text) -> list[Topology]:
    entries, names = parse_yaml(text, as_typed=True), _Expander()
    try:
        found = [_read_entry(entry, names) for entry in entries]
    except BadInput as error:
        raise text.fault(str(error)) from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise text.fault(
            "this is not a topology.yaml: a list in which each entry has `topology`, and `tree` "
            "with `switches`, `block` with `blocks`, or `flat`"
        ) from None
    parts = _ENTRY_START.split(text.content)[1:]
    if len(parts) != len(found):
        return found
    return [_with_notes(topology, part) for topology, part in zip(found, parts, strict=True)]


def _read_entry(entry: Any, names: _Expander) -> Topology:
    tree, block = entry.get("tree") or {}, entry.get("block") or {}
    return Topology(
        entry["topology"].strip(),
        (entry.get("cluster_default") or "").lower() in ("true", "yes"),
        [
            Switch(entry["switch"].strip(), names(entry.get("children")), names(entry.get("nodes")))
            for entry in tree.get("switches") or ()
        ],
        [
            Block(entry["block"].strip(), names(entry.get("nodes")))
            for entry in block.get("blocks") or ()
        ],
        tuple(map(int, block.get("block_sizes") or ())),
    )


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
