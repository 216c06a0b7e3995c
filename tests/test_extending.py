"""Builds the package of docs/extending.md from that page alone."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from tests import offline
from tests.rigs import PROJECT

PAGE = (PROJECT / "docs/extending.md").read_text()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Runs a command in the package's folder, with the package installed."""
    folder, target = tmp_path_factory.mktemp("package"), tmp_path_factory.mktemp("installed")
    for name, content in re.findall(r"`([\w./]+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content)
    install = ["uv", "pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
    env = os.environ | offline.registry_environment()
    subprocess.run([*install, "--target", target, folder], env=env, check=True)

    def run(command):
        env = os.environ | {"PYTHONPATH": str(target)}
        return subprocess.run(
            shlex.split(command), cwd=folder, env=env, text=True, capture_output=True
        )

    run.folder = folder
    return run


@pytest.mark.parametrize("shown", re.findall(r"```console\n\$ (.*?)\n(.*?)```", PAGE, re.DOTALL))
def test_the_pages_commands_print_what_the_page_shows(site, shown):
    done = site(shown[0])
    assert (done.stdout, done.returncode) == (shown[1], 0), done.stderr


def test_the_provider_feeds_a_built_in_engine_and_names_a_bad_line(site):
    done = site("fabricmap render --provider racks --input racks.txt --engine slurm")
    assert "SwitchName=east.1 Nodes=gpu[1,3]\n" in done.stdout
    done = site("fabricmap render --provider racks --input site.yaml --engine slurm")
    assert done.returncode == 2 and "site.yaml, line 1: expected NODE RACK ROW" in done.stderr


def test_the_engine_publishes_through_the_pipeline(site):
    done = site("fabricmap apply -c site.yaml")
    assert done.returncode == 0, done.stderr
    assert (site.folder / "hostfile").read_text().split("\n")[1:] == ["gpu1", "gpu3", "gpu2", ""]
    assert site("fabricmap plan --check -c site.yaml").returncode == 0
