"""Names for groups of switches that people recognise: `su02` for `su02-leaf0` to `su02-leaf7`."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

# Excludes a switch's factory description, which has spaces.
_PLAIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/-]{0,252}")
_SEPARATOR = re.compile(r"[_.:/-]+")
_NUMBER_AND_SIDE = re.compile(r"[0-9]+[A-Za-z]?$")
# More than this share of a group's names must have a word, so that one replaced switch among eight,
# not yet renamed, changes nothing.
_MOST = 0.75


def group_names(switches: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Derive a name for each group from the names of its switches.

    A group for which no unique name is found is left out.
    """
    candidates = {group: _candidate_names(names) for group, names in switches.items()}
    claims = Counter(candidate for names in candidates.values() for candidate in names)
    return {
        group: own[0]
        for group, names in candidates.items()
        if (own := [w for w in names if claims[w] == 1 and (w == group or w not in switches)])
    }


def _candidate_names(names: Sequence[str]) -> list[str]:
    """Return possible names for a group of switches, best first.

    The first has only the words that they share (`su02`). The second adds the stems of their
    numbered words (`su02-leaf`).
    """
    plain = [_without_domain(name) for name in names if _PLAIN.fullmatch(name)]
    if len(plain) < 2:
        return plain if len(names) == 1 else []
    columns = list(zip(*(_SEPARATOR.split(name) for name in _usual_length(plain)), strict=True))
    words = [_shared(column) for column in columns]
    stems = [
        word or _shared([_NUMBER_AND_SIDE.sub("", cell) for cell in column])
        for word, column in zip(words, columns, strict=True)
    ]
    return list(filter(None, dict.fromkeys(map(_joined, (words, stems)))))


def _without_domain(name: str) -> str:
    return name.partition(".")[0] if name.count(".") > 1 and name[-1].isalpha() else name


def _usual_length(names: list[str]) -> list[str]:
    """Return the names that have the usual number of words, or none if no number is usual."""
    lengths = [str(len(_SEPARATOR.split(name))) for name in names]
    usual = _shared(lengths)
    return [name for name, length in zip(names, lengths, strict=True) if length == usual]


def _shared(words: Sequence[str]) -> str:
    word, count = Counter(words).most_common(1)[0]
    return word if count > _MOST * len(words) else ""


def _joined(words: Iterable[str]) -> str:
    return "-".join(filter(None, words))
