"""Splits a tree into its fabrics: the parts between which no switch lets a job reach."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from fabricmap.engines.slurm.topology import Switch
from fabricmap.engines.slurm.tree import roots_of

T = TypeVar("T", bound=Hashable)


class Fabric(NamedTuple):
    """One connected part of a tree. A site's file can give it several roots, as parallel spines."""

    roots: Sequence[str]
    switches: Sequence[Switch]
    nodes: frozenset[str]

    @property
    def name(self) -> str:
        return self.roots[0] if self.roots else self.switches[0].name

    @property
    def names(self) -> set[str]:
        return {switch.name for switch in self.switches}


class Links(Generic[T]):
    """Sets of things that were linked, directly or through others."""

    def __init__(self) -> None:
        self._next: dict[T, T] = {}

    def leader(self, member: T) -> T:
        """Return the member that stands for the whole set."""
        while (following := self._next.get(member, member)) != member:
            self._next[member] = member = self._next.get(following, following)
        return member

    def link(self, members: Iterable[T]) -> None:
        leaders = list(dict.fromkeys(map(self.leader, members)))
        for leader in leaders[1:]:
            self._next[leader] = leaders[0]


def fabrics_of(switches: Sequence[Switch]) -> list[Fabric]:
    """Return the fabrics in the file's order. A node on two leaves connects them."""
    links = Links[str]()
    for switch in switches:
        links.link((switch.name, *switch.children))
    if len({links.leader(switch.name) for switch in switches}) > 1:
        first_leaf: dict[str, str] = {}
        for switch in switches:
            others = {first_leaf.setdefault(node, switch.name) for node in switch.nodes}
            links.link((switch.name, *others))
    parts = defaultdict(list)
    for switch in switches:
        parts[links.leader(switch.name)].append(switch)
    return [
        Fabric(roots_of(part), part, frozenset[str]().union(*(switch.nodes for switch in part)))
        for part in parts.values()
    ]


def index_by_node(fabrics: Iterable[Fabric]) -> dict[str, int]:
    return {node: index for index, fabric in enumerate(fabrics) for node in fabric.nodes}
