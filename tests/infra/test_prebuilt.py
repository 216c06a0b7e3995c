"""With prebuilt packages Terraform works out the needs by itself, and must agree with the code."""

import json
from contextlib import suppress

import pytest

from fabricmap import registry
from fabricmap.config import Config
from fabricmap.errors import BadInput
from fabricmap.inputs.params import Need
from tests.infra.workspace import copy_repository, terraform_alone
from tests.rigs.terraform import run_tool

KINDS = (Need.AWS, Need.CLUSTER, Need.GCP, Need.OCI, Need.RBAC, Need.ROLE, Need.SECRET)
ROLE = "arn:aws:iam::123456789012:role/far"
LOGIN = {"user": "u", "hostKey": "ssh-ed25519 AAAA", "keySecret": "projects/p/secrets/key"}
CLUSTERS = [
    {"eks": "train", "roleArn": None},
    {"eks": "train", "roleArn": ROLE},
    {"gke": "projects/p/locations/l/clusters/c"},
    {"oke": "ocid1.cluster.oc1.iad.c"},
]
# Each parameter is given each of these that it takes.
VALUES = [
    *(True, False, {}, "none", "word", "space/name", ROLE, ["us-central1"], ["us-central1-a"]),
    *({"a": "b"}, {"key": "a.b/c"}, {"a": {"plugin": "topology/tree", "partition": "p"}}),
    *(LOGIN, LOGIN | {"host": "h"}, [LOGIN | {"host": "h"}], {"ssh": LOGIN | {"host": "h"}}),
    *({"ssm": "i-0a"}, {"ssm": {"tags": {"a": "b"}}}, {"source": "nvidia-smi", "ssh": LOGIN}),
    *CLUSTERS,
    *({"source": "nvidia-smi", "cluster": cluster} for cluster in CLUSTERS),
]
URL = "https://fabric.example.com"
REQUIRED = {
    "firebird": {"apiUrl": URL},
    "gcp": {"zones": ["us-central1-a"]},
    "http": {"request": {"url": URL}},
    "kubernetes": {"topologyLabels": ["a"]},
    "lambdai": {"url": URL},
    "netq": {"apiUrl": URL},
    "nscale": {"radarApiUrl": URL},
    "sharp": {"hosts": "a"},
    "slinky": {
        "namespace": "slurm",
        "podSelector": {"matchLabels": {"namespace": "other"}},
        "topologyConfigmapName": "topology",
        "topologyConfigPath": "topology.yaml",
    },
} | {name: {"endpoint": URL} for name in ("nautobot", "netbox", "ufm")}


def granted(needs):
    needs = set(needs)
    return {kind.value: sorted(value for need, value in needs if need is kind) for kind in KINDS}


def variants(role, kind):
    """Yield parameters for each different set of needs that changing one parameter can give."""
    model, seen = registry.load(role, kind).Params, []
    changes = ({field.alias: value} for field in model.model_fields.values() for value in VALUES)
    for change in ({}, *changes):
        with suppress(BadInput):
            params = REQUIRED.get(kind, {}) | change
            needs = list(model.parse(params).needs())
            reads_a_file = any(need is Need.READ for need, _ in needs) and kind != "slurm"
            if not (reads_a_file or "input" in params) and granted(needs) not in seen:
                seen.append(granted(needs))
                yield params


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    repository = tmp_path_factory.mktemp("prebuilt") / "repository"
    copy_repository(repository)
    run_tool("terraform", "init", cwd=repository / "infra/function-builder")
    return repository / "infra/function-builder"


def plan(module, config, package="main.tf"):
    """Return the planned outputs, or the error."""
    names = ["api", "trigger", "publish-notify", "discover-typo"]
    names += [f"discover-{kind}" for kind in registry.installed("provider")]
    names += [f"publish-{kind}" for kind in registry.installed("engine")]
    (module / package).touch()
    variables = {"config": config, "packages": dict.fromkeys(names, package)}
    variables |= {"runtime": {"platform": "aarch64-manylinux"}, "platform": {"cloud": "aws"}}
    (module / "terraform.tfvars.json").write_text(json.dumps(variables))
    options = {"cwd": module, "env": terraform_alone()}
    done = run_tool("terraform", "plan", "-out=plan", **options, check=False)
    if done.returncode:
        return " ".join(done.stderr.split())
    changes = json.loads(run_tool("terraform", "show", "-json", "plan", **options).stdout)
    return {name: change.get("after") for name, change in changes["output_changes"].items()}


def test_terraform_grants_what_the_parameters_need(module):
    given = {"sources": {"s": {"provider": "gcp", "credentials": "projects/p/secrets/s"}}}
    given |= {"targets": {}, "notify": {"urlSecret": "projects/p/secrets/hook"}}
    given |= {"provider": "aws", "credentialsPath": "projects/p/secrets/default"}
    given |= {"schedule": "1H 30m", "deadline": "1.5m", "requestAggregationDelay": "500ms"}
    for group, role in (("sources", "provider"), ("targets", "engine")):
        for kind in registry.installed(role):
            for number, params in enumerate(variants(role, kind)):
                spec = {role: kind, "params": params} | (
                    {"source": "s"} if role == "engine" else {}
                )
                given[group][f"{kind}-{number}"] = spec
    config, outputs = Config.parse(given), plan(module, given)
    assert isinstance(outputs, dict), outputs
    assert len(config.sources) > 100 and len(config.targets) > 50

    expected = {f"{step}-{kind}": needs for (step, kind), needs in config.functions().items()}
    wrong = [
        (name, planned["params"], set(planned["needs"][kind]) ^ set(wanted))
        for group, needs in {
            "sources": {name: source.needs() for name, source in config.sources.items()},
            "targets": {name: target.needs() for name, target in config.targets.items()},
            "functions": expected | {"api": (), "trigger": ()},
        }.items()
        for name, planned in outputs[group].items()
        for kind, wanted in granted(needs[name]).items()
        if planned["needs"][kind] != wanted
    ]
    assert not wrong, f"correct infra/function-builder/prebuilt/needs.yaml: {wrong[:8]}"
    assert outputs["seconds"] == {name: getattr(config, name) for name in outputs["seconds"]}


def test_the_defaults_are_the_same_and_a_role_in_a_namespace_is_foreseen(module):
    for params in variants("engine", "k8s"):
        if any(":" in rule.partition("/")[0] for rule in rbac_of(params)):
            config = {"engine": "k8s", "engineParams": params}
            outputs = plan(module, config)
            assert outputs["functions"]["publish-k8s"]["namespaced"], params
    assert outputs["seconds"] == {name: getattr(Config(), name) for name in outputs["seconds"]}


def rbac_of(params):
    return granted(registry.load("engine", "k8s").Params.parse(params).needs())["rbac"]


def test_mistyped_keys_fail_the_plan(module):
    sources = {"a": {"provider": "aws", "params": {"tag": {}}}, "b": {"provider": "typo"}}
    targets = {"t": {"source": "c", "engine": "graph", "observe": True}}
    error = plan(module, {"schedul": "1m", "sources": sources, "targets": targets})
    for fault in (
        "schedul: unknown key",
        "sources.a.params.tag: unknown key",
        "sources.b: unknown provider",
        "targets.t.observe: unknown key",
        "targets.t.source: unknown source",
    ):
        assert f"config: {fault}" in error


def test_a_store_and_another_processors_package_fail_the_plan(module):
    error = plan(module, {"store": "s3://mine"}, "fabricmap-1.0-aws-x86_64-api.zip")
    assert "leave out `store`" in error
    assert "need packages for aws-aarch64, and these are for aws-x86_64" in error
