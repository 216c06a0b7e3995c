"""Reads a request as IAM does: who asks for which action on which resources."""

import json
import re
from typing import NamedTuple
from urllib.parse import parse_qsl

from werkzeug import Response

ACCOUNT, SECOND_ACCOUNT = "123456789012", "210987654321"
_S3_ACTIONS = {"GET": "GetObject", "PUT": "PutObject", "DELETE": "DeleteObject"}


class Call(NamedTuple):
    key: str
    region: str
    service: str
    action: str
    resources: tuple
    params: dict
    headers: dict
    account: str


class FunctionError(AssertionError):
    """A function raised. `reply` is its runtime's report of that."""

    def __init__(self, reply, log):
        super().__init__(f"{reply}\n{log}")
        self.reply = reply


def read_call(request, accounts=None):
    """`accounts` has the account of each access key that is not in the usual one."""
    signed = request.args.get("X-Amz-Credential") or request.headers.get("Authorization", "")
    scope = re.search(r"([\w-]+)/\d{8}/([\w-]+)/([\w-]+)/aws4_request", signed)
    key, region, service = scope.groups() if scope else ("", "", "s3")
    body, params, resources = request.get_data(), {}, ["*"]
    account = (accounts or {}).get(key, ACCOUNT)

    def arn(resource, of=service):
        return f"arn:aws:{of}:{region}:{account}:{resource}"

    if service == "s3":
        bucket, _, name = request.path[1:].partition("/")
        action = _S3_ACTIONS.get(request.method, request.method) if name else "ListBucket"
        params, resources = {"Key": name}, [f"arn:aws:s3:::{bucket}/{name}".rstrip("/")]
    elif service == "eks":
        cluster, is_entry, role = request.path.partition("/access-entries")
        params = {"name": cluster.removeprefix("/clusters/"), "principalArn": role[1:]}
        params |= json.loads(body or "{}")
        action = {"POST": "Create", "DELETE": "Delete"}.get(request.method, "Describe")
        action += "AccessEntry" if is_entry else "Cluster"
        resources = [arn(f"cluster/{params['name']}")]
    elif service == "lambda" and request.path.endswith("/invocations"):
        name = request.path.split("/")[3].rpartition(":")[2]
        action, params = "InvokeFunction", {"body": body.decode()}
        resources = [arn(f"function:{name}")]
    elif "X-Amz-Target" in request.headers and "json" in request.content_type:
        action, params = request.headers["X-Amz-Target"].partition(".")[2], json.loads(body)
        if "QueueUrl" in params:
            resources = [arn(params["QueueUrl"].rpartition("/")[2])]
        elif "SecretId" in params:
            resources = [params["SecretId"]]
        elif action == "SendCommand":
            resources = [arn(f"document/{params['DocumentName']}")]
            resources += [arn(f"instance/{id_}", "ec2") for id_ in params["InstanceIds"]]
    else:
        text = body.decode(errors="replace")
        params = dict(parse_qsl(text)) or {"body": text}
        action = params.get("Action", request.path)
        resources = [params["RoleArn"]] if action == "AssumeRole" else resources
    headers = dict(request.headers)
    return Call(
        key, region, service, f"{service}:{action}", tuple(resources), params, headers, account
    )


def refusal(service, code, status=400, message="refused"):
    """An error in the service's own protocol."""
    error = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    if service == "ec2":
        return Response(f"<Response><Errors>{error}</Errors></Response>", status)
    if service == "sts":
        return Response(f"<ErrorResponse>{error}</ErrorResponse>", status)
    if service == "s3":
        return Response(error, status)
    body = json.dumps({"__type": code, "message": message})
    return Response(body, status, {"x-amzn-ErrorType": code})
