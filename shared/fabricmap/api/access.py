"""Who may call: the holder of the token, and no web page that a browser happens to show."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from werkzeug.datastructures import Authorization


def is_bearer(authorization: str) -> bool:
    return authorization.partition(" ")[0].lower() == "bearer"


def presents(authorization: str, token: str) -> bool:
    """Whether this header holds it as a bearer token, or, for a browser, as the password."""
    if is_bearer(authorization):  # Werkzeug would take a token with `=` in it for parameters
        presented = authorization.partition(" ")[2].strip().encode("latin-1", errors="replace")
    else:
        parsed = Authorization.from_header(authorization)
        presented = (getattr(parsed, "password", None) or "").encode()
    return hmac.compare_digest(presented, token.encode())


def is_own_origin(origin: str, host: str) -> bool:
    """Only by address or as localhost: any site can point a name of its own at this server."""
    try:
        parts = urlsplit(origin.lower())
        if parts.hostname != "localhost":
            ipaddress.ip_address(parts.hostname or "")
    except ValueError:
        return False
    return parts.netloc == host.lower()
