import itertools
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from hypothesis import HealthCheck, Phase, settings

from tests import offline
from tests.rigs.kube import running_kube
from tests.rigs.slurm import running_slurm, running_slurmd

pytest_plugins = ["tests.rigs.marks"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=HealthCheck,
    # Shrinking against a real server takes minutes; a failure is reproducible without it.
    phases=[Phase.explicit, Phase.generate] if os.environ.get("CI") else list(Phase),
)
settings.load_profile("seeded")
offline.install()
os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def pytest_itemcollected(item):
    """Marks the simulation's long runs as slow, which keeps them out of `make test-fast`."""
    if item.nodeid.startswith("tests/simulation/test_promises.py"):
        item.add_marker("slow")


def pytest_collection_modifyitems(items):
    """Puts the slowest files first, so that no worker is left with one at the end."""
    slow = ("infra/aws/test_deployed", "functions/", "infra/", "judge/", "simulation/", "stories/")
    items.sort(
        key=lambda item: [item.nodeid.startswith(f"tests/{path}") for path in slow], reverse=True
    )


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Gives each test its own default store, and fails it if it tried to leave loopback."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    yield
    attempts, offline.attempts[:] = list(offline.attempts), []
    assert not attempts, f"the test tried to reach {attempts}"


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def fabricmap(capsys):
    """Runs the command in this process."""
    from fabricmap.cli import main

    def run(*args):
        capsys.readouterr()
        status = main([str(arg) for arg in args])
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    """Writes text, bytes, or anything else as YAML, and returns the path as text."""

    def write_file(name, content):
        if not isinstance(content, str | bytes):
            content = yaml.safe_dump(content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return write_file


@pytest.fixture
def stepper(write, tmp_path):
    """Makes a Stepper from a configuration. All of one test's share the default store."""
    from tests.stepper import Stepper

    store = tmp_path / "state/fabricmap"
    return lambda config, **options: Stepper(write("config.yaml", config), store, **options)


@pytest.fixture(scope="session")
def shared_kube(tmp_path_factory):
    with running_kube(tmp_path_factory.mktemp("kube"), scheduler=True) as cluster:
        yield cluster


@pytest.fixture
def kube(shared_kube, monkeypatch):
    """The default cluster, with no nodes or pods. Delete any other object that you make."""
    shared_kube.clear()
    monkeypatch.setenv("KUBECONFIG", str(shared_kube.kubeconfig))
    return shared_kube


@pytest.fixture
def start_slurm(tmp_path, monkeypatch):
    """Starts a controller as `running_slurm` does, and makes it this machine's."""
    numbers = itertools.count()
    with ExitStack() as stack:

        def start(*args, **options):
            folder = tmp_path / f"slurm{next(numbers)}"
            slurm = stack.enter_context(running_slurm(folder, *args, **options))
            for name, value in slurm.env.items():
                monkeypatch.setenv(name, value)
            return slurm

        yield start


@pytest.fixture
def start_slurmd(tmp_path, monkeypatch):
    """Starts a cluster as `running_slurmd` does, and makes it this machine's."""
    with ExitStack() as stack:

        def start(*args, **options):
            slurm = stack.enter_context(running_slurmd(tmp_path / "slurmd", *args, **options))
            for name, value in slurm.env.items():
                monkeypatch.setenv(name, value)
            return slurm

        yield start
