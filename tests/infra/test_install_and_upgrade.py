"""The manual's install snippets as they are printed, and an upgrade from the first release.

One `terraform test` for each cloud does both, since starting the provider takes most of the time.
The cloud guide prints the same snippets, so its other commands are checked here too.
"""

import json
import re
import shlex
import subprocess

import pytest

from fabricmap.cli import build_parser
from fabricmap.config.loading import parse_config
from fabricmap.inputs.text import Text
from tests.functions.gcp.first_apply import refusals
from tests.infra.applying import resources_of
from tests.infra.workspace import build_environment, copy_repository
from tests.rigs import PROJECT
from tests.rigs.terraform import run_tool
from tests.stories.guide import Guide
from tests.upgrade.release import FIRST_RELEASE

_AWS_TEST = (PROJECT / "infra/aws/tests/module.tftest.hcl").read_text()
MOCKS = {
    "aws": re.search(r'^mock_provider "aws" \{.*?^\}', _AWS_TEST, re.DOTALL | re.MULTILINE)[0],
    "gcp": """
        mock_provider "google" {
          mock_data "google_project" { defaults = { number = "123456789012" } }
          mock_resource "google_service_account" {
            defaults = {
              name = "projects/demo-project/serviceAccounts/account@project.iam.gserviceaccount.com"
            }
          }
          mock_resource "google_logging_project_sink" {
            defaults = { writer_identity = "serviceAccount:logging@example.com" }
          }
        }""",
    "oci": """
        mock_provider "oci" {
          mock_data "oci_objectstorage_namespace" { defaults = { namespace = "space" } }
        }""",
}
PROVIDERS = {
    "aws": {"aws": "hashicorp/aws"},
    "gcp": {"google": "hashicorp/google"},
    "oci": {"oci": "oracle/oci"},
}
RUNS = """
mock_provider "kubernetes" {}
run "snippet" { command = plan }
run "release" {
  state_key = "deployment"
  module { source = "./before" }
}
run "upgrade" {
  command   = plan
  state_key = "deployment"
  module { source = "./after" }
}
"""
INPUTS = {
    "aws": {},
    "gcp": {
        "project_id": "demo-project",
        "region": "us-central1",
        "api_invokers": ["group:hpc@example.com"],
    },
    "oci": {
        "tenancy_id": "ocid1.tenancy.oc1..t",
        "compartment_id": "ocid1.compartment.oc1..c",
        "region": "us-ashburn-1",
        "vcn": {"subnet_ids": ["ocid1.subnet.oc1.iad.s"]},
    },
}
CLUSTERS = {
    "aws": {"eks": "train"},
    "gcp": {"gke": "projects/demo-project/locations/us-central1/clusters/train"},
    "oci": {"oke": "ocid1.cluster.oc1.iad.train"},
}
# What must outlast an upgrade, and the arguments for which the real provider would replace it.
# A mocked provider only ever plans an update.
LASTING = {
    "aws": {
        "aws_lambda_function": ["function_name", "package_type"],
        "aws_lambda_function_url": ["function_name", "qualifier"],
        "aws_sqs_queue": ["name"],
        "aws_s3_bucket": ["bucket_prefix"],
        "aws_iam_role": ["name"],
    },
    "gcp": {
        "google_cloudfunctions2_function": ["project", "location", "name"],
        "google_cloud_tasks_queue": ["project", "location", "name"],
        "google_storage_bucket": ["project", "location", "name"],
        "google_pubsub_subscription": ["project", "name", "topic", "filter"],
        "google_service_account": ["project", "account_id"],
        "google_storage_bucket_iam_member": ["bucket", "role", "member"],
    },
    "oci": {
        "oci_functions_function": ["application_id", "display_name"],
        "oci_functions_application": ["display_name", "subnet_ids", "shape"],
        "oci_objectstorage_bucket": ["namespace", "name"],
    },
}


def deployment(cloud, repository):
    labels = {"source": "gpu", "engine": "k8s", "params": {"cluster": CLUSTERS[cloud]}}
    pulled = {"source": "gpu", "engine": "slurm", "runOn": "hall"}
    config = {"sources": {"gpu": {"provider": cloud}}, "targets": {"a": labels, "b": pulled}}
    package = "registry.example/any:1" if cloud == "oci" else "main.tf"  # so that none is built
    functions = ("api", "trigger", f"discover-{cloud}", "publish-k8s")
    module = INPUTS[cloud] | {"config": config, "packages": dict.fromkeys(functions, package)}
    if cloud == "gcp":
        module["site_members"] = {"hall": "serviceAccount:hall@example.com"}
    sources = PROVIDERS[cloud] | {"kubernetes": "hashicorp/kubernetes"}
    return {
        "terraform": {"required_providers": {name: {"source": it} for name, it in sources.items()}},
        "module": {"fabricmap": module | {"source": f"../{repository}/infra/{cloud}"}},
        "output": {"url": {"value": "${module.fabricmap.url}"}},
    }


def add_run_outside_the_home_region(root, snippet):
    """Plan what the cloud guide has such a reader add to main.tf."""
    main = snippet.replace('"./fabricmap/', '"../fabricmap/')
    main = main.replace("  wait_for_first", "  manage_policies = false\n  wait_for_first")
    (root / "away").mkdir()
    (root / "away/main.tf").write_text(main + Guide("cloud").block("hcl", "oci.home"))
    with (root / "main.tftest.hcl").open("a") as file:
        file.write('mock_provider "oci" { alias = "home" }\n')
        file.write('run "away" {\n  command = plan\n  module { source = "./away" }\n}\n')


@pytest.fixture(scope="module", params=list(MOCKS))
def plans(request, tmp_path_factory):
    """The cloud, each run's plan or state, and the snippet."""
    cloud, root = request.param, tmp_path_factory.mktemp(f"install-{request.param}")
    page = (PROJECT / f"docs/platforms/{cloud}.md").read_text()
    (snippet,) = re.findall(r"```hcl\n(.*?)```", page, re.S)
    (root / "main.tf").write_text(snippet)
    copy_repository(root / "fabricmap")
    (root / "release").mkdir()
    subprocess.run(["git", "archive", "-o", root / "tar", FIRST_RELEASE], cwd=PROJECT, check=True)
    subprocess.run(
        ["tar", "-xf", root / "tar", "--exclude=tests"], cwd=root / "release", check=True
    )
    for folder, repository in {"before": "release", "after": "fabricmap"}.items():
        (root / folder).mkdir()
        (root / folder / "main.tf.json").write_text(json.dumps(deployment(cloud, repository)))
    (root / "main.tftest.hcl").write_text(MOCKS[cloud] + RUNS)
    if cloud == "oci":
        add_run_outside_the_home_region(root, snippet)
    run_tool("terraform", "init", cwd=root)
    test = ("test", "-verbose", "-json")
    done = run_tool("terraform", *test, cwd=root, env=build_environment(), check=False)
    lines = done.stdout.splitlines()
    assert done.returncode == 0, [line[:1500] for line in lines if '"diagnostic"' in line]
    by_run = {
        line["@testrun"]: line[line["type"]] | {"provider_schemas": None}
        for line in map(json.loads, lines)
        if line["type"] in ("test_plan", "test_state")
    }
    return cloud, by_run, snippet


def test_the_install_snippet_is_complete(plans):
    cloud, by_run, snippet = plans
    planned = {each["type"] for each in by_run["snippet"]["resource_changes"]}
    assert planned >= {*LASTING[cloud], "kubernetes_cluster_role_binding_v1"}
    # A mock would stand in for one that is missing.
    for provider in (*PROVIDERS[cloud], "kubernetes"):
        assert f'provider "{provider}" {{' in snippet


def test_the_cloud_guide_prints_the_planned_snippet_and_targets_its_resources(plans):
    cloud, by_run, snippet = plans
    guide = Guide("cloud")
    assert guide.block("hcl", f"infra/{cloud}") == snippet
    (provider,) = PROVIDERS[cloud]
    (targeted,) = re.findall(rf"-target=(module\.fabricmap\.{provider}_\S+)", guide.text)
    planned = {change["address"] for change in by_run["snippet"]["resource_changes"]}
    assert targeted in {address.removesuffix("[0]") for address in planned}
    assert "url" in by_run["snippet"]["output_changes"]
    if cloud == "oci":
        changes = by_run["away"]["resource_changes"]
        policies = {it["address"] for it in changes if it["type"] == "oci_identity_policy"}
        assert 'oci_identity_policy.fabricmap["services"]' in policies
        assert not any(address.startswith("module.") for address in policies)


def test_the_cloud_guides_changed_target_is_a_valid_configuration(tmp_path):
    targets = Guide("cloud").block("hcl", "startupTaint")
    config = f'{{\nsources = {{ gpu = {{ provider = "aws" }} }}\n{targets}}}'
    (tmp_path / "main.tf").write_text(f'output "config" {{\nvalue = {config}\n}}\n')
    run_tool("terraform", "apply", "-auto-approve", cwd=tmp_path)  # it has no resource
    evaluated = run_tool("terraform", "output", "-json", "config", cwd=tmp_path).stdout
    assert list(parse_config(Text("guide", evaluated)).targets) == ["labels"]


def test_the_command_accepts_the_cloud_guides_arguments():
    commands = [shlex.split(command) for command in Guide("cloud").commands]
    ours = [words[1:] for words in commands if words[0] == "fabricmap"]
    assert len(ours) == 8
    for words in ours:
        assert build_parser(words[:1]).parse_args(words).remote == "$URL"


@pytest.mark.fault("D30")
def test_an_upgrade_replaces_no_function_url_queue_or_bucket(plans):
    cloud, by_run, _ = plans
    kept = set()
    for resource in by_run["upgrade"]["resource_changes"]:
        change, address = resource["change"], resource["address"]
        if change["before"] and resource["type"] in LASTING[cloud]:
            assert "delete" not in change["actions"], address
            for argument in LASTING[cloud][resource["type"]]:
                assert change["after"][argument] == change["before"][argument], (address, argument)
            for index, old in enumerate(change["before"].get("condition", ())):
                new = change["after"]["condition"][index]["expression"]
                assert set(old["expression"].split(" || ")) <= set(new.split(" || ")), address
            kept.add(resource["type"])
    assert kept == LASTING[cloud].keys()
    assert by_run["upgrade"]["output_changes"]["url"]["actions"] == ["no-op"]


@pytest.mark.parametrize("plans", ["gcp"], indirect=True)
def test_googles_stand_in_refuses_the_first_release_in_each_of_its_ways(plans):
    refused = " ".join(refusals(list(resources_of(plans[1]["release"]["root_module"]))))
    for cause in ("the role", "the service account", "service agent", "build failed", "409"):
        assert cause in refused
