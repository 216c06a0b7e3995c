"""Damage one line of a good file: the result is the same, or a message names that line.

The damage that is played is in DAMAGE. It breaks a line's form, as a slip in an editor, a bad paste
or another program's output does. Damage that leaves a valid line cannot be noticed by any reader,
and is not played: a changed digit or letter, a last name cut short, or a whole line deleted.
"""

import random
import re

import pytest

from fabricmap.errors import BadInput
from fabricmap.inputs.text import Text
from tests.inputs.line_readers import READERS

NOISE = ["Connection reset by peer", "?? ~~ ??", "<<<<<<< HEAD", "\ufffd\ufffd\ufffd"]


def before_a_word(line, rng, inserted):
    at = rng.choice([word.start() for word in re.finditer(r"\w+", line)] or [0])
    return line[:at] + inserted + line[at:]


DAMAGE = {
    "overwritten": lambda line, rng: rng.choice(NOISE),
    "noise in front": lambda line, rng: f"\ufffd\ufffd{line}",
    "stray quote": lambda line, rng: before_a_word(line, rng, '"'),
    "cut in its first word": lambda line, rng: re.match(r"\W*\w{0,2}", line)[0],
    "punctuation lost": lambda line, rng: re.sub(r"\W+", "", line) or "x",
}


def lines_named(messages):
    """Returns the numbers in words such as `line 3` and `lines 3, 7-9`."""
    named = set()
    for listed in re.findall(r"\blines? (\d+(?:(?:-|, )\d+)*)", "\n".join(messages)):
        for low, high in re.findall(r"(\d+)(?:-(\d+))?", listed):
            named.update(range(int(low), int(high or low) + 1))
    return named


@pytest.mark.parametrize("name", READERS)
def test_a_damaged_line_changes_nothing_or_is_named(name):
    reader, rng = READERS[name], random.Random(name)
    right, messages = reader.read(Text("saved", reader.good))
    assert right and not lines_named(messages)
    assert reader.cannot_notice.keys() < DAMAGE.keys()
    lines, unnoticed = reader.good.split("\n"), []
    for number, line in enumerate(lines, 1):
        for kind, damage in DAMAGE.items():
            if not line.strip() or kind in reader.cannot_notice:
                continue
            for damaged in sorted({damage(line, rng) for _ in range(3)}):
                content = "\n".join([*lines[: number - 1], damaged, *lines[number:]])
                try:
                    result, messages = reader.read(Text("saved", content))
                except BadInput as error:
                    result, messages = None, [str(error)]
                if result != right and number not in lines_named(messages):
                    unnoticed.append(f"{kind}, line {number}: {damaged!r} gave {messages}")
    assert not unnoticed, "\n".join(unnoticed[:12])
