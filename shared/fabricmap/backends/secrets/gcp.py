"""Google Cloud Secret Manager."""

import base64
import re

import google_crc32c

from fabricmap.backends.gcp import RestApi, default_credentials
from fabricmap.errors import BadInput, Transient

_REFERENCE = re.compile(
    r"projects/[a-z0-9][a-z0-9.:-]*(/locations/(?P<location>[a-z0-9-]+))?"
    r"/secrets/[\w-]+(?P<version>/versions/[\w-]+)?",
    re.ASCII,
)


def fetch(reference: str) -> bytes:
    """Fetch a global or regional secret, at the version that is named or else the latest."""
    named = _REFERENCE.fullmatch(reference)
    if not named:
        raise BadInput(
            "a Secret Manager reference is projects/P[/locations/L]/secrets/S[/versions/V]"
        )
    host = f"secretmanager.{named['location']}.rep" if named["location"] else ""
    version = reference if named["version"] else f"{reference}/versions/latest"
    payload = RestApi("secretmanager", default_credentials()[0], host).call(
        f"read the secret {reference}", "secretmanager.versions.access", f"/v1/{version}:access"
    )["payload"]
    data = base64.b64decode(payload.get("data", ""))
    if "dataCrc32c" in payload and int(payload["dataCrc32c"]) != google_crc32c.value(data):
        raise Transient(f"the secret {reference} was damaged on its way here")
    return data
