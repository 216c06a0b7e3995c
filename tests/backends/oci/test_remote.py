"""What `--remote` refuses. tests/functions/oci calls the real API function with it."""

import json
import os
import re
import subprocess

import pytest

from fabricmap.backends.remote.oci import send
from fabricmap.errors import BadInput, Permanent, Transient
from tests.rigs import PROJECT, require
from tests.standins.oci import TENANCY, ocid
from tests.standins.oci.fixtures import become_a_user


@pytest.fixture
def answering(cloud, monkeypatch):
    become_a_user(cloud, monkeypatch)

    def function(*answers):
        bodies = (json.dumps(answer).encode() for answer in answers)
        return cloud.add_function(ocid("fnfunc", "api"), lambda *_: next(bodies))

    return function


def test_parts_of_two_different_answers_are_not_joined(answering):
    url = answering(
        {"status": 200, "body": "old", "next": 3, "digest": "a"},
        {"status": 200, "body": "new", "digest": "b"},
    )
    with pytest.raises(Transient, match="changed while"):
        send(url, "GET", "/v1/graph", {}, b"")


def test_another_function_is_not_taken_for_the_api(answering):
    with pytest.raises(Permanent, match="not fabricmap's API"):
        send(answering({}), "GET", "/v1/status", {}, b"")


def test_a_request_over_6_mb_is_not_sent(cloud, answering):
    with pytest.raises(BadInput, match="6 MB"):
        send(answering(), "POST", "/v1/generate", {}, b"x" * 6_000_000)
    assert not cloud.calls


def test_the_url_must_name_a_function(cloud):
    with pytest.raises(BadInput, match="actions/invoke"):
        send(cloud.url, "GET", "/v1/status", {}, b"")


def test_the_manuals_curl_command_is_signed(cloud, answering):
    page = (PROJECT / "docs/platforms/oci.md").read_text()
    (commands,) = re.findall(r"^body=.*?(?=```)", page, re.DOTALL | re.MULTILINE)
    require("curl", "curl")
    env = {"URL": answering({"status": 202}), "KEY_ID": "/".join([TENANCY, ocid("user", "u"), "f"])}
    env |= os.environ | {"KEY_FILE": str(cloud.folder / "key.pem")}
    done = subprocess.run(["sh", "-c", commands], env=env, text=True, capture_output=True)
    assert json.loads(done.stdout) == {"status": 202}
