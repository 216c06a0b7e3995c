"""The fence itself. Nothing here opens a connection beyond loopback."""

import os
import sys

import pytest
import urllib3

from tests import offline


def test_this_process_may_only_reach_loopback():
    with pytest.raises(PermissionError):
        sys.audit("socket.getaddrinfo", "example.invalid", 443, 0, 0, 0)
    assert offline.attempts.pop() == "example.invalid"


def test_a_call_with_no_stand_in_lands_in_the_trap():
    assert urllib3.request("GET", os.environ["AWS_ENDPOINT_URL"]).status == 403
    assert offline.attempts.pop() == "GET / HTTP/1.1"
