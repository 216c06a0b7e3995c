"""What the chart makes of its values."""

import json

import jsonschema
import pytest
import yaml

from fabricmap import __version__
from fabricmap.config.loading import parse_config
from fabricmap.inputs.text import Text
from tests.docs.test_manual import configurations
from tests.infra.chart.release import CHART, example, helm, one, rendered

CRUSOE = {"provider": {"name": "crusoe"}}
VALUES_SCHEMA = jsonschema.Draft7Validator(json.loads((CHART / "values.schema.json").read_text()))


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
    trigger = {"podSelector": slurmd, "nodeLabels": ["rack"], "nodeReadiness": True}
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
                "topograph": {"apiServer": {"enabled": True}, "trigger": trigger},
            },
            "tests": {"resources": {"limits": {"cpu": "50m"}}},
            "networkPolicy": {
                "enabled": True,
                "metricsScraperNamespace": "prometheus",
                "dnsPodSelector": {"k8s-app": "coredns"},
                "extraEgress": [{"ports": [{"port": 443}]}],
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
    assert (config.watch.node_labels, config.watch.node_readiness) == (["rack"], True)
    assert one(objects, "Pod")["spec"]["containers"][0]["resources"] == {"limits": {"cpu": "50m"}}
    policy = one(objects, "NetworkPolicy")["spec"]
    scraper = policy["ingress"][0]["from"][1]["namespaceSelector"]["matchLabels"]
    assert scraper == {"kubernetes.io/metadata.name": "prometheus"}
    assert policy["egress"][0]["to"][0]["podSelector"] == {"matchLabels": {"k8s-app": "coredns"}}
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


def test_the_default_render_is_the_same_every_time():
    first, second = (helm("template", ".", values=CRUSOE).stdout for _ in range(2))
    assert first == second


def test_the_values_that_gitops_users_expect():
    digest, team = f"sha256:{'0a' * 32}", {"team": "ml"}
    literal = {"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "{{ stays }}"}}
    template = "{apiVersion: v1, kind: LimitRange, metadata: {name: {{ .Release.Name }} }}"
    zones = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    drop = [{"action": "labeldrop", "regex": "pod"}]
    values = {
        "image": {"digest": digest},
        "commonLabels": team,
        "extraObjects": [literal, template],
        "topologySpreadConstraints": [zones],
        "serviceMonitor": {"enabled": True, "relabelings": drop, "metricRelabelings": drop},
        "nodeDataBroker": {"enabled": True},
        "replicaCount": 2,
        "config": {"store": "s3://maps"},
    }
    objects = rendered(CRUSOE | values, with_check=True)
    objects.remove(literal)
    objects.remove({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "fabricmap"}})
    pods = [item["spec"]["template"] for item in objects if "template" in item.get("spec", ())]
    for item in (*objects, *pods):
        assert team.items() <= item["metadata"]["labels"].items()
        assert "team" not in json.dumps(item.get("spec", {}).get("selector"))
    for spec in (pod["spec"] for pod in (*pods, one(objects, "Pod"))):
        for container in (*spec["containers"], *spec.get("initContainers", ())):
            assert container["image"] == f"fabricmap:{__version__}@{digest}"
    selector = one(objects, "Deployment")["spec"]["selector"]
    assert pod_spec(objects)["topologySpreadConstraints"] == [zones | {"labelSelector": selector}]
    for endpoint in one(objects, "ServiceMonitor")["spec"]["endpoints"]:
        assert endpoint["relabelings"] == endpoint["metricRelabelings"] == drop


def test_values_that_an_earlier_release_lacked_may_be_absent():
    """`helm upgrade --reuse-values` ignores the new chart's defaults."""
    later = ("plugins", "commonLabels", "extraObjects", "topologySpreadConstraints")
    later += ("podDisruptionBudget", "preUpgradeCheck", "prometheusRule", "grafanaDashboard")
    values = CRUSOE | dict.fromkeys(later) | {"replicaCount": 2, "config": {"store": "s3://maps"}}
    kinds = {item["kind"] for item in rendered(values, with_check=True)}
    assert {"Job", "PodDisruptionBudget"} <= kinds


def test_a_plugins_name_renders_once_it_is_listed():
    values = {"provider": {"name": "racks", "params": {"any": 1}}, "plugins": ["racks"]}
    assert '"provider": "racks"' in one(rendered(values), "ConfigMap")["data"]["config.json"]


@pytest.mark.parametrize("example", list(configurations()))
def test_the_values_schema_takes_every_configuration_of_the_manual(example):
    config = yaml.safe_load(example)
    for key in ("auth", "ssl", "http", "store"):  # these are the chart's
        config.pop(key, None)
    VALUES_SCHEMA.validate({"config": config})


@pytest.mark.parametrize(
    "values",
    [
        {"config": {"watch": False, "guard": None, "schedule": "1h 30M"}},
        {"config": {"sources": {"main": {"grace": 0}}}},
        {"provider": {"name": "infiniband", "params": {"adapters": "mlx5_0", "ssh": "root@n1"}}},
        {"provider": {"name": "aws", "params": {"accelerator": {}, "depth": None}}},
        {"provider": {"name": "aws", "params": {"accelerator": {"source": " None"}}}},
    ],
    ids=str,
)
def test_the_short_forms_render(values):
    assert config_of(rendered(CRUSOE | values)).sources


def engine(name="k8s", **params):
    return {"engine": {"name": name, "params": params}}


MISTYPED = [
    ({"provider": {"name": "crusoo"}}, 'unknown provider "crusoo"'),
    ({"provider": {"name": "crusoo"}, "plugins": ["other"]}, 'unknown provider "crusoo"'),
    ({"provider": {"name": "aws", "params": {"region": "us-east-1"}}}, "'region' not allowed"),
    ({"provider": {"name": "aws", "params": {"depth": "four"}}}, "provider/params/depth"),
    ({"provider": {"name": "netq", "creds": {"pasword": "dummy"}}}, "pasword"),
    ({"provider": {"name": "kubernetes"}}, "needs params.topologyLabels"),
    (engine("k9s"), 'unknown engine "k9s"'),
    (engine(startupTaints={"key": "a"}), "'startupTaints' not allowed"),
    (engine(startupTaint={"key": "a b"}), "startupTaint/key"),
    (engine(startupTaint={"key": "a", "giveUpAfter": "10min"}), "giveUpAfter"),
    (engine(nodeSelector={"gpu": True}), "nodeSelector/gpu"),
    ({"config": {"schedul": "5m"}}, "'schedul' not allowed"),
    ({"config": {"guard": {"share": 20}}}, "guard/share"),
    ({"config": {"store": "s3:/maps"}}, "config/store"),
    ({"config": {"targets": {"k8s": {"observOnly": True}}}}, "'observOnly' not allowed"),
    ({"config": {"targets": {"k8s": {"params": {"keepLabel": []}}}}}, "'keepLabel' not allowed"),
    ({"config": {"targets": {"k8": {"observeOnly": True}}}}, '"k8" in config'),
    ({"config": {"targets": {"q": {"source": "mian", "engine": "kai"}}}}, "one of: main"),
    (
        {
            "config": {
                "targets": {"q": {"source": "main", "engine": "kai", "params": {"level": []}}}
            }
        },
        "'level' not allowed",
    ),
    ({"image": {"digest": "latest"}}, "image/digest"),
]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        *(pytest.param(*case, marks=pytest.mark.fault("E35")) for case in MISTYPED),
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
                "provider": {"name": "aws", "creds": {"token": "dummy"}},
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
