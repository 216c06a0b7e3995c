"""The record of what became of each line."""

import re

import pytest

from fabricmap.plugin import BadInput, Lines, Text
from fabricmap.plugin.hosts import lines_by_host


def messages(lines):
    return [finding.message for finding in lines.findings()]


def test_a_line_that_the_reader_does_not_use_is_named():
    lines = Lines(Text("f", "1\n# note\n\nx\x1b\ny\n2\nTBD\nz"), "a number", irrelevant="#.*")
    assert [number for number, _ in lines.matching(re.compile(r"\d"))] == [1, 6]
    lines.leave_out(7, "it is not decided")
    assert messages(lines) == [
        "f, line 7: left out, because it is not decided",
        "f, lines 4-5, 8: not understood, and left out; expected a number, but found `x\\x1b`",
    ]
    with pytest.raises(BadInput, match="^f, lines 4-5, 8: expected a number$"):
        lines.refuse_unread()
    lines.use(4, 8)
    lines.refuse_unread()


def test_messages_stay_few_and_short_however_many_lines_are_bad():
    lines = Lines(Text("f", "x\n\n" * 1000), "a number")
    assert " 37, 39 and 980 more: " in messages(lines)[0]
    for number, _ in lines:
        lines.leave_out(number, f"reason {number}")
    assert len(messages(lines)) == 21


def test_each_hosts_lines_keep_their_numbers_in_the_file():
    lines = Lines(Text("f", "$ pdsh\nn1: a\nn[1-2]: b\nn2:\n"), "a letter")
    assert lines_by_host(lines) == {"n1": [(2, "a"), (3, "b")], "n2": [(3, "b")]}
    assert [number for number, _ in lines] == [1, 2, 3]


def test_what_follows_a_damaged_banner_belongs_to_no_host():
    rule = "-" * 15
    lines = Lines(Text("f", f"{rule}\nn[1-2] (2)\n{rule}\na\n{rule}\n??\n{rule}\nb\n"), "a letter")
    assert lines_by_host(lines) == {"n1": [(4, "a")], "n2": [(4, "a")]}
    assert [number for number, _ in lines] == [4, 5, 6, 7, 8]
