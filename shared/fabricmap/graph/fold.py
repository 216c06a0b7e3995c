"""Folds cables into a tree by majority, so that a dead or misplaced cable changes no group."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TypeVar

from fabricmap.graph.cables import CableMap, Layer, Wiring
from fabricmap.graph.model import Finding, Graph, Instance, Legend
from fabricmap.graph.readable import group_names
from fabricmap.limits import MAX_TIERS

Member = TypeVar("Member", bound=Hashable)


def connected(neighbours: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """Map each vertex to the smallest vertex of its connected component."""
    first_of: dict[str, str] = {}
    for first in sorted(neighbours):
        reached = {first} if first not in first_of else set()
        while reached:
            first_of.update(dict.fromkeys(reached, first))
            around = set(chain.from_iterable(map(neighbours.__getitem__, reached)))
            reached = {vertex for vertex in around if vertex not in first_of}
    return first_of


def group_alike(
    below: Mapping[str, Iterable[Member]], size_of: Callable[[Collection[Member]], int] = len
) -> dict[str, str]:
    """Group the switches that share more than half of the members below each of them.

    Return each switch's group, which is named by the smallest id in it.
    """
    # Leaves of one unit have the same hosts, so each distinct set is compared only once.
    first_with: dict[frozenset[Member], str] = {}
    twin_of = {
        switch: first_with.setdefault(frozenset(below[switch]), switch) for switch in sorted(below)
    }
    members_of = {first: members for members, first in first_with.items()}
    weights = {first: size_of(members) for first, members in members_of.items()}
    above = defaultdict(list)
    for first, members in members_of.items():
        for member in members:
            above[member].append(first)

    def candidates(first: str) -> set[str]:
        """Return the switches that could share more than half of this switch's members.

        Such a switch has a member in any half of them, so only the rarest half is searched.
        """
        found, rest = set(), weights[first]
        for member in sorted(members_of[first], key=lambda candidate: len(above[candidate])):
            if 2 * rest <= weights[first]:
                break
            found.update(above[member])
            rest -= size_of([member])
        return found

    alike = {
        first: [
            other
            for other in candidates(first)
            if 2 * size_of(members & members_of[other]) > max(weights[first], weights[other])
        ]
        for first, members in members_of.items()
    }
    group_of = connected(alike)
    return {switch: group_of[first] for switch, first in twin_of.items()}


def elect(links: Mapping[str, Counter[str]], last_resorts: Collection[str] = ()) -> dict[str, str]:
    """Assign each member to the group that most of its links lead to.

    `links` counts each group's links by member. On a tie the smaller group wins. A group in
    `last_resorts` wins only if the member has no other.
    """
    best: dict[str, tuple[bool, int, int, str]] = {}
    for group, members in links.items():
        last, size = group in last_resorts, len(members)
        for member, count in members.items():
            rank = (last, -count, size, group)
            if member not in best or rank < best[member]:
                best[member] = rank
    return {member: rank[-1] for member, rank in best.items()}


_OWN_LEAF = "-hosts"  # ends the id of the leaf made for hosts that hang on an upper switch
_OWN_ROOT = "-root"  # ends the id of the root made for a fabric that has no single top
_LEAST_OWN_UPLINKS = 0.8  # the share of a tier's uplinks that must lead to their group's parent


@dataclass
class Switch:
    """A switch and its neighbours, with one list entry for each cable.

    A cable between two switches is listed at both.
    """

    name: str
    hosts: list[str] = field(default_factory=list)
    peers: list[str] = field(default_factory=list)  # ids of switches


Cabling = Mapping[str, Switch]  # by id


def fold(
    cabling: Cabling,
    findings: Iterable[Finding] = (),
    *,
    named: bool = False,
    wiring: Wiring | None = None,
) -> Graph:
    """Fold the switches into a tree of groups, and return each host with its path in that tree.

    A group takes the smallest id among its switches and, if `named`, that switch's name. If
    `wiring` is given, the graph also keeps those of its cables that are in `cabling`.
    """
    tree = _Tree(cabling)
    subnet_of = connected({id_: switch.peers for id_, switch in cabling.items()})
    used: set[str] = set()
    for hosts_on in _fabrics(cabling, subnet_of):
        tree.add_fabric(hosts_on)
        used.update(map(subnet_of.__getitem__, hosts_on))
    paths = {leaf: tuple(tree.path(leaf)) for leaf in set(tree.leaf_of.values())}
    groups = set(chain.from_iterable(paths.values()))
    graph = Graph.of(
        (Instance(host, path=paths[leaf]) for host, leaf in tree.leaf_of.items()),
        [*findings, *tree.findings],
        switch_names={group: tree.name(group) for group in groups if named},
        switches={id_: subnet if subnet in used else "" for id_, subnet in subnet_of.items()},
    )
    cables = tree.cable_map(wiring) if wiring else None
    return replace(graph, legend=Legend(tree.readable_names(groups)), cables=cables)


def _fabrics(cabling: Cabling, subnet_of: Mapping[str, str]) -> Iterable[dict[str, list[str]]]:
    """Split the hosts among the separate fabrics, and return each fabric's hosts by switch."""
    hosts_on = {id_: switch.hosts for id_, switch in cabling.items() if switch.hosts}
    ports = _count(hosts_on, subnet_of)
    if len(ports) < 2:
        return [hosts_on] if hosts_on else []
    # Subnets are rails of one fabric if they reach the same hosts, with as many ports each.
    rails = group_alike({subnet: hosts.items() for subnet, hosts in ports.items()})
    fabric_of = {id_: rails[subnet_of[id_]] for id_ in hosts_on}
    home = elect(_count(hosts_on, fabric_of))
    fabrics: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for id_, fabric in fabric_of.items():
        if own := [host for host in hosts_on[id_] if home[host] == fabric]:
            fabrics[fabric][id_] = own
    return fabrics.values()


def _count(below: Mapping[str, list[str]], group_of: Mapping[str, str]) -> dict[str, Counter[str]]:
    """Count the cables from each group to each member below it."""
    links: dict[str, Counter[str]] = defaultdict(Counter)
    for id_, members in below.items():
        links[group_of[id_]].update(members)
    return links


def _is_striped(links: Mapping[str, Counter[str]], parent_of: Mapping[str, str]) -> bool:
    """Return whether a tier's uplinks are spread over many groups, and not mainly to one parent.

    A director's line cards are cabled like that, and grouping them would mean nothing.
    """
    own = sum(links[group][child] for child, group in parent_of.items() if group in links)
    return own < _LEAST_OWN_UPLINKS * sum(children.total() for children in links.values())


class _Tree:
    def __init__(self, cabling: Cabling) -> None:
        self.leaf_of: dict[str, str] = {}
        self.findings: list[Finding] = []
        self._cabling = cabling
        self._parents: dict[str, str] = {}
        self._sizes = Counter[str]()  # hosts below each group
        self._made: dict[str, str] = {}  # names of the leaves and roots that are not switches
        self._placed: set[str] = set()  # switches that have a tier
        self._group_of: dict[str, str] = {}  # the group of each switch that has a tier
        self._tier_of: dict[str, int] = {}

    def path(self, leaf: str) -> Iterator[str]:
        group: str | None = leaf
        while group is not None:
            yield group
            group = self._parents.get(group)

    def name(self, group: str) -> str:
        return self._made[group] if group in self._made else self._cabling[group].name

    def readable_names(self, groups: Collection[str]) -> dict[str, str]:
        members = defaultdict(list)
        for id_, group in self._group_of.items():
            if group in groups:
                members[group].append(self.name(id_))
        names = group_names(members)
        for root in self._made.keys() - self._group_of.keys():
            if root in groups and (top := names.get(root.removesuffix(_OWN_ROOT))):
                names[root] = top + _OWN_ROOT
        return names

    def cable_map(self, wiring: Wiring) -> CableMap:
        layers = {
            id_: Layer(self._tier_of[id_], self._group_of[id_]) if id_ in self._tier_of else Layer()
            for id_ in self._cabling
            if id_ in wiring.switches
        }
        with_hosts = {id_ for id_, switch in self._cabling.items() if switch.hosts}
        return CableMap.of(wiring, layers, self._parents, with_hosts)

    def add_fabric(self, hosts_on: Mapping[str, list[str]]) -> None:
        tier = self._add_leaves(hosts_on)
        self._group_of.update(tier)
        self._tier_of.update(dict.fromkeys(tier, 0))
        groups = set(tier.values())
        for height in range(1, MAX_TIERS - 1):
            tier = self._add_tier(tier)
            self._tier_of.update(dict.fromkeys(tier, height))
            self._group_of.update(tier)
            groups.update(tier.values())
            if len(set(tier.values())) < 2:  # above a single top there are only empty leaves
                break
        tops = sorted(groups - self._parents.keys())
        if len(tops) > 1:
            self._parents.update(dict.fromkeys(tops, self._make(tops[0], _OWN_ROOT)))

    def _add_leaves(self, hosts_on: Mapping[str, list[str]]) -> dict[str, str]:
        """Assign each host to a group of leaves, and return the group of each leaf."""
        leaves = self._find_leaves(hosts_on)
        self._placed.update(leaves)
        below = {
            id_ if id_ in leaves else self._make(id_, _OWN_LEAF): hosts
            for id_, hosts in hosts_on.items()
        }
        group_of = group_alike(below)
        home = elect(_count(below, group_of))
        self.leaf_of.update(home)
        self._sizes.update(home.values())
        for id_, hosts in below.items():
            if strays := {host for host in hosts if home[host] != group_of[id_]}:
                switch = self._describe(id_ if id_ in leaves else id_.removesuffix(_OWN_LEAF))
                problem = (
                    f"these hosts have a cable that leads to {switch}, outside the group of "
                    "leaves that their other cables lead to"
                )
                advice = (
                    "Jobs are placed by the other cables, so traffic on this one may take a "
                    "longer path. Check where it is plugged in"
                )
                self.findings.append(Finding.about("miscabled", problem, strays, advice))
        return {id_: group for id_, group in group_of.items() if self._sizes[group]}

    def _find_leaves(self, hosts_on: Mapping[str, list[str]]) -> set[str]:
        sizes = {id_: len(set(hosts)) for id_, hosts in hosts_on.items()}
        leaves: set[str] = set()
        for id_ in sorted(sizes, key=lambda group_id: (-sizes[group_id], group_id)):
            neighbours = set(self._cabling[id_].peers)
            known = neighbours & leaves
            mostly_leaves = len(known) >= 2 and 2 * len(known) > len(neighbours)
            # A spine in a three-tier fabric has as many core neighbours as leaves, so it is
            # recognised by having far fewer hosts than those leaves.
            outweighed = sum(sizes[leaf] > 2 * sizes[id_] for leaf in known) >= 2
            if not mostly_leaves and not outweighed:
                leaves.add(id_)
        return leaves

    def _add_tier(self, lower: Mapping[str, str]) -> dict[str, str]:
        """Find the next tier above `lower`, and give each group of `lower` its parent there.

        Both `lower` and the result map the switches of one tier to their groups.
        """
        below = defaultdict(list)
        for id_, group in lower.items():
            for peer in self._peers(id_):
                if peer not in self._placed:
                    below[peer].append(group)
        group_of = group_alike(below, lambda groups: sum(map(self._sizes.__getitem__, groups)))
        links = _count(below, group_of)
        # A leaf without hosts looks like an upper switch that joins nothing and leads nowhere.
        onward = {group_of[id_] for id_ in below if not self._placed.issuperset(self._peers(id_))}
        dead_ends = {group for group in links if len(links[group]) == 1 and group not in onward}
        parent_of = elect(links, dead_ends)
        joining = {group: links[group] for group in links.keys() - dead_ends}
        if not _is_striped(joining, parent_of):
            for group, children in joining.items():
                self._report_strays(group, children, parent_of)
        elif len(joining.keys() & parent_of.values()) > 1:
            merged = dict.fromkeys(joining, min(joining))
            group_of = {id_: merged.get(group, group) for id_, group in group_of.items()}
            parent_of = {child: merged.get(group, group) for child, group in parent_of.items()}
        self._adopt_chained(lower, parent_of)
        self._parents.update(parent_of)
        for child, parent in parent_of.items():
            self._sizes[parent] += self._sizes[child]
        # A switch that only stray cables reached belongs to a higher tier.
        upper = {id_: group for id_, group in group_of.items() if self._sizes[group]}
        self._placed.update(upper)
        return upper

    def _adopt_chained(self, tier: Mapping[str, str], parent_of: dict[str, str]) -> None:
        """Give a group that has no uplink the parent of the neighbouring group that it is cabled
        to.
        """
        beside = defaultdict(list)
        for id_, group in tier.items():
            if group not in parent_of:
                for peer in filter(tier.__contains__, self._peers(id_)):
                    beside[tier[peer]].append(group)
        adopted = dict(parent_of)
        while adopted:
            orphans = {
                group: [neighbour for neighbour in beside[group] if neighbour not in parent_of]
                for group in adopted
            }
            adopted = elect(_count(orphans, parent_of))
            parent_of.update(adopted)

    def _report_strays(self, group: str, links: Counter[str], parent_of: Mapping[str, str]) -> None:
        for child, count in links.items():
            if parent_of[child] != group:
                message = (
                    f"the group of {self._describe(child)} has {count} of its uplinks in the "
                    f"group of {self._describe(group)}, and is placed under "
                    f"{self._describe(parent_of[child])}. Jobs are placed as if those uplinks did "
                    "not exist. Check where they are plugged in"
                )
                self.findings.append(Finding("miscabled", message))

    def _peers(self, id_: str) -> list[str]:
        return [id_.removesuffix(_OWN_LEAF)] if id_ in self._made else self._cabling[id_].peers

    def _make(self, id_: str, ending: str) -> str:
        self._made[id_ + ending] = self.name(id_) + ending
        return id_ + ending

    def _describe(self, id_: str) -> str:
        return f"switch {self.name(id_)!r} ({id_})"
