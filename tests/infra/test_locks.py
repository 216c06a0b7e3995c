"""The lock files agree with each other, and a download that differs from its hash is refused."""

import os
import re
import subprocess

import pytest

from tests.infra.workspace import build_environment, copy_repository, python312
from tests.rigs import PROJECT


def lock(name):
    return (PROJECT / f"requirements/{name}.txt").read_text()


def pins(name):
    return set(re.findall(r"^\S+==\S+", lock(name), re.MULTILINE))


@pytest.mark.parametrize("name", ["hashes", "installer", "gcp-runtime", "checkov"])
def test_every_pin_has_a_hash_and_no_address(name):
    requirements = lock(name).replace("\\\n", "").splitlines()
    assert requirements and all("--hash=sha256:" in line for line in requirements)
    assert "://" not in lock(name)


def test_the_hashed_locks_follow_the_plain_one():
    assert pins("hashes") == pins("all"), "run `make lock`"
    assert pins("installer") | pins("gcp-runtime") <= pins("all"), "run `make lock`"


@pytest.mark.parametrize("package", ["hatchling", "flask"])
def test_a_build_refuses_a_download_with_another_hash(package, tmp_path):
    copy_repository(tmp_path / "repository")
    (pin,) = (pin for pin in pins("all") if pin.startswith(f"{package}=="))
    wrong = f"{pin} --hash=sha256:{'0' * 64}\n"
    changed = re.sub(rf"(?m)^{re.escape(pin)} (.*\\\n)+.*\n", wrong, lock("hashes"))
    (tmp_path / "repository/requirements/hashes.txt").write_text(changed)
    dist = [python312(), tmp_path / "repository/infra/function-builder/dist.py", "--only", "aws"]
    env = os.environ | build_environment() | {"UV": "uv"}
    done = subprocess.run(dist, cwd=tmp_path, env=env, text=True, capture_output=True)
    assert done.returncode and f"Hash mismatch for `{pin}`" in done.stderr, done.stderr
