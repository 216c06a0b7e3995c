"""Applies infra/oci with mocked providers, so that it really stages its folders."""

import json
import re
from collections import defaultdict

from tests.infra.applying import Timeline, resources_of
from tests.infra.workspace import build_environment, copy_repository
from tests.rigs.terraform import run_tool
from tests.standins.oci import COMPARTMENT, REGION, TENANCY, ocid
from tests.standins.oci.storage import NAMESPACE

_TEST = """
mock_provider "kubernetes" {}
mock_provider "time" {}
mock_provider "oci" {
  mock_data "oci_objectstorage_namespace" { defaults = { namespace = "%s" } }
  mock_resource "oci_functions_function" { defaults = { invoke_endpoint = "%s" } }
}
run "apply" {}
"""


class Applied:
    """`resources[type]` lists each one's attributes. `folders[image]` is what was pushed as it."""

    def __init__(self, folder, config, invoke_endpoint):
        copy_repository(folder / "repository")
        self.root = folder / "repository/infra/oci"
        (self.root / "applied").mkdir()
        (self.root / "applied/apply.tftest.hcl").write_text(_TEST % (NAMESPACE, invoke_endpoint))
        variables = {"tenancy_id": TENANCY, "compartment_id": COMPARTMENT, "region": REGION}
        variables |= {"vcn": {"subnet_ids": [ocid("subnet", "functions")]}, "config": config}
        (folder / "inputs.tfvars.json").write_text(json.dumps(variables))
        # There is no Docker here: this one only notes how it was called.
        (folder / "docker").write_text(f'#!/bin/sh\necho "$*" >>{folder}/docker.log\n')
        (folder / "docker").chmod(0o700)
        # If a mock ever fails to bind, the real provider reaches only the stand-in.
        env = build_environment() | {"KUBE_HOST": invoke_endpoint}
        env["PATH"] = f"{folder}:{env['PATH']}"
        run_tool("terraform", "init", "-test-directory=applied", cwd=self.root)
        options = ("-test-directory=applied", f"-var-file={folder}/inputs.tfvars.json")
        done = run_tool(
            "terraform", "test", *options, "-verbose", "-json", cwd=self.root, env=env, check=False
        )
        lines = done.stdout.splitlines()
        assert done.returncode == 0, [each[:2000] for each in lines if '"diagnostic"' in each]
        (line,) = (each for each in lines if '"type":"test_state"' in each)
        state = json.loads(line)["test_state"]
        del state["provider_schemas"]
        self._read(state)
        self._read_builds((folder / "docker.log").read_text())

    def _read(self, state):
        text = json.dumps(state)
        for name, function in state["outputs"]["functions"]["value"].items():
            text = text.replace(function["id"], ocid("fnfunc", name))  # a mock's id is no OCID
        state = json.loads(text)
        self.outputs = {name: output["value"] for name, output in state["outputs"].items()}
        self.resources = defaultdict(list)
        self._all = list(resources_of(state["root_module"]))
        for resource in self._all:
            self.resources[resource["type"]].append(resource["values"])

    def seconds_between(self, earlier_type, later_type):
        """The least time that the apply leaves between any resources of the two types."""
        timeline = Timeline(self._all)
        return min(
            timeline.seconds_between(earlier, later)
            for earlier in self._all
            for later in self._all
            if (earlier["type"], later["type"]) == (earlier_type, later_type)
        )

    def _read_builds(self, log):
        built = re.findall(
            r"^build --platform linux/amd64 --tag (\S+) --file (\S+) (\S+)$", log, re.M
        )
        pushed = re.findall(r"^push (\S+)$", log, re.M)
        self.folders = {image: self.root / path for image, _, path in built if image in pushed}
        self.dockerfiles = {image: (self.root / file).read_text() for image, file, _ in built}

    def function(self, name):
        functions = self.resources["oci_functions_function"]
        return next(each for each in functions if each["display_name"] == name)
