"""Lambda's side of a function: the runtime API for awslambdaric, and a function URL."""

import base64
import json
import os
import queue
import re
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

from werkzeug import Request, Response

from tests import offline
from tests.infra.workspace import python312
from tests.rigs import PROJECT
from tests.standins.aws.calls import FunctionError
from tests.standins.aws.signature import signature
from tests.standins.server import serving

MAX_PAYLOAD = 6 * 2**20


def install_runtime(folder):
    """awslambdaric for Python 3.12, with nothing that a package might have left out."""
    subprocess.run(
        [
            *(Path(sys.executable).with_name("uv"), "pip", "install", "-q", "--compile-bytecode"),
            *("--python", python312(), "--target", folder),
            *("--constraints", PROJECT / "requirements/all.txt", "awslambdaric"),
        ],
        env=os.environ | offline.registry_environment(),
        check=True,
    )
    return folder


class Function:
    def __init__(self, timeout, log):
        self._timeout = timeout
        self._log = log
        self._events, self._replies = queue.Queue(), queue.Queue()

    def invoke(self, event):
        self._events.put(event)
        outcome, reply = self._replies.get(timeout=self._timeout)
        if outcome != "response":
            raise FunctionError(reply, self._log.read_text()[-3000:])
        assert len(reply) <= MAX_PAYLOAD
        return json.loads(reply)

    def logs(self):
        """Without the runtime's own report of a call that failed."""
        lines = self._log.read_text().splitlines()
        return [json.loads(line) for line in lines if line.startswith("{")]

    @Request.application
    def runtime_api(self, request):
        if request.method == "POST":
            self._replies.put((request.path.rpartition("/")[2], request.get_data()))
            return Response(status=202)
        event = self._events.get()
        headers = {
            "Lambda-Runtime-Aws-Request-Id": str(uuid.uuid4()),
            "Lambda-Runtime-Deadline-Ms": str(int((time.time() + self._timeout) * 1000)),
            "Lambda-Runtime-Invoked-Function-Arn": "arn:aws:lambda:us-east-1:0:function:f",
        }
        return Response(json.dumps(event), headers=headers, content_type="application/json")


@contextmanager
def running_function(runtime, package, handler, env, timeout=300):
    """`package` is the unzipped folder. The function sees no other libraries and no other `env`."""
    log = package.with_name(f"{handler}-{uuid.uuid4().hex}.log")
    function = Function(timeout, log)
    with serving(function.runtime_api) as url, log.open("w") as output:
        env = env | {"AWS_LAMBDA_RUNTIME_API": url.removeprefix("http://"), "PYTHONPATH": runtime}
        command = [python312(), "-S", "-B", "-m", "awslambdaric", handler]
        process = subprocess.Popen(command, cwd=package, env=env, stdout=output, stderr=output)
        function.pid = process.pid
        try:
            yield function
        finally:
            process.kill()
            process.wait()
            function._events.put(None)  # ends the call that waits for an event


def url_event(method, path, query="", body=b"", headers=None):
    return {
        "version": "2.0",
        "rawPath": path,
        "rawQueryString": query,
        "headers": {"host": "a.lambda-url.us-east-1.on.aws", "x-forwarded-proto": "https"}
        | (headers or {}),
        "requestContext": {
            "domainName": "a.lambda-url.us-east-1.on.aws",
            "http": {
                "method": method,
                "path": path,
                "protocol": "HTTP/1.1",
                "sourceIp": "192.0.2.1",
            },
        },
        "body": base64.b64encode(body).decode(),
        "isBase64Encoded": True,
    }


def function_url(invoke):
    """A WSGI app that checks the caller's signature, then calls `invoke(event)`."""

    @Request.application
    def app(request):
        if not _is_signed(request):
            return Response('{"Message":"Forbidden"}', 403, {"x-amzn-ErrorType": "AccessDenied"})
        headers = {name.lower(): value for name, value in request.headers}
        query = request.query_string.decode()
        reply = invoke(url_event(request.method, request.path, query, request.get_data(), headers))
        return Response(reply["body"], reply["statusCode"], reply["headers"])

    return app


def _is_signed(request):
    given = re.search(
        r"Credential=\w+/(\d+/us-east-1/lambda/aws4_request), SignedHeaders=(.+), Signature=(\w+)",
        request.headers.get("Authorization", ""),
    )
    if not given:
        return False
    headers = {name: request.headers[name] for name in given[2].split(";")}
    asked = request.method, request.path, request.args, headers, request.get_data()
    return given[3] == signature(*asked, request.headers["X-Amz-Date"], given[1])
