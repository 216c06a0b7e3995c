"""Signs in to OKE with no stored secret: the token is a signed URL, which the cluster checks."""

import os
import time
from base64 import b64decode, urlsafe_b64encode
from typing import Any
from urllib.parse import urlencode

import yaml
from oci._vendor.requests import Request
from oci.container_engine import ContainerEngineClient

from fabricmap.backends.clock import Clock
from fabricmap.backends.kubernetes.api import Access
from fabricmap.backends.oci import region_of
from fabricmap.backends.oci.identity import default_identity
from fabricmap.backends.oci.service import Service
from fabricmap.errors import BadInput, unknown

# A cluster token embeds the signer's own token, which the SDK renews only in its last minute.
TOKEN_SECONDS = 45
_ENDPOINTS = {"public": "PUBLIC_ENDPOINT", "private": "PRIVATE_ENDPOINT"}


def sign_in(name: str, clock: Clock = time.monotonic) -> Access:
    region, identity = region_of(name, "cluster"), default_identity()
    details = {"tokenVersion": "2.0.0"}
    if endpoint := os.environ.get("FABRICMAP_OKE_ENDPOINT"):
        if endpoint not in _ENDPOINTS:
            raise BadInput(unknown("FABRICMAP_OKE_ENDPOINT", endpoint, _ENDPOINTS))
        details["endpoint"] = _ENDPOINTS[endpoint]
    engine = Service(ContainerEngineClient, identity, region=region, seconds=lambda: 30)
    kubeconfig = engine.call(
        "create_kubeconfig",
        name,
        create_cluster_kubeconfig_content_details=details,
        policy=f"use clusters ({name})",
    ).data
    cluster = yaml.safe_load(kubeconfig)["clusters"][0]["cluster"]
    authority = b64decode(cluster["certificate-authority-data"]).decode()
    # This URL is only signed and never fetched. It is the same in every realm.
    url = f"https://containerengine.{engine.region}.oraclecloud.com/cluster_request/{name}"
    return Access(cluster["server"], authority, _Token(identity.signer, url, clock))


class _Token:
    def __init__(self, signer: Any, url: str, clock: Clock) -> None:
        self._signer = signer
        self._url = url
        self._clock = clock
        self._token = ""
        self._expires = float("-inf")

    def __call__(self) -> str:
        if self._clock() >= self._expires:
            self._token = self._mint()
            self._expires = self._clock() + TOKEN_SECONDS
        return self._token

    def _mint(self) -> str:
        # Renew the signer's token now, since it otherwise renews only after a 401.
        if hasattr(self._signer, "get_security_token"):
            self._signer.get_security_token()
        signed = self._signer(Request("GET", self._url).prepare()).headers
        query = urlencode({"authorization": signed["authorization"], "date": signed["date"]})
        return urlsafe_b64encode(f"{self._url}?{query}".encode()).decode()
