"""Keeps a row of blocks as the site padded it.

Slurm forms larger blocks by position, so adding or removing one block gives all later ones other
neighbours. Here no block moves. A block that goes leaves padding. A new block takes padding among
blocks from its own part of the network, or starts a larger block of its own.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

from fabricmap.engines.slurm.topology import Block

Location = tuple[str, ...]  # switches from the top down, then the domain


def fill_slots(
    previous: Sequence[Block],
    blocks: Sequence[Block],
    sizes: Sequence[int],
    paths: Mapping[str, tuple[str, ...]],
) -> list[Block]:
    """Put `blocks` into the row `previous`.

    `paths` has each domain's switches. New padding has no name yet.
    """

    def location(block: Block) -> Location:
        domain = block.group.domain if block.group else ""
        return (*paths.get(domain, ()), domain)

    staying = {block.name: block for block in blocks if block.name}
    # Padding remembers which domain left it, so that the domain gets the position back.
    row = [staying.pop(old.name, old._replace(nodes=())) for old in previous]
    spans = [size // sizes[0] for size in sizes[1:]] or [1]
    occupied = {index: location(block) for index, block in enumerate(row) if block.nodes}
    shared = {span: _shared_locations(occupied, span) for span in spans}
    depths = {span: min(map(len, shared[span].values()), default=0) for span in spans}

    def part(where: Location, span: int) -> tuple[int, Location]:
        """Return the key of the free slots that suit a location.

        If neighbours share no known switch, a slot suits only their own domain.
        """
        return span, where[: depths[span]] or where

    free: dict[tuple[int, Location], deque[int]] = defaultdict(deque)
    unused: dict[int, deque[int]] = defaultdict(deque)  # by largest block, if all of it is padding
    for index in (index for index in range(len(row)) if index not in occupied):
        if span := next((span for span in spans if index // span in shared[span]), 0):
            free[part(shared[span][index // span], span)].append(index)
        else:
            unused[index // spans[-1]].append(index)

    def openings() -> Iterator[int]:
        """Yield the first index of each largest block that is empty, and then of new ones."""
        yield from (slots[0] for slots in unused.values())
        while True:
            yield len(row) + -len(row) % spans[-1]

    starts = openings()
    for block in (block for block in blocks if not block.name or block.name in staying):
        where = location(block)
        if slots := next(filter(None, (free[part(where, span)] for span in spans)), None):
            index = slots.popleft()
        else:
            index = next(starts)
            row += [Block("")] * (index + spans[-1] - len(row))
            for offset in range(1, spans[-1]):
                free[part(where, next(span for span in spans if offset < span))].append(
                    index + offset
                )
        row[index] = block
    return row


def _shared_locations(occupied: Mapping[int, Location], span: int) -> dict[int, Location]:
    """Return the part of their location that the blocks in each larger block share."""
    shared: dict[int, Location] = {}
    for index, where in occupied.items():
        pairs = zip(where, shared.get(index // span, where), strict=False)
        shared[index // span] = tuple(a for a, _ in takewhile(lambda p: p[0] == p[1], pairs))
    return shared
