"""One call to the API server, with its retries, over the `kubernetes` client's connections.

The client's generated API and model classes cost more time than the calls, so they stay unused.
"""

import json
import os
import random
import ssl
import threading
from collections.abc import Mapping
from time import monotonic, sleep
from typing import Any
from urllib.parse import quote, urlencode

from kubernetes.client.rest import RESTClientObject
from urllib3 import BaseHTTPResponse, Timeout
from urllib3.exceptions import HTTPError, SSLError

from fabricmap import __version__
from fabricmap.backends.clock import Deadline
from fabricmap.backends.kubernetes.api import NODE_STATUS, Object
from fabricmap.backends.kubernetes.refusals import Call, Remedies, refusal
from fabricmap.backends.kubernetes.signin import Bearer
from fabricmap.backends.retry import TryAgain, doubling, retry_after, retrying
from fabricmap.errors import BadInput, FabricmapError, OutOfTime, Permanent

CONNECTIONS = 16

_DEFAULT_BURST = 10
_METHODS = {"create": "POST", "patch": "PATCH", "delete": "DELETE"}
_CALL_SECONDS = 65  # the server gives up after 60
_PAUSES = doubling(0.2, 3)
_THROTTLED_PAUSES = doubling(0.2, 19)


class Throttle:
    """A token bucket. Without `KUBE_QPS` the server's own flow control sets the pace."""

    def __init__(self) -> None:
        self._rate = _setting("KUBE_QPS")
        self._burst = max(1.0, _setting("KUBE_BURST") or _DEFAULT_BURST)
        self._tokens = self._burst
        self._counted_at = monotonic()
        self._lock = threading.Lock()

    def delay(self) -> float:
        """Reserve a turn, and return how many seconds to wait for it."""
        if not self._rate:
            return 0
        with self._lock:
            now = monotonic()
            earned = (now - self._counted_at) * self._rate
            self._tokens, self._counted_at = min(self._burst, self._tokens + earned) - 1, now
            return max(0, -self._tokens / self._rate)

    def wait(self, deadline: Deadline) -> None:
        if seconds := self.delay():
            if not deadline.allows(seconds):
                raise OutOfTime("the step ran out of time: KUBE_QPS allows no more calls")
            sleep(seconds)


def _setting(name: str) -> float:
    try:
        value = float(os.environ.get(name, "").strip() or 0)
    except ValueError:
        value = -1
    if not 0 <= value < 1e9:
        raise BadInput(f"{name} should be a positive number, or unset")
    return value


class Transport:
    def __init__(self, settings: Any, deadline: Deadline, remedies: Remedies) -> None:
        self._remedies = remedies
        settings.connection_pool_maxsize = CONNECTIONS
        self.settings = settings
        self._deadline = deadline
        try:
            self._pool = RESTClientObject(settings).pool_manager
        # These errors may quote a password, so their text is dropped.
        except (HTTPError, ImportError, ValueError):
            raise BadInput(
                "the cluster's proxy-url, or HTTPS_PROXY, is not a usable proxy URL"
            ) from None
        self.tls = _tls_context(settings)
        files = dict.fromkeys(("ca_certs", "ca_cert_data", "cert_file", "key_file"))
        self._pool.connection_pool_kw.update(files, ssl_context=self.tls)
        self._throttle = Throttle()
        self._bearer = Bearer(settings, deadline)

    def url(self, call: Call, query: Mapping[str, Any]) -> str:
        resource = call.resource
        plural, _, subresource = resource.plural.partition("/")
        steps = ["namespaces", call.namespace] if call.namespace else []
        steps += plural, "" if call.verb == "create" else call.name, subresource
        path = "/".join(quote(step, safe="") for step in steps if step)
        root = f"{self.settings.host}/{'apis' if resource.group else 'api'}/{resource.api_version}"
        return f"{root}/{path}?{urlencode({k: v for k, v in query.items() if v}, doseq=True)}"

    def headers(self) -> dict[str, str]:
        headers = {"User-Agent": f"fabricmap/{__version__}"}
        if bearer := self._bearer.header():
            headers["Authorization"] = bearer
        return headers

    def send(
        self,
        call: Call,
        query: Mapping[str, Any],
        body: Object | None = None,
        seconds: float = _CALL_SECONDS,
        accept: str = "application/json",
    ) -> BaseHTTPResponse:
        """Send a call with retries, and return the successful answer. A watch's body is unread."""

        def attempt() -> BaseHTTPResponse:
            self._throttle.wait(self._deadline)
            try:
                answer = self._exchange(call, query, body, seconds, accept)
                if answer.status < 300:
                    return answer
                fault = refusal(call, answer.status, answer.data, self._remedies.denied)
            except HTTPError as error:
                if not self._deadline.allows(0):
                    raise OutOfTime(
                        f"cannot {call}: {self.settings.host} did not answer before the step's "
                        "deadline"
                    ) from None
                raise self._unreachable(call, error) from None
            if answer.status != 429 and answer.status < 500:
                raise fault
            asked = retry_after(answer.headers)
            # Add jitter, or all connections would retry at the same moment.
            after = asked and asked * random.uniform(1, 1.25)
            raise TryAgain(str(fault), after, throttled=answer.status == 429)

        return retrying(attempt, _PAUSES, self._deadline, throttled_pauses=_THROTTLED_PAUSES)

    def _exchange(
        self, call: Call, query: Mapping[str, Any], body: Object | None, seconds: float, accept: str
    ) -> BaseHTTPResponse:
        headers = self.headers()
        headers["Accept"] = accept
        if call.verb == "list":
            headers["Accept-Encoding"] = "gzip"
        if body is not None:
            patch = "strategic-merge-patch+" if call.resource == NODE_STATUS else "merge-patch+"
            headers["Content-Type"] = f"application/{patch if call.verb == 'patch' else ''}json"
        is_write = call.verb in _METHODS and not query.get("dryRun")
        if is_write:
            self._deadline.before_write()
        answer: BaseHTTPResponse = self._pool.urlopen(
            _METHODS.get(call.verb, "GET"),
            self.url(call, query),
            body=None if body is None else json.dumps(body).encode(),
            headers=headers,
            timeout=Timeout(
                connect=self._deadline.remaining(10), read=self._deadline.remaining(seconds)
            ),
            retries=False,
            redirect=False,
            preload_content=call.verb != "watch",
        )
        if is_write and answer.status < 300:
            self._deadline.after_write()
        return answer

    def _unreachable(self, call: Call, error: HTTPError) -> FabricmapError:
        cause = str(error).rpartition("): ")[2].rpartition(">: ")[2]
        untrusted = isinstance(error, SSLError) and "CERTIFICATE" in cause
        message = f"cannot {call} at {self.settings.host}: {cause}"
        return Permanent(message) if untrusted else TryAgain(message + self._remedies.unreachable)


def _tls_context(settings: Any) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(
            cafile=settings.ssl_ca_cert, cadata=settings.ca_cert_data
        )
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot load the certificates for {settings.host}: {error}") from None
    # Python 3.13 turns this on, and the CAs of older clusters lack the key identifiers it wants.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not settings.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
