"""infra/runner by the real tools; its example is applied to a real kube-apiserver."""

import base64
import json
import re
import shutil

import pytest

from tests.rigs import PROJECT
from tests.rigs.terraform import run_tool


@pytest.fixture
def module(tmp_path):
    ignore = shutil.ignore_patterns(".terraform*", "*.tfstate*")
    for part in ("runner", "chart"):
        shutil.copytree(PROJECT / "infra" / part, tmp_path / part, ignore=ignore)
    return tmp_path / "runner"


def test_format_lint_and_the_modules_own_tests(module):
    run_tool("terraform", "fmt", "-check", "-diff", "-recursive", cwd=module)
    run_tool("tflint", "--recursive", cwd=module)
    run_tool("terraform", "init", cwd=module)
    assert "4 passed, 0 failed" in run_tool("terraform", "test", cwd=module).stdout


def test_the_example_is_valid_under_opentofu(module):
    for verb in ("init", "validate"):
        run_tool("tofu", verb, cwd=module / "examples/infiniband")


def test_the_manuals_snippet_is_planned_as_it_is_printed(module, kube):
    home, root = module.parent / "home", module.parent / "root"
    (home / ".kube").mkdir(parents=True)
    shutil.copy(kube.kubeconfig, home / ".kube/config")
    (root / "fabricmap").mkdir(parents=True)
    (root / "fabricmap/infra").symlink_to(module.parent)
    page = (PROJECT / "docs/platforms/kubernetes.md").read_text()
    (snippet,) = re.findall(r"```hcl\n(.*?)```", page, re.S)
    (root / "main.tf").write_text(snippet)
    run_tool("terraform", "init", cwd=root)
    planned = run_tool("terraform", "plan", cwd=root, env={"HOME": str(home)})
    assert "module.runner.helm_release.this will be created" in planned.stdout


def test_it_installs_and_notices_a_changed_chart(module, kube):
    arguments = {
        "source": "./runner",
        "namespace": "by-terraform",
        "wait": False,  # no kubelet runs the pods
        "image": {"repository": "example/fabricmap"},
        "values": {"provider": {"name": "crusoe"}},
    }
    root = {
        "provider": {"helm": {"kubernetes": {"config_path": str(kube.kubeconfig)}}},
        "module": {"fabricmap": arguments},
        "output": {"all": {"value": "${module.fabricmap}"}},
    }
    folder = module.parent
    (folder / "main.tf.json").write_text(json.dumps(root))
    run_tool("terraform", "init", cwd=folder)
    run_tool("terraform", "apply", "-auto-approve", cwd=folder)
    state = (folder / "terraform.tfstate").read_text()
    outputs = json.loads(state)["outputs"]["all"]["value"]
    home = "/api/v1/namespaces/by-terraform"
    token = kube.call("GET", f"{home}/secrets/{outputs['token_secret']}")["data"]["token"]
    assert token not in state and base64.b64decode(token).decode() not in state
    kube.call("GET", f"{home}/serviceaccounts/{outputs['service_account']['name']}")
    port = kube.call("GET", f"{home}/services/fabricmap")["spec"]["ports"][0]["port"]
    assert outputs["url"] == f"http://fabricmap.by-terraform:{port}"

    def planned():
        return run_tool("terraform", "plan", "-detailed-exitcode", cwd=folder, check=False)

    assert planned().returncode == 0
    (folder / "chart/templates/NOTES.txt").write_text("changed")
    assert planned().returncode == 2
