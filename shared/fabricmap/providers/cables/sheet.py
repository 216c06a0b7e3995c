"""A sheet with a row for each cable, as CVT, UFM, NetBox or `fabricmap cables --csv` head it."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from itertools import islice

from fabricmap.plugin import Text
from fabricmap.plugin.cables import Wiring
from fabricmap.providers.cables.plan import CablePlan

# Each column's headers, in lower case and with only their letters.
_HEADERS = {
    "a": ("a", "anode", "anodename", "startdevice", "devicea", "sideadevice"),
    "a_port": ("aport", "startport", "terminationa", "sideaname"),
    "a_type": ("atype", "sideatype"),
    "b": ("b", "znode", "znodename", "enddevice", "deviceb", "sidebdevice"),
    "b_port": ("bport", "zport", "endport", "terminationb", "sidebname"),
    "b_type": ("ztype", "sidebtype"),
    "speed": ("speed",),
    "protocol": ("protocol",),
    "status": ("status",),
}
_COLUMN_OF = {header: column for column, headers in _HEADERS.items() for header in headers}
_NEEDED = {"a", "a_port", "b", "b_port"}
_IS_HOST = {"host": True, "server": True, "switch": False}
_PANEL_PORTS = ("dcim.frontport", "dcim.rearport")
_MOST_TITLE_LINES = 50
_LABEL = re.compile(r" \([^()]*\)")
_GUARDED = re.compile(r"""(?:^|(?<=;))'(?=[\s'"]*[=+@-])""")  # keeps a formula from running

Row = tuple[int, list[str]]  # with its line


def read_sheet(text: Text) -> Wiring:
    delimiter, first, header, columns = _find_header(text)
    plan = CablePlan(text)
    for line, cells in _rows(text, delimiter):
        if line <= first or not any(cells) or cells == header:
            continue
        row = {name: "".join(cells[index : index + 1]) for name, index in columns.items()}
        if cells[0].startswith("#") or not (row["a"] or row["b"] or row["a_port"]):
            continue
        if row.get("protocol", "").lower() == "nvlink":
            continue
        if row.get("status", "").lower() != "decommissioning":
            _add_row(plan, row, text, line)
    return plan.wiring()


def _add_row(plan: CablePlan, row: Mapping[str, str], text: Text, line: int) -> None:
    sides = []
    for side in "ab":
        if not row[side]:
            raise text.fault("names only one of the cable's two devices; fill in the other", line)
        kind = row.get(f"{side}_type", "").lower()
        if kind in _PANEL_PORTS:
            raise text.fault(
                f"ends at the patch panel {row[side][:80]}; give the cable's two far ends, or "
                "use the provider `netbox`, which follows panels",
                line,
            )
        devices, ports = _listed(row[side]), _listed(row[f"{side}_port"])
        if len(devices) not in (1, len(ports)):
            raise text.fault("lists several devices, but not a port for each", line)
        sides.append(list(zip(devices * len(ports), ports, strict=False)))
        for device in devices if kind in _IS_HOST else ():
            plan.set_role(device, _IS_HOST[kind], line)
    near, far = sorted(sides, key=len)
    if len(near) not in (1, len(far)):
        raise text.fault(f"has {len(near)} ports at one end and {len(far)} at the other", line)
    for a, b in zip(near * len(far), far, strict=False):
        plan.add(a, b, row.get("speed", ""), line, splits=len(near) < len(far))


def _listed(cell: str) -> list[str]:
    """NetBox writes `name (label)`, and commas between several."""
    return [_GUARDED.sub("", part.strip()) for part in _LABEL.sub("", cell).split(",")]


def _rows(text: Text, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text.content), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error:
        raise text.fault(
            "has a cell that never ends; is a quote missing?", reader.line_num
        ) from None


def _find_header(text: Text) -> tuple[str, int, list[str], dict[str, int]]:
    nearly: tuple[int, dict[str, int]] = 0, {}
    top = text._replace(content=text.content[:65_536])
    for delimiter in ",;\t|":
        for line, cells in islice(_rows(top, delimiter), _MOST_TITLE_LINES):
            columns = _columns([re.sub("[^a-z]", "", cell.lower()) for cell in cells], text, line)
            if columns.keys() >= _NEEDED:
                return delimiter, line, cells, columns
            if len(_NEEDED & columns.keys()) > max(1, len(_NEEDED & nearly[1].keys())):
                nearly = line, columns
    if nearly[1]:
        lacks = "devices" if {"a", "b"} - nearly[1].keys() else "ports"
        raise text.fault(
            f"the header has no column for each end's {lacks}. From NetBox, export with the "
            "columns Device A, Termination A, Device B and Termination B",
            nearly[0],
        )
    raise text.fault(
        "is no topology.dot or .topo file, and has no header that names both ends of a cable, "
        "such as `a,a_port,b,b_port` or `A-Node,A-Port,Z-Node,Z-Port`"
    )


def _columns(headers: list[str], text: Text, line: int) -> dict[str, int]:
    if "hcaport" in headers and "port" in headers:  # CVT's InfiniBand sheet repeats its headers
        a, b = headers.index("hcaport"), headers.index("port")
        if a and b and headers[a - 1] == headers[b - 1] == "name":
            return {"a": a - 1, "a_port": a, "b": b - 1, "b_port": b}
    known = [
        (_COLUMN_OF[header], index) for index, header in enumerate(headers) if header in _COLUMN_OF
    ]
    columns = dict(known)
    for column, index in known if columns.keys() >= _NEEDED else ():
        if columns[column] != index and column in _NEEDED:
            both = f"columns {index + 1} and {columns[column] + 1}"
            raise text.fault(f"{both} are headed alike; rename or remove one", line)
    return columns
