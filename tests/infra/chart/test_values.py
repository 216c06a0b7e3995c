"""What the chart makes of its values."""

import json

import pytest
import yaml

from fabricmap import __version__
from fabricmap.config.loading import parse_config
from fabricmap.inputs.text import Text
from tests.infra.chart.release import CHART, example, helm, one, rendered

CRUSOE = {"provider": {"name": "crusoe"}}


def pod_spec(objects, kind="Deployment"):
    return one(objects, kind)["spec"]["template"]["spec"]


def config_of(objects):
    (text,) = (o["data"]["config.json"] for o in objects if "config.json" in o.get("data", ()))
    return parse_config(Text("chart", text))


def test_the_chart_has_the_packages_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__


@pytest.mark.parametrize("name", [path.stem for path in sorted(CHART.glob("examples/*"))])
def test_each_example_passes_lint_and_gives_a_valid_configuration(name):
    helm("lint", ".", "--strict", values=example(name))
    assert config_of(rendered(example(name))).sources


def test_values_written_for_topograph_carry_over():
    slurmd = {"matchLabels": {"app": "slurmd"}}
    own_mount = {"name": "classes", "mountPath": "/sys/class"}
    objects = rendered(
        {
            "provider": {"name": "infiniband-k8s"},
            "engine": {"name": "k8s", "params": {"fabricLabels": ["example.com/leaf"]}},
            "config": {"requestAggregationDelay": "1m30s", "credentialsSecret": None},
            "kubeClient": {"qps": 50, "burst": 2000000},
            "verbosity": 4,
            "env": {"HTTPS_PROXY": "http://proxy:3128", "DEBUG": True},
            "nodeObserver": {
                "nodeSelector": {"pool": "system"},
                "topograph": {"apiServer": {"enabled": True}, "trigger": {"podSelector": slurmd}},
            },
            "nodeDataBroker": {
                "port": 8080,
                "volumeMounts": [own_mount],
                "volumes": [{"name": "classes", "hostPath": {"path": "/sys/class"}}],
            },
        }
    )
    config = config_of(objects)
    assert config.request_aggregation_delay == 90
    assert config.watch.implied and config.watch.pod_selector.text == "app=slurmd"
    assert config.targets["k8s"].settings.tier_keys == ("example.com/leaf",)
    env = {each["name"]: each.get("value") for each in pod_spec(objects)["containers"][0]["env"]}
    assert {"KUBE_QPS": "50", "KUBE_BURST": "2000000", "DEBUG": "true"}.items() <= env.items()
    mounts = pod_spec(objects, "DaemonSet")["containers"][0]["volumeMounts"]
    assert [each for each in mounts if each["mountPath"] == "/sys/class"] == [own_mount]


def test_config_adds_to_the_providers_source_and_the_engines_target():
    further = {"sources": {"main": {"grace": "1m"}}, "targets": {"k8s": {"observeOnly": True}}}
    config = config_of(rendered(CRUSOE | {"config": further}))
    assert (config.sources["main"].provider, config.sources["main"].grace) == ("crusoe", 60)
    assert config.targets["k8s"].observe_only


def test_users_text_stays_text():
    awkward = 'a: b\n- "{{ c }}" #d <&>'
    values = {"provider": {"name": "test", "params": {"modelFileName": awkward}}}
    objects = rendered(values | {"env": {"NOTE": awkward}})
    assert config_of(objects).sources["main"].params["modelFileName"] == awkward
    assert {"name": "NOTE", "value": awkward} in pod_spec(objects)["containers"][0]["env"]


def test_credentials_are_only_in_a_secret():
    creds = {"username": "reader", "password": "dummy-password"}
    objects = rendered({"provider": example("slinky")["provider"] | {"creds": creds}})
    assert "dummy-password" not in json.dumps(objects)
    assert config_of(objects).sources["main"].credentials.endswith("/credentials.yaml")


def test_a_site_that_only_writes_the_graph():
    objects = rendered(example("site"))
    config = config_of(objects)
    assert (config.sources["fabric"].run_on, config.targets) == ("hall", {})
    assert config.http.host == "0.0.0.0", "with only a token, `serve` would stay on loopback"
    assert pod_spec(objects)["containers"][0]["args"] == ["serve", "--site=hall"]
    assert not {"PersistentVolumeClaim", "Pod"} & {each["kind"] for each in objects}

    url = "gs://maps/config/abc.json"
    objects = rendered(example("site") | {"config": {}, "configUrl": url})
    assert {"name": "FABRICMAP_CONFIG", "value": url} in pod_spec(objects)["containers"][0]["env"]
    assert "ConfigMap" not in {each["kind"] for each in objects}


def test_the_agent_asks_a_metadata_service_only_when_told_to():
    nebius, url = {"provider": {"name": "nebius"}}, "http://127.0.0.1:9/instance"
    assert "DaemonSet" not in {each["kind"] for each in rendered(nebius)}
    agent = pod_spec(rendered(nebius | {"nodeDataBroker": {"imdsUrl": url}}), "DaemonSet")
    assert agent["containers"][0]["args"][-2:] == ["--cloud=nebius", f"--imds-url={url}"]


def test_the_agent_follows_a_selector_that_lists_values():
    selector = {"gpu": "yes", "pool": ["a", "b"]}
    provider = {"name": "infiniband-k8s", "params": {"nodeSelector": selector}}
    agent = pod_spec(rendered({"provider": provider}), "DaemonSet")
    required = agent["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    assert agent["nodeSelector"] == {"gpu": "yes"}
    assert required["nodeSelectorTerms"] == [
        {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["a", "b"]}]}
    ]


def test_the_monitor_the_route_and_the_policy_point_at_the_runner():
    objects = rendered(
        CRUSOE
        | {
            "service": {"port": 80},
            "serviceMonitor": {"enabled": True},
            "gatewayAPI": {"enabled": True, "parentRefs": [{"name": "gateway"}]},
            "networkPolicy": {"enabled": True},
        }
    )
    service, monitor = one(objects, "Service"), one(objects, "ServiceMonitor")["spec"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    route = one(objects, "HTTPRoute")["spec"]["rules"]
    assert route == [{"backendRefs": [{"name": service["metadata"]["name"], "port": 80}]}]
    policy = one(objects, "NetworkPolicy")["spec"]
    assert policy["policyTypes"] == ["Ingress"] and "monitoring" in json.dumps(policy["ingress"])
    runner = one(objects, "Deployment")["spec"]["template"]["metadata"]["labels"]
    for selector in (service["spec"]["selector"], policy["podSelector"]["matchLabels"]):
        assert selector.items() <= runner.items()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"provider": {"name": ""}}, "set provider.name"),
        ({"engin": {"name": "nfd"}}, "engin"),
        ({"service": {"port": "http"}}, "service/port"),
        ({"config": {"http": {"ssl": True}}}, "ssl"),
        ({"replicaCount": 2}, "set config.store to a bucket"),
        ({"site": "hall"}, "a site shares a bucket"),
        ({"engine": {"name": "slinky"}}, "needs params.namespace"),
        ({"serviceAccount": {"create": False}}, "serviceAccount.name is required"),
        ({"gatewayAPI": {"enabled": True}}, "needs parentRefs"),
        ({"nodeDataBroker": {"imdsUrl": "http://127.0.0.1:9"}}, "nebius and nscale"),
        (
            {
                "provider": {"name": "aws", "creds": {"a": "b"}},
                "config": {"credentialsSecret": "s"},
            },
            "not both",
        ),
        *(
            pytest.param(
                {"provider": {"name": name, "params": params}},
                cause,
                marks=pytest.mark.fault("D41"),
            )
            for name, params, cause in (
                ("gcp", {"serviceAccountKeysSecret": "keys"}, "GOOGLE_APPLICATION_CREDENTIALS"),
                ("gcp", {"workloadIdentityFederation": {"audience": "a"}}, "projected token"),
                ("aws", {"nodeSelector": {"gpu": "yes"}}, "engine.params.nodeSelector"),
            )
        ),
    ],
)
def test_faulty_values_are_refused_with_the_cause(values, cause):
    done = helm("template", ".", values=CRUSOE | values, check=False)
    assert done.returncode and cause in done.stderr
