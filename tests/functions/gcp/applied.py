"""infra/gcp after an apply with mocked cloud providers. Its packages are really built."""

import json
import os
import re
import subprocess
import zipfile

from tests.infra.applying import resources_of
from tests.infra.workspace import build_environment, copy_repository, python312
from tests.rigs.terraform import run_tool
from tests.standins.gcp.cloud import PROJECT

_MOCKS = """
mock_provider "google" {
  mock_data "google_project" {
    defaults = { number = "123456789012" }
  }
  mock_resource "google_service_account" {
    defaults = { name = "projects/demo-project/serviceAccounts/any@example.com" }
  }
  mock_resource "google_storage_bucket_object" {
    defaults = { generation = 1 }
  }
  mock_data "google_storage_bucket_object_content" {
    defaults = { content = "{\\"generation\\":\\"1\\",\\"final\\":true,\\"problems\\":\\"\\"}" }
  }
  mock_resource "google_logging_project_sink" {
    defaults = { writer_identity = "serviceAccount:logging@example.com" }
  }
}
mock_provider "kubernetes" {}
mock_provider "time" {}
override_resource {
  target = google_service_account.invoker
  values = {
    email = "invoker@demo-project.iam.gserviceaccount.com"
    name  = "projects/demo-project/serviceAccounts/invoker@demo-project.iam.gserviceaccount.com"
  }
}
run "apply" {}
"""
_OBJECT_TEST = re.compile(r"resource\.name\.(startsWith|endsWith)\('([^']*)'\)")


class Applied:
    def __init__(self, folder, **variables):
        self._folder = folder
        copy_repository(folder / "repository")
        self.module = folder / "repository/infra/gcp"
        (self.module / "apply").mkdir()
        (self.module / "apply/apply.tftest.hcl").write_text(_MOCKS)
        variables |= {
            "project_id": PROJECT,
            "region": "us-central1",
            "wait_for_first_refresh": True,
        }
        (self.module / "terraform.tfvars.json").write_text(json.dumps(variables))
        run_tool("terraform", "init", "-test-directory=apply", cwd=self.module)
        test = ("test", "-test-directory=apply", "-verbose", "-json")
        # Should the mock ever fail to bind, the real provider meets the tests' trap.
        environment = build_environment() | {"KUBE_HOST": os.environ["http_proxy"]}
        done = run_tool("terraform", *test, cwd=self.module, env=environment, check=False)
        lines = [json.loads(line) for line in done.stdout.splitlines()]
        assert done.returncode == 0, [line for line in lines if "diagnostic" in line]
        (state,) = (line["test_state"] for line in lines if "test_state" in line)
        self.outputs = {name: output["value"] for name, output in state["outputs"].items()}
        self.resources = list(resources_of(state["root_module"]))
        self.functions = {
            each["name"].removeprefix("fabricmap-"): each
            for each in self.all("google_cloudfunctions2_function")
        }

    def all(self, type_):
        return [each["values"] for each in self.resources if each["type"] == type_]

    def named(self, type_, name):
        """By key of `for_each`; None is the key of a single resource."""
        found = (each for each in self.resources if (each["type"], each["name"]) == (type_, name))
        return {each.get("index"): each["values"] for each in found}

    def package(self, function):
        (source,) = self.functions[function]["build_config"][0]["source"]
        name = source["storage_source"][0]["object"]
        (stored,) = (it for it in self.all("google_storage_bucket_object") if it["name"] == name)
        return self.module / stored["source"]

    def workspace(self, function):
        """(source folder, site-packages), as Cloud Build leaves them in the image."""
        package, framework = self.package(function), self._folder / "framework"
        source = self._folder / package.stem
        if not source.exists():
            with zipfile.ZipFile(package) as archive:
                archive.extractall(source)
        if not framework.exists():
            install = ["uv", "pip", "install", "--quiet", "--compile-bytecode"]
            install += ["--python", python312(), "--target", framework, "-r", "requirements.txt"]
            subprocess.run(install, cwd=source, env=os.environ | build_environment(), check=True)
        return source, framework

    def grants(self, account):
        """(permission, resource, condition) for each that the module gives `account`."""
        roles = {it["name"]: it["permissions"] for it in self.all("google_project_iam_custom_role")}
        roles["roles/secretmanager.secretAccessor"] = ["secretmanager.versions.access"]
        roles["roles/run.invoker"] = ["run.routes.invoke"]
        scopes = {
            "project": "projects/{project}",
            "storage_bucket": "projects/_/buckets/{bucket}",
            "cloud_tasks_queue": "projects/{project}/locations/{location}/queues/{name}",
            "cloud_run_v2_service": "{name}",
            "secret_manager_secret": "{secret_id}",
            "service_account": "{service_account_id}",
        }
        return [
            (permission, scope.format(**it), "".join(c["expression"] for c in it["condition"]))
            for type_, scope in scopes.items()
            for it in self.all(f"google_{type_}_iam_member")
            if it["member"] == f"serviceAccount:{account}"
            for permission in roles[it["role"]]
        ]

    def allows(self, account, permission, resource):
        return any(
            permission == granted and f"{resource}/".startswith(f"{on}/") and _holds(when, resource)
            for granted, on, when in self.grants(account)
        )


def _holds(condition, resource):
    """IAM conditions, as far as the module writes them: alternatives of tests on the name."""
    assert set(_OBJECT_TEST.sub("", condition)) <= set("()&| "), condition
    assert len(re.findall(r"&&|\|\|", condition)) <= 12, "IAM takes at most 12 operators"
    return any(
        all(getattr(resource, test.lower())(text) for test, text in _OBJECT_TEST.findall(part))
        for part in condition.split("||")
    )
