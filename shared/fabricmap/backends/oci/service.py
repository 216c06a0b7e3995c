"""Wraps an OCI SDK client, with retries that keep to a time limit and fabricmap's errors."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import oci
from oci._vendor.requests import RequestException

from fabricmap.backends.oci import REGION_PATTERN
from fabricmap.backends.oci.identity import Identity
from fabricmap.errors import BadInput, Transient
from fabricmap.errors import Refused as Refused

CALL_SECONDS = 60.0
_CONFLICTS = ["IncorrectState", "LockConflict", "ConcurrentObjectUpdate"]


def canonical_region(region: str) -> str:
    """Return a region's full name: `iad` and `US-ASHBURN-1` both give `us-ashburn-1`."""
    if not re.fullmatch(REGION_PATTERN, region):
        raise BadInput(f"{region[:100]!r} is not an OCI region; give one such as us-ashburn-1")
    return str(oci.regions.REGIONS_SHORT_NAMES.get(region.lower(), region.lower()))


class Service:
    """An OCI client that returns plain JSON, since the SDK's models are slower than the calls.

    `seconds` returns how long the next call may take, with its retries.
    """

    def __init__(
        self,
        client: Any,
        identity: Identity,
        *,
        region: str = "",
        endpoint: str | None = None,
        seconds: Callable[[], float] = lambda: CALL_SECONDS,
    ) -> None:
        self.region = canonical_region(region or identity.region)
        self._seconds = seconds
        override = os.environ.get("FABRICMAP_OCI_ENDPOINT", "").replace("{region}", self.region)
        self._client = client(
            identity.config | {"region": self.region},
            signer=identity.signer,
            service_endpoint=endpoint or override or None,
            skip_deserialization=True,
            # The default breaker is shared by the process, so one step's failures would fail
            # another.
            circuit_breaker_strategy=oci.circuit_breaker.NoCircuitBreakerStrategy(),
        )

    def call(
        self, operation: str, *args: Any, policy: str, retry: bool = True, **options: Any
    ) -> Any:
        """Call an operation, and return the SDK's response with any streamed body read.

        `policy` is the policy that allows the call, for the message about a denial.
        """
        seconds = self._seconds()
        # Fit the retries into the time: the last starts within half of it, plus a pause of at most
        # a sixth, and takes at most a third.
        attempt = seconds / 3 if retry else seconds
        self._client.base_client.timeout = (min(attempt, 10), attempt)
        strategy = _retries(seconds / 2, seconds / 6) if retry else oci.retry.NoneRetryStrategy()
        with _translated(f"OCI {operation} in {self.region}", policy):
            response = getattr(self._client, operation)(*args, retry_strategy=strategy, **options)
            response.data = getattr(response.data, "content", response.data)
        return response


def _retries(seconds: float, longest_pause: float) -> Any:
    return oci.retry.RetryStrategyBuilder(
        max_attempts=8,
        total_elapsed_time_seconds=seconds,
        retry_base_sleep_time_seconds=0.125,
        retry_max_wait_between_calls_seconds=longest_pause,
        service_error_retry_config={-1: [], 409: _CONFLICTS, 429: []},
        backoff_type=oci.retry.BACKOFF_FULL_JITTER_EQUAL_ON_THROTTLE_VALUE,
    ).get_retry_strategy()


@contextmanager
def _translated(what: str, policy: str) -> Iterator[None]:
    try:
        yield
    except oci.exceptions.ServiceError as error:
        status, code = error.status, str(error.code or "")
        answer = f"{what} answered {status} {code}".rstrip()
        if status in (408, 429) or status >= 500 or code in _CONFLICTS:
            raise Transient(answer) from None
        if status == 401:
            remedy = "check the credentials, this machine's clock, and the region's subscription"
        elif status in (403, 404) and "kms" not in f"{code} {error.message}".lower():
            # OCI answers "not found" for what the caller may not see.
            remedy = f"either it does not exist, or no policy allows the caller to {policy}"
        else:
            remedy = str(error.message)[:300]
        raise Refused(f"{answer}: {remedy}", status, code) from None
    except RequestException as error:
        cause = error.args[0] if error.args and isinstance(error.args[0], Exception) else error
        raise Transient(f"{what} got no answer ({type(cause).__name__})") from None
