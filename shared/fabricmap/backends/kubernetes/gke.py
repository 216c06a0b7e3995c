"""Signs in to a GKE cluster with the caller's own access token."""

import base64
import os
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
    """Sign in to a GKE cluster.

    Its DNS endpoint is preferred where it is open, because that needs no route into the cluster's
    VPC.
    """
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
    address = _private_address(name, cluster) or cluster["endpoint"]
    return Access(f"https://{address}", base64.b64decode(authority).decode(), token)


def _private_address(name: str, cluster: dict[str, Any]) -> str | None:
    """Return the cluster's private address, or None if the public one should be used.

    A function in a VPC uses the private address, unless only the public one can work. Its calls to
    a public address bypass the VPC, so authorizing its subnetwork does not admit them.
    """
    region, _, network = os.environ.get("FABRICMAP_GCP_VPC", "").partition("/")
    if not network:
        return None
    ip = cluster.get("controlPlaneEndpointsConfig", {}).get("ipEndpointsConfig", {})
    older = cluster.get("privateClusterConfig", {})
    allowed = ip.get("authorizedNetworksConfig") or cluster.get(
        "masterAuthorizedNetworksConfig", {}
    )
    public_is_open = (
        not allowed.get("enabled")
        or allowed.get("gcpPublicCidrsAccessEnabled")
        or any(block.get("cidrBlock") == "0.0.0.0/0" for block in allowed.get("cidrBlocks", ()))
    )
    private_is_routed = cluster.get("network") == network and (
        f"{name.split('/')[3]}-".startswith(f"{region}-")  # the location may be a zone
        or ip.get("globalAccess")
        or older.get("masterGlobalAccessConfig", {}).get("enabled")
    )
    if public_is_open and not private_is_routed:
        return None
    address: str | None = ip.get("privateEndpoint") or older.get("privateEndpoint")
    return address


def _token(credentials: Any, lock: threading.Lock) -> str:
    with lock:
        if not credentials.valid:
            call(
                "get a token for GKE",
                "iam.serviceAccounts.getAccessToken",
                lambda timeout: credentials.refresh(partial(Request(), timeout=timeout)),
            )
        return str(credentials.token)
