"""Slurm's host list grammar, in both directions."""

import re
from collections.abc import Iterable, Iterator
from math import prod

from fabricmap.errors import BadInput
from fabricmap.limits import MAX_NAME_LENGTH, MAX_NODES

_DIGITS = "0123456789"
_LONGEST_NUMBER = 18  # Slurm silently clamps numbers that overflow 64 bits
_LONGEST_RANGE = 65_536  # Slurm refuses more in one range
_TERM = re.compile(r"(?>(?:[^\s,\[\]]++|\[[^\[\]]*+\])+)|([\[\]])")
# A name that ends in a hexadecimal id is written whole, so that grep can find it.
_HEX_ID = re.compile(r"(?:^|[^0-9A-Za-z]|0x)[0-9A-Fa-f]{12,}$")
_BRACKETS = re.compile(r"\[([^\]]*)\]")
_RANGE = re.compile(rf"\s*([0-9]{{1,{_LONGEST_NUMBER}}})(?:-([0-9]{{1,{_LONGEST_NUMBER}}}))?\s*")

_Ranges = list[tuple[range, int]]  # each range with its zero-padded width


def expand(hostlist: str, limit: int = MAX_NODES) -> list[str]:
    """Expand a host list such as `r[1-2]n[08-09],login` to its names.

    A list of more than `limit` names is refused before they are made.
    """
    names: list[str] = []
    for _, texts, brackets in _parse(hostlist, limit):
        stems = texts[:1]
        for ranges, text in zip(brackets, texts[1:], strict=True):
            tails = [str(n).zfill(width) + text for numbers, width in ranges for n in numbers]
            stems = [stem + tail for stem in stems for tail in tails]
        names += stems
    return names


def count_hosts(hostlist: str) -> int:
    """Count the names in a host list without making them. Raise the same errors as `expand`."""
    return sum(size for size, _, _ in _parse(hostlist, MAX_NODES))


def _parse(hostlist: str, room: int) -> Iterator[tuple[int, list[str], list[_Ranges]]]:
    """Yield each term's number of names, its literal texts, and the ranges between those texts."""
    for found in _TERM.finditer(hostlist):
        if found[1]:
            raise BadInput(f"host list {hostlist[:80]!r} has an unmatched {found[1]!r}")
        term = found[0]
        parts = _BRACKETS.split(term)
        texts = parts[::2]
        brackets = [[_parse_range(item, term) for item in part.split(",")] for part in parts[1::2]]
        widths = sum(max(max(w, len(str(r[-1]))) for r, w in ranges) for ranges in brackets)
        if sum(map(len, texts)) + widths > MAX_NAME_LENGTH:
            raise BadInput(f"name {term[:80]!r} is over the limit of {MAX_NAME_LENGTH} characters")
        size = prod(sum(len(numbers) for numbers, _ in ranges) for ranges in brackets)
        if (room := room - size) < 0:
            raise BadInput(f"host list {term[:80]!r} goes over the limit of {MAX_NODES:,} nodes")
        yield size, texts, brackets


def _parse_range(item: str, term: str) -> tuple[range, int]:
    found = _RANGE.fullmatch(item)
    numbers = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
    if not found or not numbers:
        raise BadInput(f"host list {term[:80]!r} has a bad range {item[:40]!r}; write it as 1-8")
    return numbers, len(found[1])


def compress(names: Iterable[str]) -> str:
    """Return a host list that Slurm expands to exactly these names, whatever their order."""
    ordered = sorted(set(names))
    return _one_run(ordered) or ",".join(_terms(ordered))


def abbreviate(names: Iterable[str], most: int = 400) -> str:
    """Return a host list for a message, cut short at about `most` characters."""
    distinct = set(names)
    text = compress(distinct)
    return text if len(text) <= most else f"{text[:most]}... ({len(distinct):,} in all)"


def _one_run(ordered: list[str]) -> str:
    """Compress names that form one range, such as `n[01-18]`, or else return "".

    This is a fast path for the usual rack, which avoids splitting every name.
    """
    if not 1 < len(ordered) <= _LONGEST_RANGE or len(set(map(len, ordered))) > 1:
        return ""
    if _HEX_ID.search(ordered[0]):
        return ""
    prefix = ordered[0].rstrip(_DIGITS)
    first, last = ordered[0][len(prefix) :], ordered[-1][len(prefix) :]
    if not (0 < len(first) <= _LONGEST_NUMBER and ordered[-1].startswith(prefix)):
        return ""
    # The first and the last name have the prefix, so all names that sort between them do too.
    tails = "".join([name[len(prefix) :] for name in ordered])
    if tails.strip(_DIGITS) or int(last) - int(first) + 1 != len(ordered):
        return ""
    return f"{prefix}[{first}-{last}]"


def _terms(names: list[str]) -> Iterator[str]:
    tails_of: dict[str, list[str]] = {}
    for name in names:
        prefix = name.rstrip(_DIGITS)
        if len(name) - len(prefix) > _LONGEST_NUMBER:
            prefix = name
        tails_of.setdefault(prefix, []).append(name[len(prefix) :])
    for prefix, tails in sorted(tails_of.items()):
        if "" in tails:
            tails.remove("")
            yield prefix
        if len(tails) == 1 or (tails and _HEX_ID.search(prefix + tails[0])):
            yield from (prefix + tail for tail in tails)
        elif tails:
            yield f"{prefix}[{','.join(_runs(tails))}]"


def _runs(tails: list[str]) -> Iterator[str]:
    ordered = sorted(zip(map(int, tails), map(len, tails), tails, strict=True))
    low, width, first = ordered[0]
    high, last = low, first
    for number, length, tail in ordered[1:]:
        # The low bound sets the width: 09-10 and 9-10 are runs, 8-09 is not.
        same_width = length == width or (length > width and tail[0] != "0")
        if number != high + 1 or not same_width or number - low >= _LONGEST_RANGE:
            yield first if low == high else f"{first}-{last}"
            low, width, first = number, length, tail
        high, last = number, tail
    yield first if low == high else f"{first}-{last}"


def natural_key(name: str) -> list[str | tuple[int, str]]:
    """Return a sort key that puts `n2` before `n10`."""
    parts = re.split("([0-9]+)", name)
    return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else p for i, p in enumerate(parts)]
