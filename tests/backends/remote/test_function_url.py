import base64
import os
import re
import subprocess

import pytest
from werkzeug import Response

from fabricmap.backends.remote import call
from fabricmap.backends.remote.aws import send
from fabricmap.errors import BadInput, Permanent, Transient
from tests.rigs import PROJECT, free_port, require
from tests.standins.aws.awslambda import function_url
from tests.standins.server import serving


def answering(status, body="", **headers):
    return function_url(lambda _: {"statusCode": status, "body": body, "headers": headers})


def test_path_query_and_body_are_signed():
    def echo(event):
        body = base64.b64decode(event["body"]).decode()
        text = f"{event['rawPath']} {event['rawQueryString']} {body}"
        return {"statusCode": 202, "body": text, "headers": {}}

    with serving(function_url(echo)) as url:
        answer = send(f"{url}/", "POST", "/v1/generate", {"z": "a b/é", "a": ""}, b"{}")
    assert answer == (202, b"/v1/generate z=a%20b%2F%C3%A9&a= {}")


def test_a_redirect_is_followed_without_the_signature():
    def bucket(environ, start):
        return Response(environ.get("HTTP_AUTHORIZATION", "unsigned"))(environ, start)

    with serving(bucket) as elsewhere, serving(answering(303, Location=elsewhere)) as url:
        assert send(url, "GET", "/v1/graph", {}, b"") == (200, b"unsigned")


def test_lambdas_refusal_names_the_permissions_and_the_apis_own_passes(monkeypatch):
    with serving(answering(403, "add it to allow")) as url:
        assert send(url, "GET", "/", {}, b"") == (403, b"add it to allow")
        monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
        with pytest.raises(Permanent, match="lambda:InvokeFunctionUrl and lambda:InvokeFunction"):
            send(url, "GET", "/", {}, b"")


def test_no_answer_is_transient():
    with pytest.raises(Transient, match="no answer"):
        send(f"http://127.0.0.1:{free_port()}", "GET", "/", {}, b"")


def test_the_manuals_curl_command_is_signed():
    page = (PROJECT / "docs/platforms/aws.md").read_text()
    (command,) = re.findall(r"^curl .*?(?=```)", page, re.DOTALL | re.MULTILINE)
    require("curl", "curl")
    with serving(answering(202, "accepted")) as url:
        env = os.environ | {"URL": f"{url}/", "AWS_SESSION_TOKEN": "session"}
        done = subprocess.run(["sh", "-c", command], env=env, text=True, capture_output=True)
    assert done.stdout == "accepted"


@pytest.mark.fault("E44")
def test_an_arn_must_be_a_functions():
    with pytest.raises(BadInput, match="should be arn:aws:lambda:"):
        call("arn:aws:iam::123456789012:role/r", "GET", "/v1/status", {})
