"""Splits the tables that sacct prints into cells: with a separator, or in fixed width."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, takewhile
from operator import itemgetter
from typing import Any

from fabricmap.plugin import BadInput, Lines, Text, compile_pattern

SAVE = (
    "save `sacct -aXPD -S now-7days "
    "-o JobID,Partition,State,Submit,Start,End,Elapsed,NodeList,AllocTRES,JobName`"
)
_MOST_COLUMNS = 200
_MOST_TITLE_LINES = 50
_HEADER = re.compile(r'["\w|;,\t ]{,8000}')
_RULER = re.compile(r"[- ]*-[- ]*")
_PROMPT = r"[^\s|;,]*[$#%>](?: .*)?|\[[^\]|]*\][$#].*|[|;,\t ]+"
# sacct prints a `|` or a line break in these columns as it is.
_FREE_TEXT = frozenset(
    {"jobname", "submitline", "comment", "admincomment", "systemcomment", "workdir", "constraints"}
    | {"extra", "licenses", "container", "stdin", "stdout", "stderr", "wckey"}
)
_TIME = r"[0-9][^|\n]*|(?i:unknown|none|n/a)|"
_STATES = (
    "boot_fail|cancelled|completed|completing|configuring|deadline|failed|node_fail|out_of_memory|"
    "pending|preempted|requeued|resizing|revoked|running|stopped|suspended|timeout"
)
# What other cells look like, which tells to which column a surplus `|` belongs.
_FORMS = dict.fromkeys(("submit", "eligible", "start", "end", "elapsed", "elapsedraw"), _TIME) | {
    "jobid": r"[0-9][^|\s]*",
    "jobidraw": r"[0-9][^|\s]*",
    "partition": r"[^|\n\[]*",
    "state": rf"(?i:{_STATES})(?: by \S+)?|",
    "nodelist": r"[\w.,\[\]-]+|(?i:none assigned)",
    "nnodes": r"[0-9.]+K?",
    "alloctres": r"[^|\n=]+=[^|\n]*|",
}
_MOST_BREAKS = 20  # in one row's free text


class Table:
    """One saved table.

    Attributes:
        columns: The header's names, in lower case.
        is_fixed_width: Whether cells that are too long were cut short, and end in `+`.
    """

    def __init__(self, text: Text) -> None:
        self.lines = Lines(text, "a row with the header's columns", irrelevant=_PROMPT)
        self._rest = iter(self.lines)
        number, self._header = self._find_header()
        self.lines.use(number)
        self._separator = next((mark for mark in "|\t;," if mark in self._header), "")
        self.is_fixed_width = not self._separator
        self._ruler = ""
        self._split = self._splitter(number)
        self.columns = [name.strip().lower() for name in self._split(self._header)]
        if not self.columns or '"' in "".join(self.columns):
            raise text.fault(f"the header's columns cannot be told apart; {SAVE}", number)
        if len(self.columns) > _MOST_COLUMNS:
            raise text.fault(f"has more than the limit of {_MOST_COLUMNS} columns", number)
        self._has_raw_text = self._separator == "|" and not _FREE_TEXT.isdisjoint(self.columns)
        if self._has_raw_text:
            self._shortest = _pattern(self.columns, ".*?")
            self._longest = _pattern(self.columns, ".*")
            self._beginning = _pattern([*takewhile(_is_plain, self.columns), "jobname"], "")

    def rows(self, wanted: Sequence[str]) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Yield each row's line number and wanted cells. A column that the table lacks gives ""."""
        columns, split, use = self.columns, self._split, self.lines.use
        width = len(columns)
        pick = itemgetter(*(columns.index(name) if name in columns else width for name in wanted))
        begun: list[tuple[int, str]] = []  # the lines of a row whose free text has line breaks
        for number, line in self._rest:
            cells, first = split(line), number
            if begun and (len(begun) > _MOST_BREAKS or self._beginning.match(line)):
                begun = []
            if begun or len(cells) != width:
                if not self._has_raw_text:
                    continue
                begun.append((number, line))
                if not (cells := self._match("\n".join(part for _, part in begun))):
                    continue
                first, begun = begun[0][0], []
                use(first, number)
            use(number)
            if line not in (self._header, self._ruler):  # Joined exports repeat them.
                cells.append("")
                yield first, pick(cells)

    def _find_header(self) -> tuple[int, str]:
        for number, line in islice(self._rest, _MOST_TITLE_LINES):
            names = set(re.findall(r"\w+", line.lower())) if _HEADER.fullmatch(line) else set()
            if "nodelist" in names and names & {"jobid", "jobidraw"}:
                return number, line
            if names & {"jobid", "jobidraw", "nodelist"} and "sacct" not in names:
                raise self.lines.text.fault(f"the header needs JobID and NodeList; {SAVE}", number)
        first = next(iter(self.lines), (None, ""))[0]
        raise self.lines.text.fault(f"expected a header with JobID and NodeList; {SAVE}", first)

    def _splitter(self, header_number: int) -> Callable[[str], list[str]]:
        """Return the function that splits a line, which gives no cells for a malformed one."""
        if self._separator == "|" and not re.search('[" ]', self._header.strip()):
            return lambda line: line.strip().split("|")
        if self._separator:  # as a spreadsheet saves the table
            return partial(_split_quoted, self._separator)
        number, self._ruler = next(self._rest, (header_number, ""))
        if not _RULER.fullmatch(self._ruler):
            problem = f"expected a `|` between the columns, or dashes under the header; {SAVE}"
            raise BadInput(f"{self.lines.text.origin}, lines {header_number}-{number}: {problem}")
        self.lines.use(number)
        widths = [len(dashes) for dashes in self._ruler.split()]
        indent = len(self._ruler) - len(self._ruler.lstrip())
        row = re.compile(b" " * indent + b"".join(b"(.{%d}) " % width for width in widths))
        return partial(_split_fixed, row, indent + sum(widths) + len(widths))

    def _match(self, row: str) -> list[str]:
        """Split a row whose free text has a `|` or a line break, if only one split fits."""
        if not (shortest := self._shortest.fullmatch(row.strip())):
            return []
        cells, others = shortest.groups(), self._longest.fullmatch(row.strip()).groups()
        differing = {name for name, a, b in zip(self.columns, cells, others, strict=True) if a != b}
        return list(cells) if differing.isdisjoint(_FORMS) else []


def _pattern(columns: Sequence[str], free_text: str) -> Any:
    """Compile with RE2, since Python's own engine would try every way to share out the text."""
    forms = (free_text if n in _FREE_TEXT else _FORMS.get(n, r"[^|\n]*") for n in columns)
    return compile_pattern("(?s)" + r"\|".join(f"({form})" for form in forms))


def _is_plain(column: str) -> bool:
    return column not in _FREE_TEXT


def _split_quoted(separator: str, line: str) -> list[str]:
    try:
        rows = csv.reader([line], delimiter=separator, strict=True, skipinitialspace=True)
        return [cell.strip() for cell in next(rows)]
    except csv.Error:
        return []


def _split_fixed(row: re.Pattern[bytes], length: int, line: str) -> list[str]:
    """Cut a line at the ruler's gaps. sacct counts a cell's width in bytes."""
    found = row.fullmatch(line.rstrip().encode(errors="replace").ljust(length))
    return [cell.strip().decode(errors="replace") for cell in found.groups()] if found else []
