"""The adapter for Nebius's own SDK."""

import json
import logging
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import grpc
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from nebius.aio.service_error import RequestError
from nebius.aio.token import options
from nebius.api.nebius.compute.v1 import InstanceServiceClient, ListInstancesRequest
from nebius.base.error import SDKError
from nebius.base.resolver import Constant
from nebius.base.service_account.service_account import ServiceAccount
from nebius.base.service_account.static import Reader
from nebius.sdk import SDK

from fabricmap import __version__
from fabricmap.plugin import (
    MAX_INPUT_BYTES,
    BadInput,
    Deadline,
    OutOfTime,
    Permanent,
    Transient,
    read_text,
)
from fabricmap.plugin.http import ATTEMPT_SECONDS
from fabricmap.providers.nebius import API, NebiusCredentials, NebiusParams

# The SDK retries without a pause, which never outlasts throttling. So its retries are off, and
# these pauses are used.
_PAUSES = (0.25, 1.0, 2.0, 4.0)
_PASSING = ("UNAVAILABLE", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED", "INTERNAL", "ABORTED")
_CAUSES = {
    "DEADLINE_EXCEEDED": "hangs, cannot be reached, or its TLS certificate is not trusted",
    "INVALID_ARGUMENT": "check projectId and the key's ids",
    "NOT_FOUND": "check projectId and the key's ids",
    "PERMISSION_DENIED": "the account needs the viewer role, to list the project's instances",
    "RESOURCE_EXHAUSTED": "throttled",
    "UNAUTHENTICATED": "the key or token was refused",
    "UNAVAILABLE": "it cannot be reached, speaks no gRPC, or its TLS certificate is not trusted",
    "UNKNOWN": "is that a proxy that answers HTML, not gRPC?",
}

# Silence the SDK, which logs a traceback for each failure that it also raises.
logging.getLogger("nebius").setLevel(logging.CRITICAL)


class Compute:
    def __init__(
        self, params: NebiusParams, sign_in: NebiusCredentials | str, deadline: Deadline
    ) -> None:
        if isinstance(sign_in, str) and not (sign_in.isascii() and sign_in.isprintable()):
            raise BadInput("the Nebius token holds a line break or is not ASCII")
        authorities = params.ca_file and read_text(params.ca_file, 2**24).content.encode()
        self._deadline = deadline
        self._sdk = SDK(
            credentials=sign_in if isinstance(sign_in, str) else _service_account(sign_in),
            resolver=Constant(urlsplit(params.endpoint).netloc) if params.endpoint else None,
            tls_credentials=grpc.ssl_channel_credentials(authorities) if authorities else None,
            options=[("grpc.max_receive_message_length", MAX_INPUT_BYTES)],
            user_agent_prefix=f"fabricmap/{__version__}",
        )

    def list_instances(self, project: str, size: int, token: str) -> Any:
        """Return one page of instances as JSON, retrying transient failures."""
        request = ListInstancesRequest(parent_id=project, page_size=size, page_token=token)
        pauses = iter(_PAUSES)
        cause = "the step's deadline has passed"
        with suppress(OutOfTime):
            while True:
                try:
                    return json.loads(self._try(request).to_json())
                except (SDKError, TimeoutError) as error:
                    code = _code_of(error)
                cause = f"{code}: {_CAUSES[code]}" if code in _CAUSES else code
                if code not in _PASSING:
                    raise Permanent(f"{API}, listing instances: {cause}")
                if (pause := next(pauses, None)) is None:
                    raise Transient(f"{API}, listing instances: {cause}")
                time.sleep(self._deadline.remaining(pause))
        raise OutOfTime(f"{API}, listing instances: {cause}")

    def close(self) -> None:
        with suppress(TimeoutError):
            self._sdk.sync_close(2)

    def _try(self, request: Any) -> Any:
        seconds = self._deadline.remaining(ATTEMPT_SECONDS)
        # By default a refused key is tried again in the background, until the call times out.
        sign_in = {
            options.OPTION_RENEW_SYNCHRONOUS: "1",
            options.OPTION_REPORT_ERROR: "1",
            options.OPTION_RENEW_REQUEST_TIMEOUT: str(seconds),
        }
        call = InstanceServiceClient(self._sdk).list(
            request, timeout=seconds, auth_timeout=seconds, auth_options=sign_in, retries=0
        )
        call.wait_for_ready = False  # otherwise a server that is down seems to hang
        return call.wait()


def _code_of(error: BaseException) -> str:
    """Return an error's gRPC code, without the server's message, which may quote a credential."""
    if isinstance(error, RequestError):
        return str(error.status.code.name)
    if isinstance(error, TimeoutError):
        return "DEADLINE_EXCEEDED"
    return _code_of(error.__cause__) if error.__cause__ else type(error).__name__


def _service_account(credentials: NebiusCredentials) -> Any:
    pem = credentials.private_key.get_secret_value() if credentials.private_key else ""
    try:
        key = load_pem_private_key(pem.replace("\\n", "\n").encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise BadInput("privateKey should be an RSA private key in PEM form, with no passphrase")
    return Reader(ServiceAccount(key, credentials.public_key_id, credentials.service_account_id))
