"""Reads a sheet with a row for each cable, as CVT, UFM, NetBox or `cables --csv` writes it."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from fabricmap.plugin import BadInput, Lines, Text
from fabricmap.providers.cables.plan import CablePlan, End, Place

# Each column's headers, in lower case and with only their letters.
_HEADERS = {
    "a": ("a", "anode", "anodename", "startdevice", "fieldsstartdevice", "devicea", "sideadevice"),
    "a_port": ("aport", "startport", "terminationa", "sideaname"),
    "a_type": ("atype", "sideatype"),
    "b": ("b", "znode", "znodename", "enddevice", "deviceb", "sidebdevice"),
    "b_port": ("bport", "zport", "endport", "terminationb", "sidebname"),
    "b_type": ("btype", "ztype", "sidebtype"),
    "speed": ("speed",),
    "protocol": ("protocol",),
    "type": ("type", "linktype", "cabletype"),
    "status": ("status", "state"),
}
_COLUMN_OF = {header: column for column, headers in _HEADERS.items() for header in headers}
_NEEDED = ("a", "a_port", "b", "b_port")
_MOST_TITLE_LINES = 50

_IS_HOST = {"host": True, "server": True, "switch": False}
_PANEL_PORTS = ("dcim.frontport", "dcim.rearport")
# The type of a cable, or of one of its ends, that is not part of the fabric.
_OTHER_KIND = re.compile(
    r"nvlink|power|pdu|console|serial|dcim\.(?:power|console)\w+|circuits\.\w+"
)
_OTHER_PORT = re.compile(r"(?:psu|power|console)[ -]?\w?", re.IGNORECASE)
_NOT_IN_USE = re.compile(
    r"planned|decommission(?:ed|ing)|disabled|disconnected|removed|retired|cancell?ed"
)
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")  # `#N/A` and `#REF!` are failed formulas.
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?-[A-Z][a-z]{2}|[A-Z][a-z]{2}-\d\d")
_LABEL = re.compile(r" \([^()]*+\)")
# Matches the quote that an export puts before a cell to keep it from running as a formula.
_GUARDED = re.compile(r"""(?:^|(?<=;))'(?=[\s'"]*[=+@-])""")


class NoHeader(BadInput):
    """The text has no row that names the columns of a cable's two ends."""


class _Header(NamedTuple):
    delimiter: str
    line: int
    cells: list[str]
    columns: dict[str, int]


def read_sheet(text: Text, plan: CablePlan) -> None:
    """Add each row's cables to the plan. Report a row that gives none, unless it is a title."""
    header, lines = _find_header(text), Lines(text, "a row that names both ends of a cable")
    plan.texts.append(lines)
    for first, last, cells in _rows(text, header.delimiter):
        lines.use(first, last)
        if not any(cells) or cells == header.cells:
            continue
        place = Place(lines, first)
        row = {name: cells[index] for name, index in header.columns.items() if index < len(cells)}
        is_whole = all(map(row.get, _NEEDED))
        if first < header.line or _COMMENT.match(cells[0]):
            if is_whole:
                place.leave_out("it is above the header" if first < header.line else "of its `#`")
        elif not (row.get("a") or row.get("b")):
            place.leave_out("it names no device")
        else:
            _check_cells(cells, row, header, place)
            _add_row(plan, row, header, place)


def _check_cells(cells: list[str], row: Mapping[str, str], header: _Header, place: Place) -> None:
    """Raise BadInput if a quote or a separator has moved the row's cells, or swallowed others."""
    later_lines = (line for cell in cells if "\n" in cell for line in cell.split("\n")[1:])
    if any(line.count(header.delimiter) >= len(_NEEDED) - 1 for line in later_lines):
        raise place.fault("a quote here is closed only on a later line, and hides the rows between")
    if any('"' in cell or "\ufffd" in cell for cell in row.values()):
        raise place.fault("a cell has a stray quote or a damaged letter")
    beyond = "".join(cells[len(header.cells) :])
    if beyond and not beyond.startswith("#"):
        raise place.fault("has more cells than the header; remove a separator, or head the column")
    if row.get("a") and row.get("b") and not row.keys() >= set(_NEEDED):
        raise place.fault("has fewer cells than the header, so it may have been cut short")


def _add_row(plan: CablePlan, row: Mapping[str, str], header: _Header, place: Place) -> None:
    kinds = (row.get(column, "").lower() for column in ("protocol", "type", "a_type", "b_type"))
    if any(map(_OTHER_KIND.fullmatch, kinds)):
        return
    if reason := _why_left_out(row, header):
        place.leave_out(reason)
        return
    near, far = sorted((_ends(plan, row, side, place) for side in "ab"), key=len)
    if len(near) not in (1, len(far)):
        raise place.fault(f"has {len(near)} ports at one end and {len(far)} at the other")
    for index, end in enumerate(far):
        rate = row.get("speed", "")
        plan.add(near[index % len(near)], end, rate, place, splits=len(near) < len(far))


def _why_left_out(row: Mapping[str, str], header: _Header) -> str:
    if _NOT_IN_USE.fullmatch(status := row.get("status", "").lower()):
        return f"its status is {status}"
    for side in "ab":
        port = row.get(f"{side}_port", "")
        if _OTHER_PORT.fullmatch(port):
            return "it is a power or console cable"
        if not row.get(side):
            if not port:
                return "one end is empty"
            if header.cells[header.columns[f"{side}_port"]].lower().startswith("termination"):
                return "one end is on no device, as NetBox's circuits and power feeds are"
    return ""


def _ends(plan: CablePlan, row: Mapping[str, str], side: str, place: Place) -> list[End]:
    """Return the ports at one end of a row, and record the role of their devices."""
    kind = row.get(f"{side}_type", "").lower()
    if not row.get(side):
        raise place.fault(
            "names a port but not its device; unmerge any cells, and fill in each row"
        )
    if kind in _PANEL_PORTS:
        raise place.fault(
            f"ends at the patch panel {row[side][:80]}; give the cable's two far ends, or use the "
            "provider `netbox`, which follows panels"
        )
    if _DATE.fullmatch(row[f"{side}_port"]):
        raise place.fault(
            f"the port {row[f'{side}_port']} is a date, which a spreadsheet makes of a port such "
            "as 1/3; format the column as text, and type the port again"
        )
    devices, ports = _listed(row[side]), _listed(row[f"{side}_port"])
    if len(devices) not in (1, len(ports)):
        raise place.fault("lists several devices, but not a port for each")
    for device in devices if kind in _IS_HOST else ():
        plan.set_role(device, _IS_HOST[kind], place)
    return [(devices[index % len(devices)], port) for index, port in enumerate(ports)]


def _listed(cell: str) -> list[str]:
    """Split a cell into names. NetBox writes `name (label)`, with commas between several."""
    return [_GUARDED.sub("", part.strip()) for part in _LABEL.sub("", cell).split(",")]


def _rows(text: Text, delimiter: str, strict: bool = True) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the first line, the last line and the cells of each row."""
    content = io.StringIO(text.content)
    reader = csv.reader(content, delimiter=delimiter, skipinitialspace=True, strict=strict)
    first = 1
    try:
        for cells in reader:
            yield first, reader.line_num, [cell.strip().replace("\xa0", " ") for cell in cells]
            first = reader.line_num + 1
    except csv.Error as error:
        raise text.fault(
            f"a quote is stray or not closed, or a cell is too long ({error})", first
        ) from None


def _find_header(text: Text) -> _Header:
    """Find the header row and its separator.

    Quotes are parsed leniently here, because a quoted cell is an error under the wrong separator.
    """
    nearest, most = 0, 1  # the line with most of the needed columns, and their number
    top = text._replace(content=text.content[:65_536])
    for delimiter in ",;\t|":
        for line, _, cells in islice(_rows(top, delimiter, strict=False), _MOST_TITLE_LINES):
            columns = _columns([re.sub("[^a-z]", "", cell.lower()) for cell in cells], text, line)
            lacking = [column for column in _NEEDED if column not in columns]
            if not lacking:
                return _Header(delimiter, line, cells, columns)
            if len(_NEEDED) - len(lacking) > most:
                nearest, most = line, len(_NEEDED) - len(lacking)
                lacks = "devices" if {"a", "b"}.intersection(lacking) else "ports"
    if nearest:
        raise text.fault(
            f"the header has no column for each end's {lacks}. From NetBox, export with the "
            "columns Device A, Termination A, Device B and Termination B",
            nearest,
        )
    searched = min(_MOST_TITLE_LINES, top.content.strip().count("\n") + 1)
    raise NoHeader(
        f"{text.origin}: has no header that names both ends of a cable in lines 1-{searched}, such "
        "as `a,a_port,b,b_port` or `A-Node,A-Port,Z-Node,Z-Port`"
    )


def _columns(headers: list[str], text: Text, line: int) -> dict[str, int]:
    # CVT's InfiniBand sheets have a `Name` before the port of each end.
    ports = [
        index
        for index, header in enumerate(headers[1:], 1)
        if header in ("hcaport", "port") and headers[index - 1] == "name"
    ]
    if len(ports) == 2:
        return {"a": ports[0] - 1, "a_port": ports[0], "b": ports[1] - 1, "b_port": ports[1]}
    known = [
        (_COLUMN_OF[header], index) for index, header in enumerate(headers) if header in _COLUMN_OF
    ]
    columns = dict(known)
    for column, index in known if columns.keys() >= set(_NEEDED) else ():
        if columns[column] != index and column in _NEEDED:
            both = f"columns {index + 1} and {columns[column] + 1}"
            raise text.fault(f"{both} are headed alike; rename or remove one", line)
    return columns
