"""Turns an API server's refusals into errors that name their cause."""

import json
import re
from typing import NamedTuple

from fabricmap.backends.kubernetes.api import Conflict, Forbidden, NotServed, Object, Resource
from fabricmap.errors import BadInput, FabricmapError, Permanent, Transient


class Gone(Transient):
    """The object is not there, or another one has its name."""


class Rejected(Permanent):
    """The server refused this one object, and may accept others."""


class Call(NamedTuple):
    verb: str  # as RBAC names it
    resource: Resource
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        where = f" in namespace {self.namespace!r}" if self.namespace else ""
        return f"{self.verb} {self.resource.full_name}{name}{where}"


class Remedies(NamedTuple):
    """Advice for a managed cluster, which is appended to the messages of these errors."""

    denied: str = ""
    unreachable: str = ""


def refusal(call: Call, code: int, body: bytes, denied: str = "") -> FabricmapError:
    status = _status(body)
    details = status.get("details") or {}
    said = " ".join(str(status.get("message", "")).split())[:500]
    message = f"cannot {call}: HTTP {code}{f': {said}' if said else ''}"
    if code == 400 and call.verb == "list" and status.get("reason") == "BadRequest":
        return BadInput(f"cannot {call}: bad selector: {said}")
    if code == 401:
        return Permanent(
            f"cannot {call}: the cluster does not accept our credentials (HTTP 401){denied}"
        )
    if code == 403 and (re.search(r'User ".*" cannot ', said) or not said):
        return Forbidden(f"missing RBAC permission to {call._replace(name='')}: {said or code}")
    if code == 404 and details.get("kind") == "namespaces":
        return Permanent(f"cannot {call}: namespace {call.namespace!r} does not exist")
    if code == 404 and details.get("name"):
        return Gone(message)
    if code == 404 and "." in call.resource.group:
        return NotServed(
            f"the cluster has no CRD {call.resource.full_name} with version "
            f"{call.resource.version}: install or upgrade the program that brings it"
        )
    if code in (409, 422) and re.search(r"UID in (the )?precondition|metadata\.uid", said):
        return Gone(message)
    if code == 409:
        return Conflict(message)
    if code in (408, 410, 429) or code >= 500:
        return Transient(message)
    return Rejected(message)


def _status(body: bytes) -> Object:
    """Parse a Status object, or return {} for anything else, such as a proxy's error page."""
    try:
        status = json.loads(body)
    except ValueError:
        return {}
    return status if isinstance(status, dict) else {}
