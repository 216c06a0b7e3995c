"""Calls a deployed API, signed with the user's own cloud credentials."""

from fabricmap.backends.clouds import CLOUDS
from fabricmap.backends.remote.client import TokenSigner, send_signed
from fabricmap.errors import BadInput


def call(
    url: str, method: str, path: str, query: dict[str, str], body: bytes = b""
) -> tuple[int, bytes]:
    """The API's status and body. The URL's host tells the cloud, or a prefix: `aws+https://`."""
    scheme, _, rest = url.partition("://")
    prefix, _, scheme = scheme.rpartition("+")
    host = rest.partition("/")[0].lower()
    clouds = [c for c in CLOUDS if (c.name == prefix if prefix else host.endswith(c.api_domains))]
    if scheme not in ("http", "https") or not rest or (prefix and not clouds):
        raise BadInput(f"--remote {url[:200]}: should be https://HOST, or aws+https://HOST")
    url = f"{scheme}://{rest}"
    if not clouds:
        return send_signed(TokenSigner(), url, method, path, query, body)
    adapter = clouds[0].load(f"remote.{clouds[0].name}")
    answer: tuple[int, bytes] = adapter.send(url, method, path, query, body)
    return answer
