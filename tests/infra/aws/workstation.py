"""A terminal with a home folder of its own, whose tools reach the stand-in account and no other."""

import os
import shlex
import subprocess
from pathlib import Path

import yaml

from tests.infra.aws.deployment import ARCHITECTURE
from tests.infra.workspace import build_environment
from tests.rigs import RIGS, require
from tests.rigs.terraform import TOOLS

# tests/offline.py has set the cloud's variables and the proxies. The others are for downloads.
_INHERITED = ("AWS_", "CHECKPOINT_", "HTTP_", "HTTPS_", "NO_PROXY", "LANG", "PIP_", "SSL_", "UV_")

# The functions run on this machine, so they are built for its processor. The provider sends some
# calls to ACCOUNT.127.0.0.1, which only a proxy can reach. moto reads some settings back in another
# form, which a refresh would take for drift.
_TERRAFORM = """#!/bin/bash
if grep -qs '^module "fabricmap"' ./*.tf; then
  trap 'rm -f standin_override.tf' EXIT
  echo 'module "fabricmap" { architecture = "%(architecture)s" }' >standin_override.tf
fi
export HTTP_PROXY=$AWS_ENDPOINT_URL TF_CLI_CONFIG_FILE=%(settings)s TF_CLI_ARGS=-no-color
export TF_CLI_ARGS_{plan,apply,destroy}='-refresh=false -parallelism=30'
%(program)s "$@"
"""
_TERMINAL = """#!/bin/bash
exec env -i /bin/bash --norc -c '
  source "$0"
  trap "{ export -p; declare -f; echo cd \\"\\${PWD@Q}\\"; } >$0" EXIT
  set -a
  eval "$1"' %(session)s "$1"
"""


class Workstation:
    """`terminal` is a program that runs one command, and keeps its variables and working folder."""

    def __init__(self, account, folder, more_programs=()):
        self.home, self.terminal, programs = folder / "home", folder / "terminal", folder / "bin"
        (self.home / ".kube").mkdir(parents=True)
        kubeconfig = yaml.safe_load(account.kube.kubeconfig.read_text())
        kubeconfig["contexts"] = [kubeconfig["contexts"][0] | {"name": account.cluster}]
        kubeconfig["current-context"] = account.cluster
        (self.home / ".kube/config").write_text(yaml.safe_dump(kubeconfig))

        programs.mkdir()
        for program in (RIGS / "kube/bin/kubectl", *more_programs):
            (programs / Path(program).name).symlink_to(program)
        terraform = {
            "architecture": ARCHITECTURE,
            "settings": TOOLS / "terraformrc",
            "program": require("terraform", TOOLS / "bin/terraform"),
        }
        _write_program(programs / "terraform", _TERRAFORM % terraform)
        _write_program(self.terminal, _TERMINAL % {"session": folder / "session"})

        env = {"UV_CACHE_DIR": Path.home() / ".cache/uv"}
        env |= {name: it for name, it in os.environ.items() if name.upper().startswith(_INHERITED)}
        env |= build_environment()
        uv_and_python = env["PATH"].removesuffix(os.environ["PATH"])
        env["PATH"] = f"{self.home}/.local/bin:{programs}:{uv_and_python}/usr/bin:/bin"
        env |= {"HOME": self.home, "AWS_ENDPOINT_URL": account.aws.url}
        exports = shlex.join(f"{name}={value}" for name, value in env.items())
        (folder / "session").write_text(f"export {exports}\ncd\n")

    def run(self, command):
        return subprocess.run([self.terminal, command], text=True, capture_output=True)


def _write_program(path, text):
    path.write_text(text)
    path.chmod(0o700)
