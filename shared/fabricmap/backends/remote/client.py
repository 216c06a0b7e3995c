"""Sends one request to a deployed API. Platforms differ only in their `Signer`."""

import os
from abc import ABC, abstractmethod
from urllib.parse import quote, urlencode, urljoin, urlsplit

from fabricmap.backends.clock import Deadline
from fabricmap.backends.http import Answer, HttpClient
from fabricmap.backends.retry import retrying
from fabricmap.errors import Permanent

SECONDS = 90  # the API function itself stops after 60
_READ_PAUSES = (0, 0.5)  # only a GET is repeated: a POST may have been carried out


class Signer(ABC):
    ca_file: str | None = None  # by default the system's authorities are trusted
    direct = False  # whether to bypass the environment's proxy
    redirects: tuple[int, ...] = ()  # the statuses that are followed

    @abstractmethod
    def headers(self, method: str, url: str, body: bytes) -> dict[str, str]: ...

    def denial(self, answer: Answer) -> str | None:
        """Return advice if the platform refused the caller before the API saw the request."""
        return None


class TokenSigner(Signer):
    """Signs requests to `fabricmap serve` with the bearer token in FABRICMAP_TOKEN."""

    direct = True
    redirects = (301, 302, 303, 307, 308)

    def headers(self, method: str, url: str, body: bytes) -> dict[str, str]:
        token = os.environ.get("FABRICMAP_TOKEN", "").strip()
        return {"Authorization": f"Bearer {token}"} if token else {}


def send_signed(
    signer: Signer, url: str, method: str, path: str, query: dict[str, str], body: bytes
) -> tuple[int, bytes]:
    what, home = f"no answer from {url}", urlsplit(url)[:2]
    encoded = urlencode(query, quote_via=quote)  # a signature needs %20 for a space, not `+`
    address = url.rstrip("/") + path + f"?{encoded}" * bool(query)

    def attempt() -> Answer:
        # Sign only requests to the API's own host. A long answer's URL in the bucket is signed
        # already.
        headers = signer.headers(method, address, body) if urlsplit(address)[:2] == home else {}
        client = HttpClient(address, ca_file=signer.ca_file, direct=signer.direct)
        return client.exchange(what, method, address, headers, body or None, SECONDS)

    for _ in range(4):
        answer = retrying(attempt, _READ_PAUSES if method == "GET" else (), Deadline(SECONDS))
        if answer.status not in signer.redirects or "location" not in answer.headers:
            if remedy := signer.denial(answer):
                raise Permanent(f"{url} refused the call: {remedy}")
            return answer.status, answer.data
        address = urljoin(address, answer.headers["location"])
        if answer.status == 303:
            method, body = "GET", b""
    raise Permanent(f"{url} redirects again and again")
