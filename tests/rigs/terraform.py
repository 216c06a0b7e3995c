"""Terraform, OpenTofu, tflint and helm, with providers from a local mirror."""

import os
import subprocess

from tests.rigs import RIGS, require

TOOLS = RIGS / "terraform"


def run_tool(tool, *args, cwd, env=None, check=True):
    program = require("terraform", TOOLS / "bin" / tool)
    settings = {"TF_CLI_CONFIG_FILE": str(TOOLS / "terraformrc"), "TF_CLI_ARGS": "-no-color"}
    env = {**os.environ, **settings, **(env or {})}
    done = subprocess.run([program, *args], cwd=cwd, env=env, text=True, capture_output=True)
    assert not check or done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done
