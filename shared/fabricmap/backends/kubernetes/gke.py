"""Signs in to a GKE cluster with the caller's own access token."""

import base64
import re
import threading
from functools import partial
from typing import Any

from google.auth.transport.requests import Request

from fabricmap.backends.gcp import RestApi, call, default_credentials
from fabricmap.backends.kubernetes.api import Access
from fabricmap.errors import BadInput, Permanent, Transient

_NAME = re.compile(r"projects/[a-z0-9][a-z0-9.:-]*/locations/[a-z0-9-]+/clusters/[a-z0-9-]+")


def sign_in(name: str) -> Access:
    """By the DNS endpoint where it is open, since that needs no route into the cluster's VPC."""
    if not _NAME.fullmatch(name):
        raise BadInput(f"gke: {name[:200]!r} should be projects/P/locations/L/clusters/C")
    credentials, _ = default_credentials()
    cluster = RestApi("container", credentials).call(
        f"look up the cluster {name}", "container.clusters.get", f"/v1/{name}"
    )
    token = partial(_token, credentials, threading.Lock())
    endpoints = cluster.get("controlPlaneEndpointsConfig", {})
    dns = endpoints.get("dnsEndpointConfig", {})
    if dns.get("allowExternalTraffic") and dns.get("endpoint"):
        return Access(f"https://{dns['endpoint']}", None, token)
    if endpoints.get("ipEndpointsConfig", {}).get("enabled") is False:
        raise Permanent(
            f"the cluster {name} has neither IP nor DNS access: "
            "run `gcloud container clusters update --enable-dns-access`"
        )
    authority = cluster.get("masterAuth", {}).get("clusterCaCertificate")
    if not (cluster.get("endpoint") and authority):
        raise Transient(f"the cluster {name} has no endpoint yet: it is {cluster.get('status')}")
    return Access(f"https://{cluster['endpoint']}", base64.b64decode(authority).decode(), token)


def _token(credentials: Any, lock: threading.Lock) -> str:
    with lock:
        if not credentials.valid:
            call(
                "get a token for GKE",
                "iam.serviceAccounts.getAccessToken",
                lambda timeout: credentials.refresh(partial(Request(), timeout=timeout)),
            )
        return str(credentials.token)
