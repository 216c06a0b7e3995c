"""Regular expressions that every supported Python runs alike."""

import re

from tests.rigs import PROJECT


def test_no_group_has_a_possessive_quantifier():
    """Python before 3.11.5, as on Debian 12, keeps the half of such a group that matched.

    An atomic group around the repeat, `(?>(?:...)*)`, means the same and is right there too.
    """
    found = [
        f"{file.relative_to(PROJECT)}:{number}"
        for file in (PROJECT / "shared").rglob("*.py")
        for number, line in enumerate(file.read_text().splitlines(), 1)
        if re.search(r"(?<!\\)\)(?:[*+?]|\{[\d,]+\})\+", line)
    ]
    assert found == []
