"""infra/gcp and its examples, by the real tools. Providers are mocked."""

import shutil

import pytest

from tests.infra.workspace import build_environment, copy_repository, terraform_alone
from tests.rigs.terraform import run_tool


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    repository = tmp_path_factory.mktemp("gcp") / "repository"
    copy_repository(repository)
    return repository / "infra/gcp"


def test_format_and_lint(module):
    run_tool("terraform", "fmt", "-check", "-diff", "-recursive", cwd=module)
    run_tool("tflint", "--recursive", cwd=module)


def test_the_examples_are_valid_under_opentofu(module):
    examples = sorted((module / "examples").iterdir())
    assert len(examples) == 4
    # One root for all, since each start of the provider takes seconds.
    root = module / "all-examples"
    root.mkdir()
    (root / "fabricmap-gcp-x86_64.json").write_text("{}")
    shared = 'project_id = "demo-project"\nregion = "us-central1"'
    own = {
        "gke": 'cluster = "train"',
        "locked-down": 'dist = "."\nkms_key = null\nbucket = "theirs"\n'
        'controller_account = "a@example.com"\ncallers = {operators = [], readers = []}',
        "slurm-pull": 'controller_account = "a@example.com"',
        "slurm-ssh": 'vpc = {network = "a", subnetwork = "b"}\n'
        'controller = {address = "10.0.0.2", host_key = "k"}',
    }
    (root / "main.tf").write_text(
        "".join(
            f'module "{each.name}" {{\nsource = "../examples/{each.name}"\n'
            f"{shared}\n{own[each.name]}\n}}\n"
            for each in examples
        )
    )
    try:
        run_tool("tofu", "init", cwd=root)
        run_tool("tofu", "validate", cwd=root)
    finally:
        shutil.rmtree(root)


@pytest.mark.fault("D31", "D33", "D36")
def test_the_modules_own_tests(module):
    run_tool("terraform", "init", cwd=module)
    run_tool("terraform", "validate", cwd=module)
    done = run_tool("terraform", "test", cwd=module, env=build_environment())
    assert "7 passed, 0 failed" in done.stdout


@pytest.mark.fault("E42")
def test_a_failed_verdict_fails_the_apply_with_its_words(module):
    passing = (module / "tests/locked-down.tftest.hcl").read_text()
    failing = passing.replace(r"problems\": \"", r"problems\": \"join: no place for $(gpu1)")
    (module / "failing").mkdir()
    (module / "failing/verdict.tftest.hcl").write_text(failing.partition('run "a_verdict')[0])
    options = {"cwd": module, "env": terraform_alone(), "check": False}
    run_tool("terraform", "init", "-test-directory=failing", cwd=module)
    done = run_tool("terraform", "test", "-test-directory=failing", **options)
    assert done.returncode and "join: no place for $(gpu1)" in " ".join(done.stderr.split())
