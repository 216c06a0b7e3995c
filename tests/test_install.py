"""The package as a user gets it, outside the checkout."""

import os
import subprocess
import sys

import pytest

from tests.infra.workspace import copy_repository
from tests.offline import registry_environment
from tests.rigs import PROJECT

LOCK = PROJECT / "requirements/all.txt"

# What each extra must make importable, alone.
ADAPTERS = {
    "aws": "backends.store.s3 backends.queue.sqs backends.controller.ssm backends.kubernetes.eks",
    "gcp": "backends.store.gcs backends.secrets.gcp backends.kubernetes.gke backends.remote.gcp",
    "oci": "backends.store.oci backends.secrets.oci backends.kubernetes.oke backends.remote.oci",
    "nebius": "providers.nebius.sdk",
    "k8s": "backends.kubernetes.client",
    "ssh": "backends.shell.paramiko",
}
EVERY_PARAMS = """
from fabricmap import plugin, registry
for kind in ("provider", "engine"):
    for name in registry.installed(kind):
        registry.load(kind, name).Params.model_json_schema()
"""


def run(*command, cwd=None, installs=False, env=None):
    env = os.environ | (registry_environment() if installs else {}) | (env or {})
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install") / "repository"
    copy_repository(folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run("uv", "build", "--wheel", "-o", folder, "-p", sys.executable, repository, installs=True)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_pip_installs_what_the_main_job_needs(origin, wheel, repository, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv/bin"
    package = wheel if origin == "wheel" else f"git+file://{repository}"
    run(programs / "pip", "install", "--no-compile", "-c", LOCK, package, installs=True)
    path = {"PATH": f"{programs}:{os.defpath}"}
    demo = run(PROJECT / "examples/demo.sh", cwd=tmp_path, env=path)
    assert "BlockName=block002 Nodes=gpu[05-08]" in demo and "gpu04 moved from" in demo
    assert "<html" in run("fabricmap", "show", "--provider=test", "--html", cwd=tmp_path, env=path)
    assert run(programs / "fabricmap-task-prolog", tmp_path / "absent.json") == ""
    run(programs / "python", "-c", EVERY_PARAMS, cwd=tmp_path)
    plan = [programs / "fabricmap", "plan", "--provider=test", "--engine=k8s"]
    refused = subprocess.run(plan, cwd=tmp_path, text=True, capture_output=True)
    assert refused.returncode == 1 and "with its [k8s] extra" in refused.stderr


@pytest.mark.parametrize("extra", ADAPTERS)
def test_each_extra_is_enough_alone(extra, wheel, repository, tmp_path):
    python = tmp_path / "venv/bin/python"
    imports = "; ".join(f"import fabricmap.{module}" for module in ADAPTERS[extra].split())
    for origin in (wheel.as_uri(), f"git+file://{repository}"):
        run("uv", "venv", "--clear", "-p", sys.executable, tmp_path / "venv")
        package = f"fabricmap[{extra}] @ {origin}"
        run("uv", "pip", "install", "-p", python, "-c", LOCK, package, installs=True)
        run(python, "-c", imports, cwd=tmp_path)
