"""The chart grants exactly what the code says that it needs."""

import pytest

from fabricmap import registry
from fabricmap.cli import build_parser
from fabricmap.config.loading import parse_config
from fabricmap.engines.kubernetes.quarantine import TaintParams
from fabricmap.inputs.params import Need
from fabricmap.inputs.text import Text
from fabricmap.runner.agent import AgentParams
from fabricmap.runner.interests import watch_needs
from tests.infra.chart.release import one, rendered

URL = "https://127.0.0.1:9"
SLURMD = {"matchLabels": {"app": "slurmd"}}
REQUIRED = {
    "cables": {"input": "plan.csv"},
    "firebird": {"apiUrl": URL},
    "http": {"request": {"url": URL}},
    "lldp-sim": {"lldpFileName": "saved"},
    "merge": {"sources": ["other"]},
    "nautobot": {"endpoint": URL, "deviceRole": ["GPU"], "switchRoles": ["Leaf"]},
    "netbox": {"endpoint": URL},
    "sharp": {"hosts": "gpu1"},
    "ufm": {"endpoint": URL},
    "kubernetes": {"topologyLabels": ["rack"]},
    "k8s-node-labels": {"topologyLabels": ["rack"]},
    "minerva": {"apiUrl": URL},
    "lambdai": {"url": URL},
    "netq": {"apiUrl": URL},
    "nscale": {"radarApiUrl": URL},
    "slinky": {
        "namespace": "slurm",
        "podSelector": SLURMD,
        "topologyConfigmapName": "slurm",
        "topologyConfigPath": "topology.yaml",
    },
}
LABEL = {"source": "kubernetes-label", "kubernetesLabel": {"key": "clique"}}
SMI = {"source": " NVIDIA-SMI"}
SSH = {"user": "root"}


def part(name, params=None):
    model = {"modelFileName": "nvl72"} if name == "test" or name.endswith("-sim") else {}
    required = {} if name == "infiniband-sim" else REQUIRED.get(name, model)
    return {"name": name, "params": required | (params or {})}


def provider(name, params=None, **values):
    return {"provider": part(name, params), "engine": {"name": ""}, **values}


def engine(name, params=None, **values):
    return {"provider": part("aws"), "engine": part(name, params), **values}


def topology(**spec):
    return engine("slinky", {"topologies": {"t": {"plugin": "topology/tree", **spec}}})


def trigger(**selectors):
    return provider("aws", nodeObserver={"topograph": {"trigger": selectors}})


UNWATCHED = {"config": {"watch": False}}
CASES = [
    *(provider(name) for name in registry.installed("provider") if name != "merge"),
    provider("merge", config={"sources": {"other": {"provider": "crusoe"}}}),
    provider("lldp-k8s", {"accelerator": SMI}),
    engine("k8s", {"startupTaint": {"key": "example.com/unplaced"}, "readPods": True}),
    engine("k8s", {"jobEvents": True}),
    engine("k8s", {"quarantine": {}}),
    *(engine(name) for name in registry.installed("engine")),
    *(
        provider(name, {"accelerator": section})
        for name in ("aws", "crusoe", "infiniband-k8s")
        for section in (LABEL, SMI, {}, SMI | {"ssh": SSH}, LABEL | {"input": "nodes.json"})
    ),
    *(
        provider(name, {"input": "saved", "accelerator": section})
        for name in ("dra", "infiniband-k8s")
        for section in (None, LABEL, SMI)
    ),
    provider("infiniband-k8s", {"namespace": "tools", "podSelector": SLURMD}),
    provider("infiniband-k8s", **UNWATCHED),
    provider("infiniband-k8s", {"nodeSelector": {"gpu": "yes"}}, **UNWATCHED),
    provider("netq", {"accelerator": SMI | {"nvidiaSmi": {"gpuOperatorNamespace": "gpu"}}}),
    provider("aws", config={"watch": {"nodeSelector": {}}}),
    provider("aws", config={"watch": {"podSelector": SLURMD, "namespace": "slurm"}}),
    trigger(nodeSelector={"gpu": "yes"}),
    trigger(podSelector=SLURMD),
    trigger(nodeLabels=["rack"]),
    trigger(nodeReadiness=True),
    engine("k8s", {"statusConfigMap": "status/fabricmap"}),
    engine("nfd", nfdNamespace="nfd"),
    engine("nfd", {"namespace": "nfd"}),
    engine("slinky", **UNWATCHED),
    engine("slinky", {"useDynamicNodes": True, "configUpdateMode": "none"}),
    engine("slinky", {"checkLoaded": True, "configUpdateMode": "skeleton-only"}),
    topology(partition="gpu"),
    topology(partition="gpu", nodes=["n1"]),
    topology(partition="gpu", podSelector=SLURMD),
    topology(partition="gpu", plugin="topology/flat"),
    engine(
        "k8s",
        config={
            "sources": {"far": {"provider": "infiniband-k8s", "runOn": "other"}},
            "targets": {
                "kai": {"source": "main", "engine": "kai"},
                "far": {"source": "far", "engine": "kueue", "runOn": "other"},
            },
        },
    ),
    engine(
        "nfd",
        site="hall",
        config={"store": "s3://maps", "targets": {"far": {"source": "main", "engine": "k8s"}}},
    ),
]


def granted(objects, account):
    """In the form of `Need.RBAC`."""
    rules = set()
    for binding in objects:
        if [each["name"] for each in binding.get("subjects", ())] != [account]:
            continue
        (role,) = (
            each
            for each in objects
            if (each["kind"], each["metadata"]) == (binding["roleRef"]["kind"], binding["metadata"])
        )
        scope = f"{role['metadata']['namespace']}:" if role["kind"] == "Role" else ""
        for rule in role["rules"]:
            if rule.get("resourceNames") == ["fabricmap-token"]:  # the chart's own, not a need
                continue
            (group,), (resource,) = rule["apiGroups"], rule["resources"]
            rules.update(f"{scope}{group}/{resource}:{verb}" for verb in rule["verbs"])
    return rules


def rbac(needs):
    return {value for need, value in needs if need is Need.RBAC}


def container_of(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]


@pytest.mark.parametrize(
    "values", CASES, ids=lambda v: f"{v['provider']['name']}-{v['engine']['name']}"
)
def test_the_rules_are_the_needs(values, monkeypatch):
    objects, site = rendered(values), values.get("site")
    for variable in container_of(one(objects, "Deployment"))["env"]:
        if variable["name"].endswith("_NAMESPACE"):
            monkeypatch.setenv(variable["name"], variable["value"])
    config = parse_config(Text("chart", one(objects, "ConfigMap")["data"]["config.json"]))
    here = [s for s in (*config.sources.values(), *config.targets.values()) if s.run_on == site]
    needs = [*watch_needs(config, site), *(need for spec in here for need in spec.needs())]
    assert granted(objects, "fabricmap") == rbac(needs)

    agents = [each for each in objects if each["kind"] == "DaemonSet"]
    reports = {value for need, value in needs if need is Need.AGENT}
    assert bool(agents) == bool(reports)
    for agent in agents:
        args = build_parser(["agent"]).parse_args(container_of(agent)["args"])
        params = {"nvidiaSmi": args.nvidia_smi, "gpuOperatorNamespace": args.gpu_operator_namespace}
        assert (args.nvidia_smi != "none") == ("nvidia-smi" in reports)
        assert args.lldp == ("lldp" in reports)
        scans = container_of(agent)["securityContext"].get("privileged", False)
        assert scans == ("infiniband" in reports)
        needs = AgentParams.parse({"node": "n1", **params}).needs()
        assert granted(objects, "fabricmap-agent") == rbac(needs)


def test_another_cluster_needs_no_rule_here():
    elsewhere = {"cluster": {"kubeconfig": "/etc/other/kubeconfig"}}
    values = engine("k8s", elsewhere) | {"provider": part("dra", elsewhere | {"accelerator": SMI})}
    assert granted(rendered(values), "fabricmap") == set()


def test_extra_rules_are_added():
    rule = {"apiGroups": ["example.com"], "resources": ["racks"], "verbs": ["list"]}
    objects = rendered(provider("crusoe", rbac={"extraRules": [rule]}))
    assert granted(objects, "fabricmap") == {
        "example.com/racks:list",
        "/nodes:list",
        "/nodes:watch",
    }


@pytest.mark.fault("E33")
def test_every_pod_tolerates_the_startup_taint_and_the_agent_a_quarantine():
    own, taints = {"key": "dedicated", "operator": "Exists"}, {"startupTaint": {"key": "a.b/new"}}
    values = engine("k8s", taints | {"quarantine": {}}, tolerations=[own])
    objects = rendered(values | {"nodeDataBroker": {"enabled": True}}, with_check=True)
    keys = {
        item["kind"]: [toleration["key"] for toleration in pod["spec"]["tolerations"]]
        for item in objects
        if "containers" in (pod := item.get("spec", {}).get("template", item)).get("spec", ())
    }
    assert keys.pop("DaemonSet") == ["nvidia.com/gpu", "a.b/new", TaintParams().key]
    assert keys == {kind: ["dedicated", "a.b/new"] for kind in ("Deployment", "Job", "Pod")}


def test_the_history_is_bounded_by_the_volume():
    objects = rendered(engine("k8s"))
    config = parse_config(Text("chart", one(objects, "ConfigMap")["data"]["config.json"]))
    assert config.retention.megabytes == 500
