"""One Slurm topology as plain data, whether rendered, read from a file or loaded."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final, NamedTuple

TREE: Final = "topology/tree"
BLOCK: Final = "topology/block"
FLAT: Final = "topology/flat"

CONF_NAME = "default"  # what Slurm calls the topology of topology.conf
# Fabrics that must stay apart cannot share the next two switches, so further ones get names that
# end in -2, -3 and so on.
NO_TOPOLOGY = "no-topology"  # the leaf switch of nodes without a place
COMMON_ROOT = "fabricmap-root"  # the switch above roots whose nodes must be able to share a job
SPACER = "fabricmap-spacer"  # begins the name of a switch that only lengthens a branch
_FILLER = re.compile(rf"{NO_TOPOLOGY}(-[0-9]{{1,6}})?")
_COMMON_ROOT = re.compile(rf"{COMMON_ROOT}(-[0-9]{{1,6}})?")
ADOPTED_NOTE = "# Adopted: names stay, and so do these nodes, which the source has never placed: "
POSITIONS_NOTE = "# These blocks keep their positions, as the adopted file padded them.\n"

Place = tuple[str, ...]  # switch names, closest first; or one block's name
Version = tuple[int, int]


def is_filler(name: str) -> bool:
    """Return whether a switch or block is one that fabricmap makes for nodes without a place."""
    return name.startswith(NO_TOPOLOGY) and bool(_FILLER.fullmatch(name))


def is_common_root(name: str) -> bool:
    """Return whether a switch is one that fabricmap makes to join roots."""
    return bool(_COMMON_ROOT.fullmatch(name))


def is_spacer(name: str) -> bool:
    """Return whether a switch is one that fabricmap adds to keep all leaves at one depth."""
    return name.startswith(SPACER)


def is_reserved(name: str) -> bool:
    """Return whether a switch is fabricmap's own, and so stands for no real one."""
    return is_filler(name) or is_common_root(name) or is_spacer(name)


def without_joints(place: Place) -> Place:
    """Return a place without the common root and the spacers, which only hold the tree together."""
    return tuple(name for name in place if not (is_common_root(name) or is_spacer(name)))


class Group(NamedTuple):
    """The nodes that may share a block."""

    domain: str
    subdomain: str = ""


class Switch(NamedTuple):
    name: str
    children: Sequence[str] = ()
    nodes: Sequence[str] = ()
    label: str = ""  # the source's id, where that is not the name


class Block(NamedTuple):
    name: str
    nodes: Sequence[str] = ()  # empty for a block that is only padding
    label: str = ""
    group: Group | None = None


@dataclass(frozen=True)
class Topology:
    """A tree, a row of blocks, or with neither, flat."""

    name: str = CONF_NAME
    default: bool = False
    switches: Sequence[Switch] = ()
    blocks: Sequence[Block] = ()
    sizes: tuple[int, ...] = ()
    keeps_positions: bool = False  # the site padded its blocks, so none may move
    adopted: bool = False  # it is the site's own, or was mended from that
    hand_placed: Mapping[str, str] | None = None  # node -> machine; None until we have written it
    other_plugin: str = ""  # such as topology/ring, which fabricmap leaves as it is

    @property
    def plugin(self) -> str:
        return TREE if self.switches else BLOCK if self.blocks else self.other_plugin or FLAT

    @cached_property
    def units(self) -> frozenset[str]:
        """Return the names of the topology's switches or blocks."""
        return frozenset([switch.name for switch in self.switches] + [b.name for b in self.blocks])

    @cached_property
    def paths(self) -> Mapping[str, Place]:
        """Return each switch with those above it. Of several parents, Slurm follows the last."""
        parents = {child: switch.name for switch in self.switches for child in switch.children}
        paths = {}
        for switch in self.switches:
            path = {switch.name: None}
            above = switch.name
            while (above := parents.get(above, above)) not in path:  # ends on a cycle too
                path[above] = None
            paths[switch.name] = tuple(path)
        return paths

    @cached_property
    def places(self) -> Mapping[str, Place]:
        places: dict[str, Place] = {}
        for block in self.blocks:
            places.update(dict.fromkeys(block.nodes, (block.name,)))
        for switch in self.switches:
            places.update(dict.fromkeys(switch.nodes, self.paths[switch.name]))
        return places

    @property
    def is_one_filler_block(self) -> bool:
        """Return whether the only block is the filler, whose size says nothing about domains."""
        return [block.name for block in self.blocks] == [NO_TOPOLOGY]

    def has_place(self, node: str) -> bool:
        return not is_filler(self.places.get(node, (NO_TOPOLOGY,))[0])

    def aggregates(self, sizes: Sequence[int], nodes: Collection[str]) -> set[frozenset[str]]:
        """Return the sets of blocks that form a larger block, among those with any of `nodes`.

        That is all that the order of the blocks means to these nodes.
        """
        used = [
            (index, block.name)
            for index, block in enumerate(self.blocks)
            if any(node in nodes for node in block.nodes)
        ]
        found: dict[tuple[int, int], set[str]] = {}
        for size in sizes[1:]:
            for index, name in used:
                found.setdefault((size, index * sizes[0] // size), set()).add(name)
        return {frozenset(names) for names in found.values() if 1 < len(names) < len(used)}


Topologies = Mapping[str, Topology]  # by name, in the file's order


def doubles(small: int, large: int) -> bool:
    """Return whether `large` is `small` times 2, 4, 8 and so on."""
    return 0 < small < large and large % small == 0 and (large // small).bit_count() == 1
