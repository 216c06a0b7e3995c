"""What the three modules refuse. test_function_builder.py shows that it fails a real plan."""

import importlib
import json

import pytest

from fabricmap.errors import BadInput
from tests.rigs import PROJECT

pytestmark = pytest.mark.fault("D36")

ACCOUNT = "123456789012"
CLUSTERS = {
    "aws": {"eks": "train"},
    "gcp": {"gke": "projects/p/locations/us-central1/clusters/train"},
    "oci": {"oke": "ocid1.cluster.oc1.iad.train"},
}
SECRETS = {
    "aws": f"arn:aws:secretsmanager:us-east-1:{ACCOUNT}:secret:key",
    "gcp": "projects/p/secrets/key",
    "oci": "ocid1.vaultsecret.oc1.iad.key",
}
EKS = {"cluster": CLUSTERS["aws"]}


@pytest.fixture
def check(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(PROJECT / "infra/function-builder")
    monkeypatch.chdir(tmp_path)
    describe = importlib.import_module("describe")

    def check(config, cloud="aws", manage_rbac=False):
        platform = describe.Platform(cloud, ACCOUNT)
        return describe.load(json.dumps(config), platform, manage_rbac=manage_rbac)

    return check


def source(provider, credentials=None, **params):
    return {"sources": {"s": {"provider": provider, "params": params, "credentials": credentials}}}


def target(engine, **params):
    return source("test") | {"targets": {"t": {"source": "s", "engine": engine, "params": params}}}


def login(cloud):
    return {"user": "scan", "hostKey": "ssh-ed25519 AAAA", "keySecret": SECRETS[cloud]}


def at_a_site(config):
    return {
        group: {name: entry | {"runOn": "hall"} for name, entry in entries.items()}
        for group, entries in config.items()
    }


@pytest.mark.parametrize("cloud", CLUSTERS)
@pytest.mark.parametrize(
    ("config", "says"),
    [
        (target("slurm", topologyConfigPath="/etc/t"), "no lasting disk"),
        (target("slurm", reconfigure=True), "targets.t: a function has no scontrol"),
        (target("slurm", controller={"ssh": "head"}), "give keySecret"),
        (target("k8s"), "has no kubeconfig"),
        (target("k8s", cluster={"kubeconfig": "/etc/kube"}), "has no kubeconfig"),
        (source("aws", input="f"), "cannot read the file f"),
        (source("nebius", "f"), "secret store"),
        (source("infiniband"), "sources.s: a function has no InfiniBand adapter"),
        (source("infiniband-bm"), "no InfiniBand adapter"),
        (source("infiniband", ssh=["gpu1"]), "give keySecret"),
        (source("oci-imds"), "no pdsh and no sinfo"),
        (source("netq", apiUrl="https://netq", accelerator={"source": "nvidia-smi"}), "no pdsh"),
    ],
)
def test_what_needs_a_machine_is_left_to_a_site(check, cloud, config, says):
    with pytest.raises(BadInput, match=f"{says}.*runOn"):
        check(config, cloud)
    check(at_a_site(config), cloud)


@pytest.mark.parametrize("cloud", CLUSTERS)
@pytest.mark.parametrize("other", CLUSTERS)
def test_a_function_reaches_only_its_own_cloud(check, cloud, other):
    for config in (
        source(other),
        source("nebius", SECRETS[other]),
        source("infiniband", ssh=[login(other) | {"host": "gpu1"}]),
        target("k8s", cluster=CLUSTERS[other]),
    ):
        if cloud == other:
            check(config, cloud)
        else:
            with pytest.raises(BadInput, match="cannot (sign in|read the secret)"):
                check(config, cloud)
        check(at_a_site(config), cloud)


def test_keys_open_another_cloud_where_its_provider_takes_them(check):
    check(source("aws", SECRETS["gcp"]), "gcp")
    check(source("oci", SECRETS["aws"]), "aws")
    with pytest.raises(BadInput, match="cannot sign in to Google Cloud"):
        check(source("gcp", SECRETS["aws"]), "aws")
    with pytest.raises(BadInput, match="cannot sign in to AWS"):
        check(target("slurm", controller={"ssm": "i-0abc"}), "oci")


def test_a_cluster_of_the_same_name_in_another_account(check):
    config = target("k8s", **EKS)
    arn = "arn:aws:eks:us-west-2:%s:cluster/train"
    second = {"source": "s", "engine": "k8s"}
    config["targets"]["u"] = second | {"params": {"cluster": {"eks": arn % ACCOUNT}}}
    check(config)
    config["targets"]["u"] = second | {"params": {"cluster": {"eks": arn % "210987654321"}}}
    with pytest.raises(BadInput, match="targets.u: .* in that cluster's account"):
        check(config)
    config["targets"]["u"]["params"]["cluster"]["roleArn"] = "arn:aws:iam::210987654321:role/r"
    check(config)


@pytest.mark.parametrize("engine", ["kueue", "kai", "grove"])
@pytest.mark.parametrize(
    ("labels", "levels", "absent"),
    [
        ({}, {}, None),
        ({"fabricLabels": ["a/leaf", "a/spine"]}, {"fabricLabels": ["a/leaf"]}, None),
        ({"fabricLabels": ["a/leaf"]}, {}, "fabric.topograph.run/tier-0"),
        ({}, {"fabricLabels": ["a/leaf"]}, "a/leaf"),
        ({"acceleratorLabel": "a/rack"}, {}, "accelerator.topograph.run/domain"),
        ({}, {"acceleratorLabel": "a/rack", "omitLevels": ["a/rack"]}, None),
        ({"cluster": {"eks": "other"}}, {"fabricLabels": ["a/leaf"]}, None),
    ],
)
def test_levels_are_labels_that_the_k8s_target_writes(check, engine, labels, levels, absent):
    config = target(engine, **EKS, **levels)
    config["targets"]["labels"] = {"source": "s", "engine": "k8s", "params": EKS | labels}
    if absent:
        with pytest.raises(BadInput, match=f"label {absent}, which the target labels does not"):
            check(config)
    else:
        check(config)


@pytest.mark.parametrize(
    ("config", "says"),
    [
        ({"schedule": "1h", "maxAge": "15m"}, "maxAge: it is shorter than schedule"),
        (target("slurm", plugn="x"), "config: targets.t.params.plugn: unknown key"),
    ],
)
def test_what_is_wrong_anywhere(check, config, says):
    with pytest.raises(BadInput, match=says):
        check(config)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("main.tf", '\r\nprovider "kubernetes" {\r\n}'),
        ("main.tf.json", '{"provider": {"aws": {}, "kubernetes": {}}}'),
        ("called/providers.tf", "provider kubernetes {}"),
        ("tests/plan.tftest.hcl", 'mock_provider "kubernetes" {}'),
    ],
)
def test_roles_need_a_kubernetes_provider(check, tmp_path, monkeypatch, file, text):
    def put(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    for name in ("KUBE_HOST", "KUBE_CONFIG_PATH", "KUBE_CONFIG_PATHS", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)
    put(".terraform/modules/modules.json", '{"Modules": [{"Dir": "called"}]}')
    put("fabricmap/example/main.tf", 'provider "kubernetes" {}')  # nothing calls it
    put("old.tf", '# provider "kubernetes" {}')
    config = target("k8s", **EKS)
    with pytest.raises(BadInput, match="manage_rbac = false"):
        check(config, manage_rbac=True)
    check(at_a_site(config), manage_rbac=True)
    with monkeypatch.context() as patch:
        patch.setenv("KUBE_CONFIG_PATH", "config")
        check(config, manage_rbac=True)
    put(file, text)
    check(config, manage_rbac=True)
