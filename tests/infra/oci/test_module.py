"""infra/oci and its examples, by the real tools, with mocked providers."""

import pytest

from tests.infra.workspace import build_environment, copy_repository, terraform_alone
from tests.rigs import PROJECT
from tests.rigs.terraform import run_tool

EXAMPLES = sorted(path.name for path in (PROJECT / "infra/oci/examples").iterdir())


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    repository = tmp_path_factory.mktemp("oci") / "repository"
    copy_repository(repository)
    return repository / "infra/oci"


def test_format_and_lint(module):
    run_tool("terraform", "fmt", "-check", "-diff", "-recursive", cwd=module)
    run_tool("tflint", "--recursive", cwd=module)


def test_terraform_test(module):
    run_tool("terraform", "init", cwd=module)
    assert "7 passed" in run_tool("terraform", "test", cwd=module, env=build_environment()).stdout


def test_the_examples_are_valid_for_terraform_and_opentofu(module):
    for tool in ("terraform", "tofu"):
        # One root for all of them, since loading the provider's schema is what takes the time.
        root = module / tool
        root.mkdir()
        with (root / "main.tf").open("w") as main:
            for name in EXAMPLES:
                declared = (module / "examples" / name / "variables.tf").read_text().split("\n")
                inputs = [line.split('"')[1] for line in declared if line.startswith("variable")]
                given = "".join(f"  {each} = var.unknown\n" for each in inputs)
                main.write(f'module "{name}" {{\n  source = "../examples/{name}"\n{given}}}\n')
            main.write('variable "unknown" { type = string }\n')
        run_tool(tool, "init", cwd=root)
        run_tool(tool, "validate", cwd=root)


@pytest.mark.fault("E42")
def test_a_failed_verdict_fails_the_apply_with_its_words(module):
    passing = (module / "tests/locked-down.tftest.hcl").read_text()
    failing = passing.replace(r"problems\": \"", r"problems\": \"join: no place for $(gpu1)")
    (module / "failing").mkdir()
    (module / "failing/verdict.tftest.hcl").write_text(failing)
    options = {"cwd": module, "env": terraform_alone(), "check": False}
    run_tool("terraform", "init", "-test-directory=failing", cwd=module)
    done = run_tool("terraform", "test", "-test-directory=failing", **options)
    assert done.returncode and "join: no place for $(gpu1)" in " ".join(done.stderr.split())
