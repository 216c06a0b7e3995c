"""What the Oracle Cloud adapters share. Only this file imports without the SDK."""

import re

from fabricmap.errors import BadInput

# No dots: the SDK takes a dotted region for a domain, and would send signed requests there.
REGION_PATTERN = r"^[A-Za-z][A-Za-z0-9-]{1,62}$"
_OCID = re.compile(r"ocid1\.([a-z0-9]+)\.[a-z0-9]+\.([a-z0-9-]*)\.[a-z0-9.]{1,200}")


def region_of(ocid: str, kind: str) -> str:
    """Return the region in an OCID of the given kind. Some kinds have an empty region."""
    match = _OCID.fullmatch(ocid)
    if not match or match[1] != kind:
        raise BadInput(f"{ocid[:120]!r} is not an OCID of the form ocid1.{kind}.REALM.REGION.ID")
    return match[2]
