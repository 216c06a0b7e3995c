"""The majority rules by which cables become groups."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from itertools import chain
from typing import TypeVar

Member = TypeVar("Member", bound=Hashable)


def connected(neighbours: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """Each vertex, and the smallest one that it is connected to."""
    first_of: dict[str, str] = {}
    for first in sorted(neighbours):
        reached = {first} if first not in first_of else set()
        while reached:
            first_of.update(dict.fromkeys(reached, first))
            around = set(chain.from_iterable(map(neighbours.__getitem__, reached)))
            reached = {vertex for vertex in around if vertex not in first_of}
    return first_of


def group_alike(
    below: Mapping[str, Iterable[Member]], weigh: Callable[[Collection[Member]], int] = len
) -> dict[str, str]:
    """Groups those that share more than half of what is below each, under the smallest id."""
    first_with: dict[frozenset[Member], str] = {}  # a unit's rails have equal sets: compare once
    twin_of = {each: first_with.setdefault(frozenset(below[each]), each) for each in sorted(below)}
    members_of = {first: members for members, first in first_with.items()}
    weights = {first: weigh(members) for first, members in members_of.items()}
    above = defaultdict(list)
    for first, members in members_of.items():
        for member in members:
            above[member].append(first)

    def candidates(first: str) -> set[str]:
        """A match has a member in either half, so one that is everywhere need not be followed."""
        found, rest = set(), weights[first]
        for member in sorted(members_of[first], key=lambda each: len(above[each])):
            if 2 * rest <= weights[first]:
                break
            found.update(above[member])
            rest -= weigh([member])
        return found

    alike = {
        first: [
            other
            for other in candidates(first)
            if 2 * weigh(members & members_of[other]) > max(weights[first], weights[other])
        ]
        for first, members in members_of.items()
    }
    group_of = connected(alike)
    return {each: group_of[first] for each, first in twin_of.items()}


def elect(links: Mapping[str, Counter[str]], last_resorts: Collection[str] = ()) -> dict[str, str]:
    """Each member's group: where most of its links lead, and on a tie the smaller one.

    `links` counts each group's links by member.
    """
    best: dict[str, tuple[bool, int, int, str]] = {}
    for group, members in links.items():
        last, size = group in last_resorts, len(members)
        for member, count in members.items():
            rank = (last, -count, size, group)
            if member not in best or rank < best[member]:
                best[member] = rank
    return {member: rank[-1] for member, rank in best.items()}
