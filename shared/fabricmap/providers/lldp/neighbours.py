"""Reads one device's LLDP neighbours, in each form of `lldpctl` and of Cumulus's `nv show`."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from fabricmap.plugin import Lines, Text
from fabricmap.plugin.hosts import HostLines

# Debian keeps lldpctl in /usr/sbin, which is not on the PATH of a login without a profile.
QUERY = ("sh", "-c", "PATH=$PATH:/usr/sbin:/sbin exec lldpctl -f json0")
ANNOTATION = "fabricmap/lldp"

_JSON_START = re.compile(r'\s*+\{\s*+(?:$|"|\})')
_VIA = re.compile(r'lldp\.([^\s"=]+)\.via=.*')
_INTERFACE = re.compile(r'Interface:\s*+([^\s,"]++)(?:, via:.*)?')
_PLAIN_FIELD = re.compile(r"(\w[\w ./()-]*+):\s*+(.*)|-++")
_TABLE_RULE = re.compile(r"[-\u2026]++(?>(?: ++[-\u2026]++)+) *+")
_NAMES = re.compile(r"[\w ./:-]*+")
_MAC = re.compile(r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}", re.IGNORECASE)
_ID_TYPES = ("ifname", "local", "ifalias", "mac", "ip", "unhandled")
_NEEDED_KEYS = ("ChassisID", "SysName", "PortID", "PortDescr")


class Neighbour(NamedTuple):
    port: str  # the local port on which the neighbour is heard
    chassis: str  # empty in the table of `nv show`
    name: str
    far_port: str


class _Field(NamedTuple):
    """A line that was understood, with its key in lldpctl's plain form, or "" if not needed."""

    line: int
    key: str = ""
    value: str = ""


def lldp_lines(text: Text) -> Lines:
    text = text._replace(content=text.content.replace("\xa0", " "))  # as pasted from a web page
    return Lines(text, "output of `lldpctl` or of `nv show interface lldp-detail`", Lines.PROMPT)


def read_neighbours(output: str) -> list[Neighbour]:
    """Read the output of this machine's own lldpctl, or raise ValueError with the reason."""
    lines = lldp_lines(Text("lldpctl", output))
    return neighbours_in(lines, list(lines))


def neighbours_in(lines: Lines, output: HostLines) -> list[Neighbour]:
    """Return the neighbours in one device's lines, and record which lines were used.

    Raise ValueError with the reason if the lines are in no known form.
    """
    for index, (_, line) in enumerate(output):
        if _JSON_START.match(line):
            return _read_json(lines, output[index:])
        if _VIA.fullmatch(line.strip()):
            return list(_records(lines, _keyvalue_fields(output[index:])))
        if line.strip() == "LLDP neighbors:" or _INTERFACE.fullmatch(line.strip()):
            return list(_records(lines, _plain_fields(output)))
        if index and _TABLE_RULE.fullmatch(line) and "Remote Host" in output[index - 1][1]:
            return list(_read_table(lines, output[index - 1 :]))
    said = " ".join(word for _, line in output[:20] for word in line.split())
    raise ValueError(said[:200] or "it printed nothing")


def _neighbour(port: str, chassis: str, name: str, id_type: str, id_: str, descr: str) -> Neighbour:
    """Name the far port by its id, or by its description if the id is an address."""
    is_address = id_type in ("mac", "ip") or (not id_type and _MAC.fullmatch(id_))
    far_port = id_ if not is_address else "" if " " in descr.strip() else descr
    return Neighbour(*(text.strip() for text in (port, chassis.lower(), name, far_port)))


def _read_json(lines: Lines, output: HostLines) -> list[Neighbour]:
    content = "\n".join(line for _, line in output).lstrip()
    try:
        document, end = json.JSONDecoder().raw_decode(content)
        found = list(_from_json(document["lldp"]) if "lldp" in document else _from_nvue(document))
    except (ValueError, RecursionError):
        raise ValueError("its JSON is damaged or cut short") from None
    except (AttributeError, LookupError, TypeError):
        raise ValueError("its JSON is not that of lldpctl or of `nv show`") from None
    rest_of_line = content[end:].partition("\n")[0].strip()
    for number, _ in output[: content.count("\n", 0, end) + (not rest_of_line)]:
        lines.use(number)
    return found


def _from_nvue(interfaces: Mapping[str, Any]) -> Iterator[Neighbour]:
    if interfaces and not any("lldp" in interface for interface in interfaces.values()):
        raise LookupError
    for own_port, interface in interfaces.items():
        for key, heard in interface.get("lldp", {}).get("neighbor", {}).items():
            chassis, port = heard.get("chassis", {}), heard.get("port", {})
            device = chassis.get("chassis-id", ""), chassis.get("system-name", key)
            yield _neighbour(
                own_port, *device, "", port.get("name", ""), port.get("description", "")
            )


def _from_json(lldp: Any) -> Iterator[Neighbour]:
    if isinstance(lldp, list):  # json0, where everything is a list
        for interface in (lldp[0].get("interface") or ()) if lldp else ():
            chassis, port = interface["chassis"][0], interface["port"][0]
            id_ = port["id"][0]
            name, descr = _first(chassis, "name"), _first(port, "descr")
            yield _neighbour(
                interface["name"], _first(chassis, "id"), name, id_["type"], id_["value"], descr
            )
        return
    listed = lldp.get("interface") or []
    for entry in listed if isinstance(listed, list) else [listed]:
        for own_port, details in entry.items():
            name, chassis = "", details["chassis"]
            if "value" not in chassis.get("id", {}):  # it is keyed by the name, if there is one
                ((name, chassis),) = chassis.items()
            id_, descr = details["port"]["id"], details["port"].get("descr", "")
            yield _neighbour(
                own_port, chassis["id"]["value"], name, id_["type"], id_["value"], descr
            )


def _first(part: Mapping[str, Any], key: str) -> Any:
    return part[key][0].get("value", "") if part.get(key) else ""


def _keyvalue_fields(output: HostLines) -> Iterator[_Field]:
    prefix = ""
    for number, line in output:
        key, equals, value = line.strip().partition("=")
        part, _, detail = key.removeprefix(prefix).partition(".")
        if via := _VIA.fullmatch(line.strip()):
            prefix = f"lldp.{via[1]}."
            yield _Field(number, "Interface", via[1])
        elif not (equals and key.startswith(prefix)) or '"' in key:
            continue
        elif part in ("chassis", "port") and detail in _ID_TYPES:
            yield _Field(number, f"{part.title()}ID", f"{detail} {value}")
        else:
            plain = {("chassis", "name"): "SysName", ("port", "descr"): "PortDescr"}
            yield _Field(number, plain.get((part, detail), ""), value)


def _plain_fields(output: HostLines) -> Iterator[_Field]:
    """Yield the fields of lldpctl's plain form, ignoring indentation, which a paste may lose.

    Only `SysDescr` and `Time` can continue on further lines.
    """
    key = ""
    for number, line in output:
        if interface := _INTERFACE.fullmatch(line.strip()):
            yield _Field(number, key := "Interface", interface[1])
        elif field := _PLAIN_FIELD.fullmatch(line.strip()):
            if field[1] != "Interface":
                yield _Field(number, key := field[1] or "", field[2] or "")
        elif key in ("SysDescr", "Time"):
            yield _Field(number)
        if key == "Time" and not line.strip().startswith("Time:"):
            key = ""


def _records(lines: Lines, fields: Iterable[_Field]) -> Iterator[Neighbour]:
    """Group fields into neighbours. The lines of an incomplete neighbour stay unread."""
    records: list[dict[str, _Field]] = [{}]
    for field in fields:
        if field.key not in ("Interface", *_NEEDED_KEYS):
            lines.use(field.line)
        elif '"' not in field.value or (field.key == "PortDescr" and " " in field.value):
            if field.key == "Interface" or field.key in records[-1]:
                records.append({})
            records[-1][field.key] = field
    for record in records:
        values = {key: field.value for key, field in record.items()}
        chassis = values.get("ChassisID", "").partition(" ")[2]
        id_type, _, id_ = values.get("PortID", "").partition(" ")
        if chassis and id_ and "Interface" in values:
            for field in record.values():
                lines.use(field.line)
            name, descr = values.get("SysName", ""), values.get("PortDescr", "")
            yield _neighbour(values["Interface"], chassis, name, id_type, id_, descr)


def _read_table(lines: Lines, output: HostLines) -> Iterator[Neighbour]:
    """Read `nv show interface lldp`, whose columns are as wide as the dashes below its header."""
    (header_line, header), (rule_line, rule), *rows = output
    starts = [dashes.start() for dashes in re.finditer(r"\S+", rule)]
    spans = list(pairwise([*starts, None]))
    titles = [header[start:end].strip() for start, end in spans]
    if not {"Interface", "Type", "Remote Host", "Remote Port"}.issubset(titles):
        raise ValueError("its table is not that of `nv show interface lldp`")
    lines.use(header_line)
    lines.use(rule_line)
    for number, line in rows:
        cells = dict(zip(titles, (line[start:end].strip() for start, end in spans), strict=True))
        port, name = cells["Interface"].removeprefix("+ "), cells["Remote Host"]
        is_aligned = not any(line[start - 1 : start].strip() for start in starts[1:])
        is_whole = (port and cells["Type"]) or not (port or name)  # or it continues a row
        if "\u2026" in port + name + cells["Remote Port"]:
            lines.leave_out(number, "`nv show` has cut a name short; save `lldp-detail` instead")
        elif is_aligned and is_whole and _NAMES.fullmatch(port + name + cells["Remote Port"]):
            lines.use(number)
            if name:
                yield _neighbour(port, "", name, "", cells["Remote Port"], "")


def encode_annotation(neighbours: list[Neighbour]) -> str:
    return json.dumps(sorted(neighbours), separators=(",", ":"))


def decode_annotation(text: str) -> list[Neighbour]:
    try:
        return [Neighbour(*map(str.strip, fields)) for fields in json.loads(text)]
    except (ValueError, TypeError, RecursionError):
        raise ValueError(f"its annotation {ANNOTATION} is damaged") from None
