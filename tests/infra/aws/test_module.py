"""Static checks of infra/aws and what it calls, and its own tests with mock providers."""

import re

import pytest

from tests.infra.workspace import build_environment, copy_repository
from tests.rigs.terraform import run_tool

EXAMPLES = ["eks", "locked-down", "slurm-pull", "slurm-ssm", "two-clusters"]
LOCKED_DOWN = "aws/examples/locked-down/main.tf"


@pytest.fixture
def infra(tmp_path):
    copy_repository(tmp_path / "repository")
    return tmp_path / "repository/infra"


@pytest.mark.parametrize("module", ["aws", "modules", "function-builder"])
def test_format_and_lint(infra, module):
    run_tool("terraform", "fmt", "-check", "-diff", "-recursive", cwd=infra / module)
    run_tool("tflint", "--recursive", "--call-module-type=none", cwd=infra / module)


def test_the_examples_are_valid(infra):
    assert sorted(path.name for path in (infra / "aws/examples").iterdir()) == EXAMPLES
    inputs = {"slurm-pull": 'tags = {}\ncontroller_role = "r"'}
    inputs["two-clusters"] = 'cluster = "c"\nfar = { cluster = "d", region = "r", profile = "p" }'
    variables = re.findall(r'^variable "(\w+)"', (infra / LOCKED_DOWN).read_text(), re.MULTILINE)
    inputs["locked-down"] = "\n".join(f"{name} = var.unknown" for name in variables)
    (infra / "variables.tf").write_text('variable "unknown" {}')
    (infra / "main.tf").write_text(
        "".join(
            f'module "{name}" {{\nsource = "./aws/examples/{name}"\n'
            + inputs.get(name, 'cluster = "c"')
            + "\n}\n"
            for name in EXAMPLES
        )
    )
    run_tool("terraform", "init", cwd=infra)
    run_tool("terraform", "validate", cwd=infra)


@pytest.mark.fault("E47", "E48")
@pytest.mark.parametrize(("tool", "runs"), [("terraform", 6), ("tofu", 5)])
def test_with_mock_providers(infra, tool, runs):
    run_tool(tool, "init", cwd=infra / "aws")
    done = run_tool(tool, "test", cwd=infra / "aws", env=build_environment())
    assert f"{runs} passed" in done.stdout
