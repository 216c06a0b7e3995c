"""Reads topologies back: from a file, whoever wrote it, and from `scontrol show topology`."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fabricmap.engines.slurm.topology import (
    CONF_NAME,
    Block,
    Group,
    Switch,
    Topologies,
    Topology,
)
from fabricmap.errors import BadInput
from fabricmap.graph.hostlist import expand
from fabricmap.inputs.documents import parse_yaml
from fabricmap.inputs.text import Text
from fabricmap.limits import MAX_NODES

_SETTING = re.compile(r'\s*(\w++)\s*=\s*(?:"([^"]*+)"|(\S++))')
_KEYS = {"switchname", "switches", "nodes", "linkspeed", "blockname", "blocksizes"}
_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})*+"'
_GROUP_NOTE = re.compile(rf"^ *# (\S+) holds (\[{_STRING}(?:, {_STRING})?\])$", re.MULTILINE)
_ENTRY_START = re.compile(r"^(?=- )", re.MULTILINE)


def read_file(text: str, *, yaml: bool) -> Topologies:
    """Empty if the text is no topology, or has anything in it that we do not know."""
    try:
        found = _read_yaml(text) if yaml else [_with_groups(_read_conf(text), text)]
    except (BadInput, ValueError, LookupError, TypeError, AttributeError):
        return {}
    return {each.name: each for each in found if yaml or each.switches or each.blocks}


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
    """Holds a whole topology to the limit on names, rather than each of its lists."""

    def __init__(self) -> None:
        self._room = 2 * MAX_NODES  # nodes, and the switches above them

    def __call__(self, hostlist: str | None) -> list[str]:
        names = expand(hostlist or "", self._room)
        self._room -= len(names)
        return names


def _read_conf(text: str) -> Topology:
    switches, blocks, names = [], [], _Expander()
    sizes: tuple[int, ...] = ()
    for keys, comment in _conf_lines(text):
        name = keys.get("switchname") or keys.get("blockname")
        label = comment.removeprefix(f"{name}=") if comment.startswith(f"{name}=") else ""
        label = json.loads(label) if re.fullmatch(_STRING, label) else label
        nodes = names(keys.get("nodes"))
        if "switchname" in keys:
            switches.append(Switch(keys["switchname"], names(keys.get("switches")), nodes, label))
        elif "blockname" in keys:
            blocks.append(Block(keys["blockname"], nodes, label))
        else:
            sizes = tuple(map(int, keys["blocksizes"].split(",")))
    return Topology(CONF_NAME, switches=switches, blocks=blocks, sizes=sizes)


def _conf_lines(text: str) -> Iterator[tuple[dict[str, str], str]]:
    """Each line's settings, and the comment just above it."""
    above = ""
    for line in text.replace("\r\n", "\n").replace("\\\n", "").split("\n"):
        code, _, comment = line.partition("#")
        code, keys, end = code.strip(), {}, 0
        while end < len(code):
            setting = _SETTING.match(code, end)
            if not setting or setting[1].lower() not in _KEYS:
                raise ValueError(code)
            keys[setting[1].lower()], end = setting[2] or setting[3] or "", setting.end()
        if keys:
            yield keys, above
        above = "" if keys else comment.strip()


def _read_yaml(text: str) -> list[Topology]:
    entries = parse_yaml(Text("topology.yaml", text), as_typed=True)
    found = [_read_entry(entry) for entry in entries]
    parts = _ENTRY_START.split(text)[1:]
    if len(parts) != len(found):
        return found
    return [_with_groups(topology, part) for topology, part in zip(found, parts, strict=True)]


def _read_entry(entry: Any) -> Topology:
    tree, block, names = entry.get("tree") or {}, entry.get("block") or {}, _Expander()
    return Topology(
        entry["topology"].strip(),
        (entry.get("cluster_default") or "").lower() in ("true", "yes"),
        [
            Switch(each["switch"].strip(), names(each.get("children")), names(each.get("nodes")))
            for each in tree.get("switches") or ()
        ],
        [
            Block(each["block"].strip(), names(each.get("nodes")))
            for each in block.get("blocks") or ()
        ],
        tuple(map(int, block.get("block_sizes") or ())),
    )


def _with_groups(topology: Topology, text: str) -> Topology:
    groups = {name: Group(*json.loads(parts)) for name, parts in _GROUP_NOTE.findall(text)}
    blocks = [block._replace(group=groups.get(block.name)) for block in topology.blocks]
    return replace(topology, blocks=blocks)
