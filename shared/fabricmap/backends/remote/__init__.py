"""Calls a deployed API, signed with the user's own cloud credentials."""

import os
from collections.abc import Callable
from urllib.parse import urlencode

import urllib3

from fabricmap.backends.adapters import load_adapter
from fabricmap.errors import BadInput, Transient

Send = Callable[[str, str, str, dict[str, str], bytes], tuple[int, bytes]]

_CLOUDS = {".on.aws": "aws", ".run.app": "gcp", ".cloudfunctions.net": "gcp"}
_CLOUDS |= {".oraclecloud.com": "oci"}


def call(
    url: str, method: str, path: str, query: dict[str, str], body: bytes = b""
) -> tuple[int, bytes]:
    """The cloud is told by the URL's host, or by a prefix as in `aws+https://...`."""
    scheme, _, rest = url.partition("://")
    cloud, _, scheme = scheme.rpartition("+")
    if scheme not in ("http", "https") or not rest or cloud not in ("", *_CLOUDS.values()):
        raise BadInput(f"--remote {url[:200]}: should be https://HOST, or aws+https://HOST")
    host = rest.partition("/")[0].lower()
    cloud = cloud or next((name for end, name in _CLOUDS.items() if host.endswith(end)), "")
    send: Send = load_adapter(f"{__name__}.{cloud}", cloud).send if cloud else _send_to_serve
    return send(f"{scheme}://{rest}", method, path, query, body)


def _send_to_serve(
    url: str, method: str, path: str, query: dict[str, str], body: bytes
) -> tuple[int, bytes]:
    token = os.environ.get("FABRICMAP_TOKEN", "").strip()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    address = f"{url.rstrip('/')}{path}?{urlencode(query)}"
    try:
        answer = urllib3.request(method, address, body=body, headers=headers, timeout=60)
    except urllib3.exceptions.HTTPError as error:
        raise Transient(f"cannot reach {url}: {error}") from None
    return answer.status, answer.data
