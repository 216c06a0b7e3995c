"""Calls a Lambda function URL, signed with the user's own credentials."""

import re
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import NoRegionError
from botocore.httpsession import URLLib3Session
from botocore.utils import get_environ_proxies

from fabricmap.backends.aws import calling, session
from fabricmap.errors import Permanent

_TIMEOUT = 70  # the function itself stops after 60 s


def send(url: str, method: str, path: str, query: dict[str, str], body: bytes) -> tuple[int, bytes]:
    host = urlsplit(url).netloc
    encoded = urlencode(query, quote_via=quote)  # a signature knows no `+` for a space
    request = AWSRequest(method, url.rstrip("/") + path + f"?{encoded}" * bool(query), data=body)
    with calling("lambda:InvokeFunctionUrl", host):
        in_host = re.search(r"\.lambda-url\.([a-z0-9-]+)\.", host)
        region = in_host[1] if in_host else session().region_name
        if not region:
            raise NoRegionError
        credentials = session().get_credentials()
        frozen = credentials and credentials.get_frozen_credentials()
        SigV4Auth(frozen, "lambda", region).add_auth(request)
        answer = _exchange(request)
        if answer.status_code == 303:  # a long answer, in the bucket: that URL is signed already
            answer = _exchange(AWSRequest("GET", answer.headers["Location"]))
    if answer.status_code == 403 and "x-amzn-ErrorType" in answer.headers:
        raise Permanent(
            f"{host}: denied; check the credentials, and grant the permissions "
            "lambda:InvokeFunctionUrl and lambda:InvokeFunction (the module's caller_policy)"
        )
    return answer.status_code, answer.content


def _exchange(request: AWSRequest) -> Any:
    proxies = get_environ_proxies(str(request.url))
    return URLLib3Session(proxies=proxies, timeout=_TIMEOUT).send(request.prepare())
