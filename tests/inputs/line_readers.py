"""The table of readers that test_damaged_lines.py damages. Add a row for each form that is read."""

from collections.abc import Callable
from typing import NamedTuple

from fabricmap.providers.infiniband.names import parse_name_map


class Reader(NamedTuple):
    """One form of input.

    Attributes:
        good: A small file that is read without a message. Every line of it gets damaged.
        read: Takes a `Text`, and returns the result and the messages for the user, or raises
            BadInput. Results are compared with `==`.
        cannot_notice: For each kind of damage that leaves a valid file in this form, why it does.
    """

    good: str
    read: Callable
    cannot_notice: dict[str, str] = {}


def with_findings(read):
    """Adapts a function that returns its result and a list of findings."""

    def adapted(text):
        result, findings = read(text)
        return result, [finding.message for finding in findings]

    return adapted


READERS = {
    "node name map": Reader(
        '# GUID name\n0x0002c90300080e84 "node1"\n0x0002c90300080e88 "node2 mlx5_0"\n',
        with_findings(parse_name_map),
    ),
}
