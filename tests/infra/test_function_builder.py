"""infra/function-builder, by the real Terraform and uv."""

import json
import subprocess
import zipfile

import pytest

from tests.infra.workspace import build_environment, copy_repository, python312
from tests.rigs.terraform import run_tool

ROOT = """
variable "config" {}
variable "runtime" {}
resource "terraform_data" "late" { input = "i-0abc" }
module "packaging" {
  source  = "%s/infra/function-builder"
  store   = "s3://bucket"
  config  = %s
  runtime = var.runtime
  platform = { cloud = "aws" }
}
resource "terraform_data" "function" { for_each = module.packaging.functions }
output "all" { value = module.packaging }
"""
RUNTIME = {
    "platform": "aarch64-manylinux_2_34",
    "libraries": "python",
    "files": {"function/package.py": "functions/__init__.py"},
    "contents": {"note.txt": "text"},
    "prune": ["flask/*"],
    "keep": ["flask/json/tag.py"],
}
SOURCES = {"model": {"provider": "test"}}
CONFIG = {
    "sources": SOURCES | {"ib": {"provider": "infiniband", "runOn": "hall"}},
    "targets": {"text": {"source": "ib", "engine": "slurm"}},
}


class Root:
    def __init__(self, folder, config="var.config"):
        self.folder = folder
        copy_repository(folder / "repository")
        (folder / "main.tf").write_text(ROOT % ("./repository", config))
        run_tool("terraform", "init", cwd=folder)

    def run(self, *args, config=CONFIG, runtime=RUNTIME, check=True):
        variables = {"config": config, "runtime": runtime}
        (self.folder / "terraform.tfvars.json").write_text(json.dumps(variables))
        return run_tool("terraform", *args, cwd=self.folder, env=build_environment(), check=check)

    def apply(self, **variables):
        self.run("apply", "-auto-approve", **variables)
        return json.loads(self.run("output", "-json", "all").stdout)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return Root(tmp_path_factory.mktemp("root"))


@pytest.fixture(scope="module")
def outputs(root):
    return root.apply()


def test_functions_sites_and_the_document(outputs):
    assert set(outputs["functions"]) == {"api", "trigger", "discover-test", "publish-slurm"}
    assert outputs["sites"] == {"hall": {"sources": ["ib"], "targets": []}}
    assert json.loads(outputs["document"]["content"]) == CONFIG | {"store": "s3://bucket"}
    assert outputs["seconds"]["max_age"] == 900


def test_a_package_is_for_its_platform_and_follows_the_hooks(root, outputs):
    with zipfile.ZipFile(root.folder / outputs["packages"]["api"]["path"]) as package:
        names = package.namelist()
        bytecode = package.read("python/fabricmap/__pycache__/errors.cpython-312.pyc")
        assert package.read("note.txt") == b"text"
        assert not any(str(root.folder).encode() in package.read(name) for name in names)
    assert bytecode[4] == 1  # by hash, unchecked
    assert "function/package.py" in names
    assert any(
        name.endswith("dist-info/entry_points.txt") and "fabricmap" in name for name in names
    )
    assert {name.rpartition("-312-")[2] for name in names if name.endswith("-gnu.so")} == {
        "aarch64-linux-gnu.so"
    }
    flask = [name for name in names if name.startswith("python/flask/") and name.endswith(".py")]
    assert flask == ["python/flask/json/tag.py"]
    assert not any("boto" in name for name in names)


def test_another_folder_builds_the_same_bytes(root, outputs, tmp_path):
    path = outputs["packages"]["api"]["path"]
    assert Root(tmp_path).apply()["packages"]["api"]["path"] == path
    assert (tmp_path / path).read_bytes() == (root.folder / path).read_bytes()


@pytest.mark.parametrize(
    ("file", "builds"),
    [("README.md", False), ("requirements/hashes.txt", True), ("shared/fabricmap/limits.py", True)],
)
def test_only_source_and_lock_cause_a_build(root, outputs, file, builds):
    path = root.folder / "repository" / file
    before = path.read_text()
    path.write_text(before + "# changed\n")
    try:
        plan = root.run("plan", config=CONFIG | {"schedule": "1h"}).stdout
    finally:
        path.write_text(before)
    assert ("terraform_data.build[0] must be replaced" in plan) == builds


def test_a_library_may_be_for_one_function_only(root, outputs):
    root.run("plan", "-out=plan", runtime=RUNTIME | {"only_for": {"api": ["werkzeug"]}})
    plan = json.loads(root.run("show", "-json", "plan").stdout)
    packages = plan["planned_values"]["outputs"]["all"]["value"]["packages"]
    assert packages["api"] == outputs["packages"]["api"]
    assert packages["api"] != packages["trigger"] == packages["discover-test"]


def test_a_refusal_fails_the_plan(root):
    done = root.run("plan", config={"sources": {"ib": {"provider": "infiniband"}}}, check=False)
    assert done.returncode == 1
    assert "sources.ib: a function has no InfiniBand adapter" in " ".join(done.stderr.split())


def test_a_parameter_may_be_unknown_until_apply_and_a_package_may_be_a_folder(tmp_path):
    config = """{
      sources = { model = { provider = "test" } }
      engine = "slurm"
      engineParams = { controller = { ssm = terraform_data.late.output } }
    }"""
    packages = 'packages = { api = "main.tf", trigger = "main.tf", discover-test = "main.tf" }'
    runtime = {"platform": "linux", "format": "folder", "groups": ["gcp-runtime"]}
    runtime["prune"] = ["botocore", "boto3/*/*"]
    outputs = Root(tmp_path, f"{config}\n{packages}").apply(runtime=runtime)
    assert outputs["ssm_controllers"] == [{"instance": "i-0abc", "tags": {}, "path": None}]
    assert outputs["packages"]["api"]["path"] == "main.tf"
    (folder,) = (tmp_path / ".terraform/fabricmap").iterdir()
    assert folder.samefile(tmp_path / outputs["packages"]["publish-slurm"]["path"])
    assert (folder / "boto3").is_dir() and (folder / "functions_framework").is_dir()
    code = "from fabricmap import registry; registry.load('engine', 'slurm').Params()"
    subprocess.run([python312(), "-S", "-B", "-c", code], cwd=folder, check=True)
