"""Calls the API function by its URL or by Lambda's Invoke, with the user's own credentials."""

import base64
import json
import re
from urllib.parse import urlencode, urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import NoRegionError
from botocore.httpsession import get_cert_path

from fabricmap.backends.aws import calling, client, region_of, session
from fabricmap.backends.http import Answer, HttpClient
from fabricmap.backends.remote.client import SECONDS, Signer, send_signed
from fabricmap.errors import BadInput, Permanent

_FUNCTION_ARN = r"arn:[\w-]+:lambda:[\w-]+:[0-9]{12}:function:[\w:$-]+"
_MAX_PAYLOAD_BYTES = 6 * 2**20


def send(url: str, method: str, path: str, query: dict[str, str], body: bytes) -> tuple[int, bytes]:
    return send_signed(_SigV4Signer(), url, method, path, query, body)


def invoke(
    arn: str, method: str, path: str, query: dict[str, str], body: bytes
) -> tuple[int, bytes]:
    """Invoke the API function directly, for an install that has no URL.

    The event is the one that a function URL would send.
    """
    if not re.fullmatch(_FUNCTION_ARN, arn):
        raise BadInput(
            f"--remote {arn[:200]}: should be arn:aws:lambda:REGION:ACCOUNT:function:NAME"
        )
    request = {"method": method, "path": path, "protocol": "HTTP/1.1", "sourceIp": ""}
    event = {
        "version": "2.0",
        "rawPath": path,
        "rawQueryString": urlencode(query),
        "headers": {},
        "requestContext": {"http": request},
        "body": base64.b64encode(body).decode(),
        "isBase64Encoded": True,
    }
    if len(payload := json.dumps(event)) > _MAX_PAYLOAD_BYTES:
        raise BadInput("the request is over the 6 MB that Lambda takes; leave out `nodes`")
    # Only a GET is repeated, since a POST may have been carried out.
    attempts = 3 if method == "GET" else 1
    functions = client("lambda", region_of(arn), attempts=attempts, read_timeout=SECONDS)
    denied = "denied; attach the module's operator_policy, which grants lambda:InvokeFunction"
    with calling("lambda:InvokeFunction", arn, AccessDeniedException=denied):
        answer = functions.invoke(FunctionName=arn, Payload=payload)
        text = answer["Payload"].read().decode(errors="replace")
    if answer.get("FunctionError"):
        raise Permanent(f"{arn} failed: {text[:500]}")
    try:
        reply = json.loads(text)
        if reply["statusCode"] != 303:
            return reply["statusCode"], reply["body"].encode()
        location = reply["headers"]["location"]  # a long answer is in the bucket
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Permanent(f"{arn} is not fabricmap's API; use the module's output `url`") from None
    bucket = HttpClient(location, ca_file=_SigV4Signer.ca_file)
    stored = bucket.exchange("reading a long answer", "GET", location, {}, None, SECONDS)
    return stored.status, stored.data


class _SigV4Signer(Signer):
    ca_file = get_cert_path(True)
    redirects = (303,)  # a long answer redirects to the bucket

    def headers(self, method: str, url: str, body: bytes) -> dict[str, str]:
        host, request = urlsplit(url).netloc, AWSRequest(method, url, data=body)
        with calling("lambda:InvokeFunctionUrl", host):
            in_host = re.search(r"\.lambda-url\.([a-z0-9-]+)\.", host)
            region = in_host[1] if in_host else session().region_name
            if not region:
                raise NoRegionError
            credentials = session().get_credentials()
            frozen = credentials and credentials.get_frozen_credentials()
            SigV4Auth(frozen, "lambda", region).add_auth(request)
        return dict(request.headers.items())

    def denial(self, answer: Answer) -> str | None:
        if answer.status != 403 or "x-amzn-ErrorType" not in answer.headers:
            return None
        return (
            "check the credentials, and grant the permissions "
            "lambda:InvokeFunctionUrl and lambda:InvokeFunction (the module's caller_policy)"
        )
