"""Removes a site's names, ids and addresses from the output of `doctor`.

No pattern could match every form that a name takes. So a word stays only if fabricmap's own source
code has it, and the configuration does not use it as a name. Any other word becomes a placeholder.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import fabricmap

# A word runs from one space to the next, so that a path, a URL or a host list is one word.
_WORD = re.compile(r"""[^\s`'"(\[{](?:\S*[^\s`'")\]}.,;:?!])?\]?""")
_COUNT_OR_TIME = re.compile(r"\d{1,3}(,\d{3}){0,2}%?|(\d{1,3}[dhms]){1,2}|[\d-]{10}T[\d:.]+Z")
# A word with a digit in our source code may be an example name that a site really uses, so it is
# not public. IAM actions such as ec2:DescribeInstances are the exception.
_MAY_BE_A_NAME = re.compile(r"(?!(ec2|s3):[A-Z]\w+$).*\d")


class Redactor:
    """Replaces each private word, and always with the same placeholder."""

    def __init__(self, private: Iterable[str]) -> None:
        self._public = set(_own_words()) - {word.lower() for word in private}
        self._placeholders: dict[str, str] = {}

    def redact(self, text: str) -> str:
        return _WORD.sub(self._replace, text)

    def _replace(self, found: re.Match[str]) -> str:
        word = found[0]
        if word.lower() in self._public or _COUNT_OR_TIME.fullmatch(word):
            return word
        return self._placeholders.setdefault(word, f"<{len(self._placeholders) + 1}>")


def texts_in(value: object) -> Iterator[str]:
    """Yield each text in a configuration's lists and mappings, apart from their keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def _own_words() -> Iterator[str]:
    """Yield the words of fabricmap's string literals, which all of its messages are made from."""
    for file in Path(fabricmap.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                words = _WORD.findall(node.value)
                yield from (word.lower() for word in words if not _MAY_BE_A_NAME.match(word))
