"""Calls a deployed API on Cloud Run with an ID token for the user's own credentials."""

import os
from functools import partial
from typing import Any

import certifi
from google.auth import external_account, impersonated_credentials
from google.auth.transport.requests import Request
from google.oauth2 import credentials as user_account
from google.oauth2.id_token import fetch_id_token

from fabricmap.backends.gcp import RestApi, call, default_credentials
from fabricmap.backends.http import Answer
from fabricmap.backends.remote.client import Signer, send_signed
from fabricmap.errors import Permanent

_PERMISSION = "iam.serviceAccounts.getOpenIdToken"


def send(url: str, method: str, path: str, query: dict[str, str], body: bytes) -> tuple[int, bytes]:
    return send_signed(_IdTokenSigner(url.rstrip("/")), url, method, path, query, body)


class _IdTokenSigner(Signer):
    def __init__(self, audience: str) -> None:
        self._audience = audience
        # The authorities that Google's SDK trusts.
        named = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
        self.ca_file = named or certifi.where()

    def headers(self, method: str, url: str, body: bytes) -> dict[str, str]:
        return {"Authorization": f"Bearer {_id_token(self._audience)}"}

    def denial(self, answer: Answer) -> str | None:
        # Cloud Run refuses with a page; the API's own refusals are plain text.
        if answer.status not in (401, 403) or "html" not in answer.headers.get("Content-Type", ""):
            return None
        return (
            "it needs the permission run.routes.invoke (roles/run.invoker), "
            "which the module's `api_invokers` grants"
        )


def _id_token(audience: str) -> str:
    credentials, _ = default_credentials()
    if isinstance(credentials, impersonated_credentials.Credentials | external_account.Credentials):
        return _from_iam(credentials, audience)

    def attempt(timeout: float) -> str | None:
        request = partial(Request(), timeout=timeout)
        if isinstance(credentials, user_account.Credentials):  # a person's token has no audience
            credentials.refresh(request)
            token: str | None = credentials.id_token
        else:
            token = fetch_id_token(request, audience)
        return token

    if token := call("get an ID token", _PERMISSION, attempt):
        return token
    raise Permanent("the credentials give no ID token: run `gcloud auth application-default login`")


def _from_iam(credentials: Any, audience: str) -> str:
    """Get an ID token from IAM, for federated or impersonated credentials, which have none."""
    account = credentials.service_account_email
    if not account:
        raise Permanent("federated credentials get an ID token only through a service account")
    answer = RestApi("iamcredentials", credentials).call(
        f"get an ID token for {account}",
        f"{_PERMISSION} on itself",
        f"/v1/projects/-/serviceAccounts/{account}:generateIdToken",
        {"audience": audience, "includeEmail": True},
    )
    return str(answer["token"])
