"""A real `fabricmap serve` process."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

import urllib3

from tests.rigs import wait_for


class Server:
    def __init__(self, process, log):
        self.process, self._log = process, Path(log)
        (started,) = wait_for(self._started, "serve to start")
        self.host, self.port = started["host"], started["port"]
        self.url = f"http://127.0.0.1:{self.port}"

    def _started(self):
        assert self.process.poll() is None, self._log.read_text()
        return self.logged("serving")

    def log_text(self):
        return self._log.read_text()

    def logged(self, message):
        lines = self.log_text().split("\n")[:-1]
        entries = [json.loads(line) for line in lines if line.startswith("{")]
        return [entry for entry in entries if entry["message"] == message]

    def generate(self, request=None):
        answer = urllib3.request("POST", f"{self.url}/v1/generate", json=request)
        assert answer.status == 202, answer.data
        return answer.data.decode()

    def result(self, key):
        def ended():
            answer = urllib3.request("GET", f"{self.url}/v1/topology?uid={key}")
            return answer.status != 202 and (answer.status, answer.data.decode())

        return wait_for(ended, "the result")


@contextmanager
def running_serve(*args, env=None):
    with NamedTemporaryFile() as log:
        command = ["fabricmap", *map(str, args)]
        process = subprocess.Popen(command, stderr=log, env=os.environ | (env or {}))
        try:
            yield Server(process, log.name)
        finally:
            process.kill()
            process.wait()
