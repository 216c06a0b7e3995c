"""Decides who may call the API, and what a caller without a token may do."""

import hmac
import ipaddress
import re
from urllib.parse import urlsplit

from werkzeug.datastructures import Authorization

from fabricmap.config import Config
from fabricmap.requests.allow import NotAllowed
from fabricmap.requests.resolve import Work

# These routes only read, or are checked by `refuse_anonymous_writes`. Any other POST changes
# something.
_POSTS_WITHOUT_TOKEN = ("/v1/generate", "/v1/lookup", "/v1/questions")
_GIVE_A_TOKEN = (
    "Give `serve` a token (`auth: {tokenFile: FILE}` or FABRICMAP_TOKEN), and send it as "
    "`Authorization: Bearer TOKEN`. With `auth: none`, anybody who can reach the port may do this"
)


def refuse_anonymous_call(method: str, path: str, host: str) -> None:
    """Raise unless a server without a token may answer this call to any user of its machine."""
    # A web page can point its own domain at loopback (DNS rebinding), and then read the answers.
    if not is_loopback(re.sub(r"^\[|\]?(:[0-9]*)?$", "", host.lower())):
        raise NotAllowed(
            f"without a token, the Host must be localhost or a loopback address. {_GIVE_A_TOKEN}"
        )
    if method == "POST" and path not in _POSTS_WITHOUT_TOKEN:
        raise NotAllowed(f"without a token, a caller may not POST to {path[:100]}. {_GIVE_A_TOKEN}")


def refuse_anonymous_writes(config: Config, work: Work, *, force: bool) -> None:
    """Raise unless a request only asks for text, or refreshes what is configured."""
    if force:
        raise NotAllowed(f"without a token, a request may not be forced. {_GIVE_A_TOKEN}")
    for name, target in work.targets.items():
        if target.destination and name not in config.targets:
            raise NotAllowed(
                f"without a token, a request may not write to {target.destination}. List it under "
                f"`targets`, and send an empty request to refresh it. Or: {_GIVE_A_TOKEN}"
            )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_bearer(authorization: str) -> bool:
    return authorization.partition(" ")[0].lower() == "bearer"


def presents(authorization: str, token: str) -> bool:
    """Return whether the header holds the token, as a bearer token or as a browser's password."""
    if is_bearer(authorization):  # Werkzeug would take a token with `=` in it for parameters
        presented = authorization.partition(" ")[2].strip().encode("latin-1", errors="replace")
    else:
        parsed = Authorization.from_header(authorization)
        presented = (getattr(parsed, "password", None) or "").encode()
    return hmac.compare_digest(presented, token.encode())


def is_own_origin(origin: str, host: str) -> bool:
    """Return whether a browser's Origin header is this server.

    Only an IP address or localhost counts, since any web site can point its domain at this server.
    """
    try:
        parts = urlsplit(origin.lower())
        if parts.hostname != "localhost":
            ipaddress.ip_address(parts.hostname or "")
    except ValueError:
        return False
    return parts.netloc == host.lower()
