"""Makes the HTTP calls that no SDK makes, within a limit on time and on the answer's size.

This module uses urllib3 directly, because requests and httpx break the size limit: requests reads
the whole body of a redirect even when told not to follow it, and httpx inflates each compressed
chunk whole. Redirects are followed here, because all three libraries would send a sign-in's body,
and headers such as X-Api-Key, on to another host.
"""

import json
import re
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlencode, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.exceptions import HTTPError, NewConnectionError, SSLError

from fabricmap import __version__
from fabricmap.backends.clock import Deadline, within
from fabricmap.backends.retry import TryAgain, retry_after, retrying
from fabricmap.backends.urls import check_url
from fabricmap.errors import BadInput, OutOfTime, Permanent, Transient
from fabricmap.errors import Refused as Refused
from fabricmap.limits import MAX_INPUT_BYTES

ATTEMPT_SECONDS = 60
_PASSING = frozenset((408, 425, 429, 500, 502, 503, 504))
_PAUSES = (0, 0.5, 1, 2)
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]++-----END CERTIFICATE-----")


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    data: bytes


class Form(dict[str, str]):
    """A body that is sent as a form, not as JSON."""


class HttpClient:
    """A client for the host of `url`, which uses the environment's proxy unless `direct`."""

    def __init__(
        self,
        url: str,
        *,
        ca_file: str | None = None,
        direct: bool = False,
        limit: int = MAX_INPUT_BYTES,
    ) -> None:
        self._pool = _pool_for(url, direct, _trusting(ca_file) if ca_file else None)
        self._pinned_pool = _pinned_pool_for(url, direct, ca_file) if ca_file else None
        self._limit = limit

    def exchange(
        self,
        what: str,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None,
        seconds: float,
    ) -> Answer:
        """Send one request and return the whole answer, whatever its status.

        Raise TryAgain if no whole answer arrives. Each error's message starts with `what`.
        """
        headers = {"Accept-Encoding": "gzip", "User-Agent": f"fabricmap/{__version__}", **headers}
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise BadInput(f"{what}: the value for {name} holds a line break or is not ASCII")
        end = time.monotonic() + seconds

        def send_verified() -> Answer:
            try:
                return send(self._pool)
            except SSLError as error:
                if not (self._pinned_pool and _verification_error(error)):
                    raise
                with suppress(SSLError):  # The first error says more than a wrong fingerprint.
                    return send(self._pinned_pool)
                raise

        def send(pool: urllib3.PoolManager) -> Answer:
            with pool.request(
                method,
                url,
                body=body,
                headers=headers,
                timeout=seconds,
                retries=False,
                redirect=False,
                preload_content=False,
            ) as response:
                data = bytearray()
                while chunk := response.read1(2**18, decode_content=True):
                    data += chunk
                    if len(data) > self._limit:
                        raise Permanent(f"{what}: the answer is over {self._limit:,} bytes")
                    if time.monotonic() > end:
                        raise TimeoutError
                return Answer(response.status, response.headers, bytes(data))

        try:
            # A socket's timeout covers only one read, so it limits neither a slow resolver nor
            # headers that arrive byte by byte.
            return within(seconds, send_verified)
        except (HTTPError, OSError) as error:
            raise TryAgain(f"{what}: {_cause(what, error, seconds)}") from None


class JsonApi:
    """A client for one JSON API, whose errors start with `name`, such as "the NetQ API".

    `headers` go with every call, and may be changed after a sign-in. Any call may be retried, so it
    must be a read or a sign-in. No error quotes an answer's body, in which a server may echo a
    credential. `direct` bypasses the environment's proxy, through which a metadata service would
    describe the wrong machine.
    """

    def __init__(
        self,
        name: str,
        url: str,
        deadline: Deadline,
        *,
        headers: Mapping[str, str] | None = None,
        ca_file: str | None = None,
        denied: str = "check the credentials",
        limit: int = MAX_INPUT_BYTES,
        direct: bool = False,
    ) -> None:
        try:
            self._url = check_url(url).rstrip("/")
        except ValueError as error:
            raise BadInput(f"the address of {name} {error}") from None
        self.name = f"{name} at {urlsplit(self._url).netloc}"
        self.headers = dict(headers or {})
        self._deadline = deadline
        self._denied = denied
        self._client = HttpClient(self._url, ca_file=ca_file, direct=direct, limit=limit)

    def get(self, path: str, query: Mapping[str, Any] | None = None) -> Any:
        return self.call("GET", path, query=query)

    def post(self, path: str, body: Any, query: Mapping[str, Any] | None = None) -> Any:
        return self.call("POST", path, query=query, body=body)

    def call(
        self, method: str, path: str, *, query: Mapping[str, Any] | None = None, body: Any = None
    ) -> Any:
        """Return the answer's JSON, or None for a 204. Query values that are None are omitted."""
        what = f"{self.name}, {method} {path}".rstrip()
        answer = self._fetch(what, method, path, query, body)
        if answer.status == 204:
            return None
        try:
            return json.loads(answer.data)
        except (ValueError, RecursionError):
            cause = "not valid JSON" if answer.data.strip() else "empty"
            raise Transient(f"{what}: the answer is {cause}") from None

    def text(self, path: str) -> str:
        """Fetch a value as plain text, which is how metadata services answer."""
        answer = self._fetch(f"{self.name}, GET {path}".rstrip(), "GET", path, None, None)
        return answer.data.decode(errors="replace")

    def _fetch(
        self, what: str, method: str, path: str, query: Mapping[str, Any] | None, body: Any
    ) -> Answer:
        given = {key: value for key, value in (query or {}).items() if value is not None}
        url = f"{self._url}/{path.lstrip('/')}" if path else self._url
        url += f"?{urlencode(given, doseq=True)}" if given else ""
        for _ in range(4):
            answer = retrying(
                partial(self._attempt, what, method, url, body), _PAUSES, self._deadline
            )
            if answer.status not in (301, 302, 307, 308) or "location" not in answer.headers:
                return self._accepted(what, answer)
            url = _redirected(what, url, answer.headers["location"])
        raise Permanent(f"{what}: redirects again and again")

    def _attempt(self, what: str, method: str, url: str, body: Any) -> Answer:
        try:
            seconds = self._deadline.remaining(ATTEMPT_SECONDS)
        except OutOfTime:
            raise OutOfTime(f"{what}: the step's deadline has passed") from None
        headers, data = {"Accept": "application/json"}, None
        if isinstance(body, Form):
            headers["Content-Type"] = "application/x-www-form-urlencoded"
            data = urlencode(body).encode()
        elif body is not None:
            headers["Content-Type"] = "application/json"
            data = json.dumps(body, separators=(",", ":"), ensure_ascii=False).encode()
        answer = self._client.exchange(what, method, url, headers | self.headers, data, seconds)
        if answer.status in _PASSING:
            raise TryAgain(f"{what}: answered {answer.status}", retry_after(answer.headers) or None)
        return answer

    def _accepted(self, what: str, answer: Answer) -> Answer:
        if answer.status in (401, 403):
            raise Refused(f"{what}: refused with {answer.status}; {self._denied}", answer.status)
        if answer.status >= 300:
            raise Refused(f"{what}: answered {answer.status}", answer.status)
        if answer.data[:1000].removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
            raise Permanent(f"{what}: answered HTML, not JSON; is that a proxy or a login page?")
        return answer


def _trusting(ca_file: str) -> ssl.SSLContext:
    context = urllib3.util.create_urllib3_context()
    try:
        context.load_verify_locations(ca_file)
    except (OSError, ValueError):
        raise BadInput(f"{ca_file}: not a readable file of PEM certificates") from None
    return context


def _pinned_pool_for(url: str, direct: bool, ca_file: str) -> urllib3.PoolManager | None:
    """Return connections that accept exactly the file's first certificate, whatever names it has.

    An appliance such as UFM makes its own certificate, without the subjectAltName that a check of
    the host name needs. The certificate's dates are still checked.
    """
    first = _CERTIFICATE.search(Path(ca_file).read_text("latin-1"))
    if not first:
        return None
    context = _trusting(ca_file)
    context.check_hostname, context.verify_flags = False, ssl.VERIFY_X509_PARTIAL_CHAIN
    return _pool_for(url, direct, context, sha256(ssl.PEM_cert_to_DER_cert(first[0])).hexdigest())


def _pool_for(
    url: str, direct: bool, context: ssl.SSLContext | None, fingerprint: str | None = None
) -> urllib3.PoolManager:
    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    if direct or not proxy or proxy_bypass(parts.netloc):
        return urllib3.PoolManager(ssl_context=context, assert_fingerprint=fingerprint)
    try:
        address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        sign_in = urllib3.make_headers(proxy_basic_auth=unquote(address.auth or "") or None)
        return urllib3.ProxyManager(
            address.url, proxy_headers=sign_in, ssl_context=context, assert_fingerprint=fingerprint
        )
    except ValueError:
        raise BadInput(f"{parts.scheme.upper()}_PROXY is not an http:// or https:// URL") from None


def _redirected(what: str, url: str, location: str) -> str:
    try:
        target = urljoin(url, location)
        here, there = urllib3.util.parse_url(url), urllib3.util.parse_url(target)
    except ValueError:
        raise Permanent(f"{what}: redirects to something that is not a URL") from None
    if (here.scheme, here.netloc) != (there.scheme, there.netloc):
        raise Permanent(
            f"{what}: redirects to {f'{there.scheme}://{there.netloc}'[:100]!r}, where "
            "credentials do not follow; if that is the API, configure that address"
        )
    return target


def _verification_error(error: Exception) -> ssl.SSLCertVerificationError | None:
    reason = error.args[0] if isinstance(error, SSLError) else None
    return reason if isinstance(reason, ssl.SSLCertVerificationError) else None


def _cause(what: str, error: Exception, seconds: float) -> str:
    """Describe a failure that is worth retrying. Raise Permanent for an untrusted certificate."""
    if reason := _verification_error(error):
        raise Permanent(
            f"{what}: its TLS certificate is not trusted ({reason.verify_message}); "
            "name its authority's certificate, or its own, as the CA file"
        ) from None
    if isinstance(error, NewConnectionError):
        return f"cannot connect ({getattr(error.__cause__, 'strerror', None) or 'no route'})"
    if isinstance(error, TimeoutError | urllib3.exceptions.TimeoutError):
        return f"hangs: no whole answer within {seconds:.0f} s"
    if isinstance(error, urllib3.exceptions.ProxyError):
        return "the proxy refused or cannot be reached"
    return "TLS failed" if isinstance(error, SSLError) else "the connection broke"
