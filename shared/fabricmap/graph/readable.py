"""Names for groups of switches that people recognise: `su02` for `su02-leaf0` to `su02-leaf7`."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

_PLAIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/-]{0,252}")  # a factory's description has spaces
_SEPARATOR = re.compile(r"[_.:/-]+")
_NUMBER_AND_SIDE = re.compile(r"[0-9]+[A-Za-z]?$")
_MOST = 0.75  # so that one replaced switch among eight, not yet renamed, changes nothing


def group_names(switches: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """From the names of each group's switches. A group with no name of its own is left out."""
    candidates = {group: _candidate_names(names) for group, names in switches.items()}
    claims = Counter(candidate for names in candidates.values() for candidate in names)
    return {
        group: own[0]
        for group, names in candidates.items()
        if (own := [w for w in names if claims[w] == 1 and (w == group or w not in switches)])
    }


def _candidate_names(names: Sequence[str]) -> list[str]:
    """The words that they share; then with the stems of the others: `su02`, `su02-leaf`."""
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
    """Those with as many words as most have, or none if they differ too much."""
    lengths = [str(len(_SEPARATOR.split(name))) for name in names]
    usual = _shared(lengths)
    return [name for name, length in zip(names, lengths, strict=True) if length == usual]


def _shared(words: Sequence[str]) -> str:
    word, count = Counter(words).most_common(1)[0]
    return word if count > _MOST * len(words) else ""


def _joined(words: Iterable[str]) -> str:
    return "-".join(filter(None, words))
