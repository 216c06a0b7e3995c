"""What the Google Cloud adapters share: credentials, endpoints, retries and errors."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

import google.auth
import requests
import urllib3
from google.api_core.exceptions import GoogleAPICallError, from_http_response
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import AuthorizedSession

from fabricmap.backends.clock import Deadline
from fabricmap.backends.retry import TryAgain, doubling, retry_after, retrying
from fabricmap.errors import FabricmapError, OutOfTime, Permanent, Transient

T = TypeVar("T")

# GKE identifies a caller by its email address only if the token has the second scope.
_SCOPES = (
    "https://www.googleapis.com/auth/cloud-platform",
    "https://www.googleapis.com/auth/userinfo.email",
)
_PAUSES = doubling(0.5, 5)
_CALL_SECONDS = 30
_TRANSIENT_STATUSES = frozenset((408, 429, 500, 502, 503, 504))
_RATE_LIMITS = ("rateLimitExceeded", "userRateLimitExceeded")  # Compute Engine sends them as 403
# Matches the causes of a denial that granting the permission to the caller would not mend.
_OTHER_CAUSE = re.compile(r"\bKMS\b|organization's policy|constraints/|deny policy|is disabled")
_NETWORK_ERRORS = (requests.RequestException, urllib3.exceptions.HTTPError, TransportError)


def default_credentials() -> tuple[Any, str | None]:
    """Return the Application Default Credentials, and their project if they have one."""
    try:
        credentials, project = google.auth.default(scopes=_SCOPES)
    except GoogleAuthError as error:
        raise Permanent(
            "no usable Google Cloud credentials: run `gcloud auth application-default login`, "
            f"or set GOOGLE_APPLICATION_CREDENTIALS to a key file ({error.args[0]})"
        ) from None
    return credentials, project


def endpoint_override(service: str) -> str | None:
    """Return the endpoint that gcloud's variable sets for a service, or None.

    Sites set it for Private Service Connect, for example.
    """
    url = urlsplit(os.environ.get(f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{service.upper()}", ""))
    return f"{url.scheme}://{url.netloc}" if url.netloc else None


def call(
    what: str, permission: str, attempt: Callable[[float], T], deadline: Deadline | None = None
) -> T:
    """Run `attempt(timeout)`, and retry transient failures for as long as `deadline` allows."""
    limit = deadline or Deadline(_CALL_SECONDS)

    def translated() -> T:
        try:
            return attempt(limit.remaining(_CALL_SECONDS))
        except (GoogleAPICallError, GoogleAuthError, *_NETWORK_ERRORS) as error:
            raise _failure(what, permission, error) from None

    try:
        return retrying(translated, _PAUSES, limit)
    except OutOfTime as error:
        if deadline:
            raise
        raise Transient(str(error)) from None  # only this call's time is up, not the step's


class RestApi:
    """A client for a Google service from which too little is needed to import its SDK."""

    def __init__(self, service: str, credentials: Any, host: str = "") -> None:
        self._origin = endpoint_override(service) or f"https://{host or service}.googleapis.com"
        self._session = AuthorizedSession(credentials)

    def call(self, what: str, permission: str, path: str, body: object = None) -> Any:
        """Send a GET, or a POST if `body` is given, and return the answer's JSON."""

        def attempt(timeout: float) -> Any:
            method = "GET" if body is None else "POST"
            answer = self._session.request(method, self._origin + path, json=body, timeout=timeout)
            if not answer.ok:
                raise from_http_response(answer)
            return answer.json()

        return call(what, permission, attempt)


def _failure(what: str, permission: str, error: Any) -> FabricmapError:
    if isinstance(error, _NETWORK_ERRORS):
        return TryAgain(f"cannot {what}: no complete answer from Google ({type(error).__name__})")
    if isinstance(error, GoogleAuthError):
        kind = TryAgain if error.retryable else Permanent
        return kind(f"cannot {what}: the credentials were refused ({error.args[0]})")
    message, reasons = error.response.text[:500], []  # a download is refused in plain text
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        told = error.response.json()["error"]
        message = told["message"]
        reasons = [each["reason"] for each in told.get("errors", ())]
    status = error.response.status_code
    if status in _TRANSIENT_STATUSES or any(reason in _RATE_LIMITS for reason in reasons):
        return TryAgain(
            f"cannot {what}: HTTP {status}: {message}", retry_after(error.response.headers)
        )
    if status == 403 and not _OTHER_CAUSE.search(message):
        return Permanent(f"cannot {what}: denied; it needs the permission {permission}: {message}")
    return Permanent(f"cannot {what}: HTTP {status}: {message}")
