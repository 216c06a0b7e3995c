"""DescribeCluster for a real kube-apiserver, and the check that EKS makes of a token."""

import base64
import hashlib
import hmac
import json
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from werkzeug import Response

from tests.standins.aws.calls import refusal


class Eks:
    def __init__(self):
        self.clusters = {}

    def add(self, name, server, ca_file):
        authority = {"data": base64.b64encode(ca_file.read_bytes()).decode()}
        self.clusters[name] = {"endpoint": server, "certificateAuthority": authority}

    def describe_cluster(self, call):
        if call.params["name"] not in self.clusters:
            return refusal("eks", "ResourceNotFoundException", 404)
        return Response(json.dumps({"cluster": self.clusters[call.params["name"]]}))


def signer_of(token, cluster, secret="test"):
    """The access key that signed a token for this cluster, or None. Uses nothing of the SDK."""
    if not token.startswith("k8s-aws-v1.") or "=" in token or len(token) > 4096:
        return None
    url = urlsplit(base64.urlsafe_b64decode(token.removeprefix("k8s-aws-v1.") + "==").decode())
    query = dict(parse_qsl(url.query))
    signature = query.pop("X-Amz-Signature")
    key, _, scope = query["X-Amz-Credential"].partition("/")
    if query["Action"] != "GetCallerIdentity" or not scope.endswith("/sts/aws4_request"):
        return None
    headers = f"host:{url.netloc}\nx-k8s-aws-id:{cluster}\n\nhost;x-k8s-aws-id"
    asked = f"GET\n/\n{urlencode(sorted(query.items()), quote_via=quote)}\n{headers}\n{_sha('')}"
    digest = f"AWS4{secret}".encode()
    for part in (
        *scope.split("/"),
        f"AWS4-HMAC-SHA256\n{query['X-Amz-Date']}\n{scope}\n{_sha(asked)}",
    ):
        digest = hmac.digest(digest, part.encode(), "sha256")
    return key if digest.hex() == signature else None


def _sha(text):
    return hashlib.sha256(text.encode()).hexdigest()
