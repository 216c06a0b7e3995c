"""The address of an API, as a parameter."""

from typing import Annotated

import urllib3
from pydantic import AfterValidator


def check_url(url: str) -> str:
    """Return a valid URL, or raise ValueError so that pydantic names the field.

    No message quotes the URL, because it may hold a secret.
    """
    url = url.strip()
    try:
        parts = urllib3.util.parse_url(url)
    except ValueError:
        parts = urllib3.util.Url()
    if parts.scheme not in ("http", "https") or not parts.host or "\\" in url:
        raise ValueError("should be a URL such as https://api.example.com")
    if parts.auth or parts.query is not None or parts.fragment is not None:
        raise ValueError("should be a URL with no user name, password, query or fragment")
    return url


Url = Annotated[str, AfterValidator(check_url)]
"""A URL parameter. Also mark its field, as in `Annotated[Url | None, Need.HOST]`."""


def _encrypted(url: str) -> str:
    if not url.lower().startswith("https://"):
        raise ValueError("should start with https://")
    return url


HttpsUrl = Annotated[Url, AfterValidator(_encrypted)]
