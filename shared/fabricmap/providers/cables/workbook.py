"""Reads the sheets of an Excel workbook, each as if it had been saved as CSV."""

import csv
import io
import warnings
from collections.abc import Iterator
from contextlib import closing
from datetime import date
from pathlib import Path
from zipfile import ZipFile

from openpyxl import load_workbook

from fabricmap.plugin import BadInput, Finding, Text
from fabricmap.plugin.cables import MAX_CABLES
from fabricmap.providers.cables.plan import CablePlan
from fabricmap.providers.cables.sheet import NoHeader, read_sheet

_MOST_BYTES = 64 * 2**20  # the limit when unpacked, enough for 100,000 rows of 15 columns
_MOST_COLUMNS = 100
_TOO_LARGE = (
    f"unpacks to over the limit of {_MOST_BYTES // 2**20} MB or {MAX_CABLES:,} rows; save its "
    "cables as CSV"
)


def read_workbook(path: str, plan: CablePlan) -> None:
    """Read every visible sheet that has a header, and name the other sheets in findings."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and other parts not read
            sheets = list(_sheets(path))
    except BadInput:
        raise
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror or 'is not an Excel workbook'}") from None
    except Exception:  # openpyxl passes on the errors of zipfile, of XML and of its own checks.
        problem = "is damaged, has a password, or is not a workbook; save it again as .xlsx or CSV"
        raise BadInput(f"{path}: {problem}") from None
    for text, is_visible in sheets:
        if not is_visible:
            message = (
                f"{text.origin}: left out, because it is hidden. If it lists cables that should "
                "count, unhide it"
            )
            plan.findings.append(Finding("unread", message))
        elif text.content.strip():
            try:
                read_sheet(text, plan)
            except NoHeader as error:
                plan.findings.append(Finding("unread", f"{error}. The sheet is left out"))


def _sheets(path: str) -> Iterator[tuple[Text, bool]]:
    """Yield each sheet as CSV with one line for each row, and whether the sheet is visible."""
    file = Path(path).expanduser()
    with ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
            raise BadInput(f"{path}: {_TOO_LARGE}")
    rows = characters = 0
    with closing(load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state them wrongly.
            content = io.StringIO()
            writer = csv.writer(content, lineterminator="\n")
            for row in sheet.iter_rows(max_col=_MOST_COLUMNS, values_only=True):
                is_empty = row.count(None) == len(row)
                characters += writer.writerow(() if is_empty else map(_cell_text, row))
                if (rows := rows + 1) > MAX_CABLES or characters > _MOST_BYTES:
                    raise BadInput(f"{path}: {_TOO_LARGE}")
            text = Text(f"{path}, sheet {sheet.title!r}", content.getvalue())
            yield text, sheet.sheet_state == "visible"


def _cell_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, date):
        return f"{value:%Y-%m-%d}"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return " ".join(str(value).split())
