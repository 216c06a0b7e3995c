"""EKS for a real kube-apiserver: its address, its access entries, and the check of a token."""

import base64
import json
from urllib.parse import parse_qsl, urlsplit

from werkzeug import Response

from tests.standins.aws.calls import ACCOUNT, refusal
from tests.standins.aws.signature import signature


class Eks:
    def __init__(self):
        self.clusters = {}  # by account and name
        self.access_entries = {}  # by account, cluster and role ARN

    def add(self, name, server, ca_file, account=ACCOUNT):
        authority = {"data": base64.b64encode(ca_file.read_bytes()).decode()}
        self.clusters[account, name] = {"endpoint": server, "certificateAuthority": authority}

    def describe_cluster(self, call):
        if not (cluster := self.clusters.get((call.account, call.params["name"]))):
            return refusal("eks", "ResourceNotFoundException", 404)
        return Response(json.dumps({"cluster": cluster | {"arn": call.resources[0]}}))

    def access_entry(self, call):
        key = call.account, call.params["name"], call.params["principalArn"]
        if call.action == "eks:CreateAccessEntry":
            fixed = {"clusterName": key[1], "createdAt": 0, "modifiedAt": 0}
            self.access_entries[key] = call.params | fixed
        if key not in self.access_entries:
            return refusal("eks", "ResourceNotFoundException", 404)
        if call.action == "eks:DeleteAccessEntry":
            del self.access_entries[key]
            return Response("{}")
        return Response(json.dumps({"accessEntry": self.access_entries[key]}))


def signer_of(token, cluster):
    """The access key that signed a token for this cluster, or None."""
    if not token.startswith("k8s-aws-v1.") or "=" in token or len(token) > 4096:
        return None
    url = urlsplit(base64.urlsafe_b64decode(token.removeprefix("k8s-aws-v1.") + "==").decode())
    query = dict(parse_qsl(url.query))
    given = query.pop("X-Amz-Signature")
    key, _, scope = query["X-Amz-Credential"].partition("/")
    if query["Action"] != "GetCallerIdentity" or not scope.endswith("/sts/aws4_request"):
        return None
    headers = {"host": url.netloc, "x-k8s-aws-id": cluster}
    expected = signature("GET", "/", query, headers, b"", query["X-Amz-Date"], scope)
    return key if given == expected else None
