"""One device's output of `lldpctl`, in any of its four forms."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

# Debian keeps it in /usr/sbin, which a login without a shell profile lacks.
QUERY = ("sh", "-c", "PATH=$PATH:/usr/sbin:/sbin exec lldpctl -f json0")
ANNOTATION = "fabricmap/lldp"

_JSON_START = re.compile(r'\{\s*+"lldp"')
_VIA = re.compile(r"^lldp\.(.+)\.via=", re.MULTILINE)
_INTERFACE = re.compile(r"^Interface: *+([^\s,]++), via:", re.MULTILINE)
_FIELD = re.compile(r"^ ++(ChassisID|SysName|PortID|PortDescr): *+(.*)$", re.MULTILINE)
_ID_TYPES = ("ifname", "local", "ifalias", "mac", "ip")


class Neighbour(NamedTuple):
    port: str  # of the device that hears it
    chassis: str
    name: str
    far_port: str


def read_neighbours(output: str) -> list[Neighbour]:
    """Raises ValueError with the reason, for what is not output of lldpctl."""
    if start := _JSON_START.search(output):
        try:
            return list(_from_json(json.JSONDecoder().raw_decode(output, start.start())[0]["lldp"]))
        except (ValueError, RecursionError):
            raise ValueError("its JSON is damaged or cut short") from None
        except (AttributeError, LookupError, TypeError):
            raise ValueError("its JSON is not that of lldpctl") from None
    if _VIA.search(output):
        return list(_from_keyvalue(output))
    if "LLDP neighbors:" in output or _INTERFACE.search(output):
        return list(_from_plain(output))
    raise ValueError(" ".join(output.split())[:200] or "it printed nothing")


def _neighbour(port: str, chassis: str, name: str, id_type: str, id_: str, descr: str) -> Neighbour:
    """A host's port id is its MAC, and the description is then its name."""
    far_port = id_ if id_type not in ("mac", "ip") else "" if " " in descr.strip() else descr
    return Neighbour(*(text.strip() for text in (port, chassis.lower(), name, far_port)))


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


def _from_keyvalue(output: str) -> Iterator[Neighbour]:
    parts = _VIA.split(output)
    for port, record in zip(parts[1::2], parts[2::2], strict=True):
        pairs = (line.removeprefix(f"lldp.{port}.").partition("=") for line in record.split("\n"))
        keys = {key: value for key, _, value in pairs}
        chassis = next((keys[k] for kind in _ID_TYPES if (k := f"chassis.{kind}") in keys), "")
        kind = next((kind for kind in _ID_TYPES if f"port.{kind}" in keys), "")
        id_, descr = keys.get(f"port.{kind}", ""), keys.get("port.descr", "")
        yield _neighbour(port, chassis, keys.get("chassis.name", ""), kind, id_, descr)


def _from_plain(output: str) -> Iterator[Neighbour]:
    parts = _INTERFACE.split(output)
    for port, record in zip(parts[1::2], parts[2::2], strict=True):
        fields = dict(reversed(_FIELD.findall(record)))
        chassis = fields.get("ChassisID", "").partition(" ")[2]
        kind, _, id_ = fields.get("PortID", "").partition(" ")
        name, descr = fields.get("SysName", ""), fields.get("PortDescr", "")
        yield _neighbour(port, chassis, name, kind, id_, descr)


def encode_annotation(neighbours: list[Neighbour]) -> str:
    return json.dumps(sorted(neighbours), separators=(",", ":"))


def decode_annotation(text: str) -> list[Neighbour]:
    try:
        return [Neighbour(*map(str.strip, fields)) for fields in json.loads(text)]
    except (ValueError, TypeError, RecursionError):
        raise ValueError(f"its annotation {ANNOTATION} is damaged") from None
