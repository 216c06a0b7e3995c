"""The Dockerfile's build stage, with no Docker: its files, and its install step."""

import os
import re
import shutil
import subprocess
from importlib.metadata import distributions

import yaml

from tests.infra.workspace import build_environment
from tests.rigs import PROJECT

DOCKERFILE = (PROJECT / "functions/runner/Dockerfile").read_text()


def test_the_copied_files_install_a_working_command_at_the_locked_versions(tmp_path):
    source, venv = tmp_path / "source", tmp_path / "venv"
    for line in re.findall(r"^COPY ([^-].*)", DOCKERFILE, re.MULTILINE):
        *names, folder = line.split()
        for name in names:
            (source / folder).mkdir(parents=True, exist_ok=True)
            if (PROJECT / name).is_dir():
                shutil.copytree(PROJECT / name, source / folder, dirs_exist_ok=True)
            else:
                shutil.copy(PROJECT / name, source / folder)
    (script,) = re.findall(r" sh (\S+) /opt/fabricmap ", DOCKERFILE)
    env = os.environ | build_environment()
    subprocess.run(["sh", script, venv, "k8s"], cwd=source, env=env, check=True)
    shutil.rmtree(source)

    locked = {
        line.split()[0] for line in (PROJECT / "requirements/all.txt").read_text().splitlines()
    }
    libraries = [str(folder) for folder in venv.glob("lib/*/site-packages")]
    installed = {
        re.sub("[_.]", "-", each.name.lower()): each.version
        for each in distributions(path=libraries)
    }
    assert installed.pop("fabricmap") and "kubernetes" in installed and "boto3" not in installed
    assert {f"{name}=={version}" for name, version in installed.items()} <= locked
    model = ["--provider", "test", "--set", "provider.modelFileName=small-tree"]
    text = subprocess.check_output([venv / "bin/fabricmap", "render", *model, "--engine", "slurm"])
    assert b"SwitchName=leaf1 Nodes=node[1-4]" in text


def test_the_images_user_and_port_are_the_charts():
    values = yaml.safe_load((PROJECT / "infra/chart/values.yaml").read_text())
    user = values["podSecurityContext"]
    assert f"\nUSER {user['runAsUser']}:{user['runAsGroup']}\n" in DOCKERFILE
    assert f"\nEXPOSE {values['service']['port']}\n" in DOCKERFILE
