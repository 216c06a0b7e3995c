"""Tells who owns a topology file, and makes the neutral file that `unpublish` leaves."""

import re
from collections.abc import Collection
from typing import Literal

from fabricmap.engines.slurm.topology import (
    BLOCK,
    CONF_NAME,
    NO_TOPOLOGY,
    Block,
    Switch,
    Topologies,
    Topology,
)

BANNER = "# Written by fabricmap, which overwrites changes made here.\n"
PLACEHOLDER = "# Left by `fabricmap unpublish` so that Slurm can start. Replace it freely.\n"
SEED = "# fabricmap replaces this file."  # an operator's, with which a new cluster starts
_TOPOGRAPH_BANNER = re.compile(r"\n#+\n#.*\n#.*plugin.*\n#+\n")
_CONTENT = re.compile(r"(?:^|\r)[ \t]*[^#\s]", re.MULTILINE)
# What `unpublish` writes below the placeholder's banner. Any other line is somebody's own.
_NEUTRAL_LINES = re.compile(
    rf"(?>(?:(?:(?:Switch|Block)Name={NO_TOPOLOGY}(?: Nodes=\S++)?|BlockSizes=[0-9]++"
    r'|- topology: ".*"|  cluster_default: \w++|  flat: true|)\n)*)'
)

Owner = Literal["nobody", "fabricmap", "topograph", "other"]


def owner_of(text: str) -> Owner:
    """Return who wrote a topology file, judging by its banner. An empty file is nobody's."""
    if BANNER.strip() in text and has_content(text):
        return "fabricmap"
    is_neutral = text.startswith(PLACEHOLDER) and _NEUTRAL_LINES.fullmatch(text, len(PLACEHOLDER))
    if is_neutral or text.startswith(SEED) or not has_content(text):
        return "nobody"
    return "topograph" if _TOPOGRAPH_BANNER.match(text) else "other"


def has_content(text: str) -> bool:
    """Return whether a file has anything but comments and blank lines."""
    return bool(_CONTENT.search(text))


def all_alike(plugin: str, nodes: Collection[str]) -> Topologies:
    """Return a topology.conf that Slurm can load, and that prefers no node to another."""
    if plugin == BLOCK:
        blocks = [Block(NO_TOPOLOGY, sorted(nodes))]
        return {CONF_NAME: Topology(blocks=blocks, sizes=(max(1, len(nodes)),))}
    return {CONF_NAME: Topology(switches=[Switch(NO_TOPOLOGY, (), sorted(nodes))])}


def all_flat(names: Collection[str]) -> Topologies:
    """Return a topology.yaml of flat topologies. The names stay, since partitions may use them."""
    ordered = sorted(names) or [CONF_NAME]
    return {name: Topology(name, default=name == ordered[0]) for name in ordered}
