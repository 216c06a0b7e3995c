"""What a test needs to use a Terraform module as its users do."""

import os
import shlex
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tests import offline
from tests.rigs import PROJECT, RIGS, require

_PARTS = ("functions", "infra", "requirements", "shared", "pyproject.toml", "README.md")
_PARTS += ("docs/config.schema.json",)


def python312():
    return require("packaging", RIGS / "python312/bin/python3.12")


def build_environment():
    """Puts a `uv` on PATH that has Python 3.12 and may reach the package index.

    Terraform and its providers keep the proxy that they were given.
    """
    path = f"{_uv_folder().name}:{Path(python312()).parent}:{os.environ['PATH']}"
    return {"PATH": path, "UV_PYTHON_DOWNLOADS": "never"}


def terraform_alone():
    """Leaves no program on PATH: no uv, Python or Docker. The package index stays trapped."""
    return {"PATH": "/nonexistent"}


def build_dist(folder, *parts):
    """What `make dist` runs."""
    argv = [
        python312(),
        PROJECT / "infra/function-builder/dist.py",
        "--output",
        folder,
        "--only",
        *parts,
    ]
    env = os.environ | build_environment()
    env["PATH"] += f":{RIGS}/terraform/bin"
    env.pop("UV", None)
    subprocess.run(argv, env=env, check=True)
    return folder


@cache
def _uv_folder():
    folder = TemporaryDirectory()
    variables = [f"{name}={value}" for name, value in offline.registry_environment().items()]
    command = shlex.join(["env", *variables, str(Path(sys.executable).with_name("uv"))])
    Path(folder.name, "uv").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    Path(folder.name, "uv").chmod(0o700)
    return folder


def copy_repository(folder):
    """Makes `folder` a git repository of the work tree. Returns its `git::` address."""
    folder.mkdir(parents=True)
    ignore = shutil.ignore_patterns("__pycache__", ".terraform*", "*.tfstate*")
    for part in _PARTS:
        if (PROJECT / part).is_dir():
            shutil.copytree(PROJECT / part, folder / part, ignore=ignore)
        else:
            (folder / part).parent.mkdir(exist_ok=True)
            shutil.copy(PROJECT / part, folder / part)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
        subprocess.run([*git, *command], check=True)
    return f"git::file://{folder}"
