"""Calls a Lambda function URL, signed with the user's own credentials."""

import re
from urllib.parse import urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import NoRegionError
from botocore.httpsession import get_cert_path

from fabricmap.backends.aws import calling, session
from fabricmap.backends.http import Answer
from fabricmap.backends.remote.client import Signer, send_signed


def send(url: str, method: str, path: str, query: dict[str, str], body: bytes) -> tuple[int, bytes]:
    return send_signed(_SigV4Signer(), url, method, path, query, body)


class _SigV4Signer(Signer):
    ca_file = get_cert_path(True)
    redirects = (303,)  # to a long answer, in the bucket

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
