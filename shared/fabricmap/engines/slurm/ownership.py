"""Who keeps a topology file, and what we leave in its place when we go."""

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
_CONTENT = re.compile(r"^[ \t]*[^#\s]", re.MULTILINE)

Keeper = Literal["nobody", "fabricmap", "topograph", "other"]


def keeper_of(text: str) -> Keeper:
    if BANNER.strip() in text:
        return "fabricmap"
    if text.startswith((PLACEHOLDER, SEED)) or not _CONTENT.search(text):
        return "nobody"
    return "topograph" if _TOPOGRAPH_BANNER.match(text) else "other"


def all_alike(plugin: str, nodes: Collection[str]) -> Topologies:
    """A loadable topology.conf that prefers no node to another."""
    if plugin == BLOCK:
        blocks = [Block(NO_TOPOLOGY, sorted(nodes))]
        return {CONF_NAME: Topology(blocks=blocks, sizes=(max(1, len(nodes)),))}
    return {CONF_NAME: Topology(switches=[Switch(NO_TOPOLOGY, (), sorted(nodes))])}


def all_flat(names: Collection[str]) -> Topologies:
    """The same for topology.yaml. The names stay, since partitions may refer to them."""
    ordered = sorted(names) or [CONF_NAME]
    return {name: Topology(name, default=name == ordered[0]) for name in ordered}
