"""Static checks of infra/aws and what it calls, and its own tests with mock providers."""

import pytest

from tests.infra.workspace import build_environment, copy_repository
from tests.rigs.terraform import run_tool

EXAMPLES = ["eks", "slurm-pull", "slurm-ssm", "two-clusters"]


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


@pytest.mark.parametrize(("tool", "runs"), [("terraform", 4), ("tofu", 3)])
def test_with_mock_providers(infra, tool, runs):
    run_tool(tool, "init", cwd=infra / "aws")
    done = run_tool(tool, "test", cwd=infra / "aws", env=build_environment())
    assert f"{runs} passed" in done.stdout
