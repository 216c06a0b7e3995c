"""Works out which entries change, for the editors of topology.conf and topology.yaml."""

import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from fabricmap.engines.slurm.topology import Block, Switch, Topology
from fabricmap.plugin.hosts import compress, expand

Unit = Switch | Block
_TERM = re.compile(r"(?>(?:[^\s,\[]++|\[[^\]]*+\])+)")


class Arrangement(NamedTuple):
    """How a list of named entries becomes another.

    Attributes:
        staying: The names of the entries that keep their position.
        inserted: The names of the new or moved entries, by the index of the old entry that they
            follow. Those at -1 come before the first.
    """

    staying: set[str]
    inserted: dict[int, list[str]]


def units_of(topology: Topology) -> dict[str, Unit]:
    units: list[Unit] = [*topology.switches, *topology.blocks]
    return {unit.name: unit for unit in units}


def members_of(unit: Unit) -> dict[str, Sequence[str]]:
    """Return the lists of a switch or a block, under their keys in topology.yaml."""
    if isinstance(unit, Block):
        return {"nodes": unit.nodes}
    return {"children": unit.children, "nodes": unit.nodes}


def is_same_unit(one: Unit, other: Unit) -> bool:
    ones, others = members_of(one), members_of(other)
    return ones.keys() == others.keys() and all(set(ones[k]) == set(others[k]) for k in ones)


def is_same_topology(one: Topology, other: Topology) -> bool:
    """Return whether two topologies mean the same to Slurm, however their files are spelt."""
    ones, others = units_of(one), units_of(other)
    return (
        (one.plugin, one.default, one.sizes) == (other.plugin, other.default, other.sizes)
        and [block.name for block in one.blocks] == [block.name for block in other.blocks]
        and ones.keys() == others.keys()
        and all(is_same_unit(unit, others[name]) for name, unit in ones.items())
    )


def arrange(old: Sequence[str], wanted: Topology) -> Arrangement:
    """Find the fewest lines to move or add. `old` has the names of the file's units, in order."""
    if wanted.blocks:
        return _in_order(old, [block.name for block in wanted.blocks])
    # The order of switches is the site's to choose, so a new one goes after its siblings.
    position = {name: index for index, name in enumerate(old)}
    parent = {child: switch.name for switch in wanted.switches for child in switch.children}
    last_below: dict[str, int] = {}
    last_of_tier: dict[bool, int] = {}
    for switch in sorted(wanted.switches, key=lambda switch: position.get(switch.name, -1)):
        if switch.name in position:
            last_of_tier[bool(switch.children)] = position[switch.name]
            if switch.name in parent:
                last_below[parent[switch.name]] = position[switch.name]
    inserted = defaultdict(list)
    for switch in wanted.switches:
        if switch.name not in position:
            fallback = last_of_tier.get(bool(switch.children), len(old) - 1)
            inserted[last_below.get(parent.get(switch.name, ""), fallback)].append(switch.name)
    return Arrangement(position.keys() & wanted.units, inserted)


def _in_order(old: Sequence[str], new: Sequence[str]) -> Arrangement:
    """Arrange blocks, whose order decides which of them form a larger one."""
    staying, inserted = set[str](), {}
    for tag, start, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
        if tag == "equal":
            staying.update(old[start:end])
        else:
            inserted[end - 1] = list(new[first:last])
    return Arrangement(staying, inserted)


def respell(hostlist: str, names: Sequence[str]) -> str:
    """Return a host list of `names` that keeps as much as it can of the site's own spelling."""
    listed, wanted = expand(hostlist), set(names)
    if set(listed) == wanted:
        return hostlist
    if hostlist == compress(listed):
        return compress(wanted)
    added, terms = wanted.difference(listed), []
    for term in _TERM.findall(hostlist):
        own = set(expand(term))
        stem, bracket, _ = term.partition("[")
        joining = {name for name in added if bracket and name.rstrip("0123456789") == stem}
        added -= joining
        terms.append(term if own <= wanted and not joining else compress(own & wanted | joining))
    return ",".join(filter(None, (*terms, compress(added))))


def line_end_of(text: str) -> str:
    return "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
