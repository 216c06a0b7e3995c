"""Real servers on loopback. `make rigs` installs them."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest

from tests.rigs.marks import check_marked

SCRIPTS = Path(__file__).parent
PROJECT = SCRIPTS.parent.parent
RIGS = Path(os.environ.get("FABRICMAP_RIGS", Path.home() / ".cache/fabricmap-rigs"))


def require(rig, program):
    """Returns the path of a rig's program. A missing one skips the test, or fails it in CI.

    Write `rig` as a literal, from which marks.py derives the test's marker.
    """
    check_marked(rig)
    found = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    if not found:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"the {rig} rig is not installed ({program} is missing): run `make rigs`")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, what, seconds=60):
    """Returns the first true result of `condition`."""
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
