"""Invokes an OCI function. An invocation has no routes, so an HTTP exchange travels inside it."""

import re
from typing import Any

from oci.functions import FunctionsInvokeClient
from pydantic import Field

from fabricmap.backends.oci.identity import Identity
from fabricmap.backends.oci.service import Service
from fabricmap.errors import BadInput
from fabricmap.inputs.params import Params


class Call(Params):
    method: str = Field("GET", pattern=r"^[A-Za-z]{1,16}$", description="HTTP method.")
    path: str = Field(pattern=r"^/[^?#\s]{0,1000}$", description="Route, without its query.")
    query: dict[str, str] = Field({}, description="Query parameters.")
    body: str | dict[str, Any] = Field("", description="Text, or a JSON object.")
    offset: int = Field(0, ge=0, description="The `next` of the previous part of a long answer.")


class Answer(Params):
    status: int = Field(description="HTTP status.")
    body: str = Field(description="The text, or this part of it.")
    next: int | None = Field(None, description="Where the next part starts, if there is one.")
    digest: str | None = Field(
        None, description="The digest of the whole text, if it comes in parts."
    )


MAX_BODY_BYTES = 6_000_000  # the limit for a request, and for an answer
SYNC_SECONDS = 330.0  # the longest synchronous run, plus a cold start
_URL = re.compile(r"(https?://[^/?#]+)(?:/\d{8})?/functions/(ocid1\.[\w.-]+)(?:/actions/invoke)?/?")


class Function:
    def __init__(self, url: str, identity: Identity) -> None:
        match = _URL.fullmatch(url)
        if not match:
            raise BadInput(
                "an OCI function's URL is INVOKE_ENDPOINT/20181201/functions/OCID/actions/invoke, "
                "as in the Terraform module's output `url`"
            )
        self._id = match[2]
        self._service = Service(
            FunctionsInvokeClient, identity, endpoint=match[1], seconds=lambda: SYNC_SECONDS
        )

    def run(self, body: bytes, *, retry: bool = False) -> bytes:
        """Invoke the function and wait for its answer. A crash or a timeout raises Transient."""
        return self._invoke(body, "sync", retry)

    def start(self, body: bytes) -> None:
        """Start the function without waiting for it. OCI does not run it again if it fails."""
        self._invoke(body, "detached", True)

    def _invoke(self, body: bytes, mode: str, retry: bool) -> bytes:
        answer: bytes = self._service.call(
            "invoke_function",
            self._id,
            invoke_function_body=body,
            fn_invoke_type=mode,
            policy="use fn-invocation",
            retry=retry,
        ).data
        return answer
