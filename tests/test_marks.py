"""Runs pytest on a small file, to see which tests get a rig's marker and which fail without one."""

import subprocess
import sys

from tests.rigs import PROJECT

EXAMPLES = """
import pytest
from tests import rigs

__name__ = "tests.examples"  # only the tests' own helpers are followed

class Cluster:
    def start(self):
        rigs.require("kube", "sh")

@pytest.fixture
def cluster():
    Cluster().start()

def test_plain():
    pass

def test_through_a_fixture(cluster):
    pass

def test_directly():
    rigs.require("slurm", "sh")

def test_hidden(request):
    request.getfixturevalue("cluster")

@pytest.mark.kube
def test_hidden_but_marked(request):
    request.getfixturevalue("cluster")
"""


def run_examples(folder, markers):
    (folder / "test_examples.py").write_text(EXAMPLES)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-rA", "-m", markers]
    command += ["-p", "tests.rigs.marks", "--rootdir", folder, folder]
    report = subprocess.run(command, cwd=PROJECT, text=True, capture_output=True).stdout
    lines = [line.split() for line in report.splitlines() if line.startswith(("PASSED", "FAILED"))]
    return {words[1].partition("::")[2]: words[0] for words in lines}, report


def test_markers_come_from_fixtures_helpers_and_the_test_itself(tmp_path):
    outcomes, _ = run_examples(tmp_path, "rig and (kube or slurm)")
    marked = ["test_through_a_fixture", "test_directly", "test_hidden_but_marked"]
    assert outcomes == dict.fromkeys(marked, "PASSED")


def test_a_test_that_starts_a_rig_without_its_marker_fails(tmp_path):
    outcomes, report = run_examples(tmp_path, "not rig")
    assert outcomes == {"test_plain": "PASSED", "test_hidden": "FAILED"}
    assert "uses the kube rig, so mark it with @pytest.mark.kube" in report
