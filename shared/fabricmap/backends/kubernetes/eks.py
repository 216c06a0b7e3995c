"""Signs in to an EKS cluster, as the caller or as a role that it assumes."""

import base64
import time
from functools import lru_cache
from typing import Any

from fabricmap.backends.aws import Keys, assume_role, calling, client, region_of
from fabricmap.backends.kubernetes.api import Access
from fabricmap.errors import BadInput, Transient

# A token lasts 15 minutes, but no longer than the temporary credentials that signed it.
_RENEW_SECONDS = 60
_ASSUME_SECONDS = 1800


def sign_in(name: str, role: str | None = None) -> Access:
    """Sign in to an EKS cluster, given by its ARN or by its name in the default region."""
    region = region_of(name) if name.startswith("arn:") else None
    short_name = name.rpartition("/")[2]

    @lru_cache(maxsize=1)
    def keys(_period: float) -> Keys | None:
        return assume_role(role, region) if role else None

    eks = client("eks", region, keys=keys(time.time() // _ASSUME_SECONDS))
    subject = f"{name} as {role}" if role else name
    missing = "there is no such cluster in this account and region"
    with calling("eks:DescribeCluster", subject, ResourceNotFoundException=missing):
        cluster = eks.describe_cluster(name=short_name)["cluster"]
    if name.startswith("arn:") and cluster.get("arn", name) != name:
        # EKS is asked by name alone, so it answers with the caller's own cluster of that name.
        raise BadInput(
            f"the EKS cluster {name} is in another account than the caller; give cluster.roleArn, "
            "with a role of that account"
        )
    authority = cluster.get("certificateAuthority", {}).get("data")
    if not (cluster.get("endpoint") and authority):
        raise Transient(f"EKS cluster {name} has no endpoint yet: it is {cluster.get('status')}")

    def name_cluster(request: Any, **_: Any) -> None:
        request.headers["x-k8s-aws-id"] = short_name

    @lru_cache(maxsize=1)
    def token(_period: float) -> str:
        sts = client("sts", region, keys=keys(time.time() // _ASSUME_SECONDS))
        sts.meta.events.register("before-sign", name_cluster)
        with calling("sts:GetCallerIdentity"):
            url = sts.generate_presigned_url("get_caller_identity", ExpiresIn=60, HttpMethod="GET")
        return "k8s-aws-v1." + base64.urlsafe_b64encode(url.encode()).decode().rstrip("=")

    return Access(
        cluster["endpoint"],
        base64.b64decode(authority).decode(),
        lambda: token(time.time() // _RENEW_SECONDS),
    )
