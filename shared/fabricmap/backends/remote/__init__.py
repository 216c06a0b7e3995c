"""Calls a deployed API, signed with the user's own cloud credentials."""

from collections.abc import Callable

from fabricmap.backends.adapters import load_adapter
from fabricmap.backends.clouds import CLOUDS
from fabricmap.backends.remote.client import TokenSigner, send_signed
from fabricmap.errors import BadInput

_Send = Callable[[str, str, str, dict[str, str], bytes], tuple[int, bytes]]


def call(
    url: str, method: str, path: str, query: dict[str, str], body: bytes = b""
) -> tuple[int, bytes]:
    """Return the API's status and body.

    The URL's host tells the cloud, or a prefix does: `aws+https://`.
    An ARN names a Lambda function.
    """
    if url.startswith("arn:"):
        invoke: _Send = load_adapter(f"{__package__}.aws", "aws").invoke
        return invoke(url, method, path, query, body)
    scheme, _, rest = url.partition("://")
    prefix, _, scheme = scheme.rpartition("+")
    host = rest.partition("/")[0].lower()
    clouds = [c for c in CLOUDS if (c.name == prefix if prefix else host.endswith(c.api_domains))]
    if scheme not in ("http", "https") or not rest or (prefix and not clouds):
        raise BadInput(f"--remote {url[:200]}: should be https://HOST, aws+https://HOST, or an ARN")
    url = f"{scheme}://{rest}"
    if not clouds:
        return send_signed(TokenSigner(), url, method, path, query, body)
    send: _Send = clouds[0].load(f"remote.{clouds[0].name}").send
    return send(url, method, path, query, body)
