"""`doctor`, `fit` and `report`, on the real kube-apiserver."""

import json

import pytest

from fabricmap.inputs.params import Need
from tests.engines.kubernetes.support import TIER0, Target, add_nodes
from tests.rigs.kube_access import ensure_namespace
from tests.samples import model, one_target

KUEUE = "/apis/kueue.x-k8s.io/v1beta2"


@pytest.fixture
def config(write):
    return one_target(write("model.yaml", model(a="n[1-4]", b="n[5-8]")), "k8s", {})


@pytest.fixture
def run(fabricmap, write, config):
    return lambda *args: json.loads(fabricmap(*args, "--json", "-c", write("c.yaml", config)).out)


@pytest.fixture
def create(kube, crds):
    """Creates one of Kueue's objects, named `x`."""

    def create_object(kind, place, **parts):
        head = {"apiVersion": KUEUE.removeprefix("/apis/"), "kind": kind, "metadata": {"name": "x"}}
        kube.call("POST", f"{KUEUE}/{place}", head | parts)

    return create_object


def failure(run, target):
    failed = (
        each for each in run("doctor", "--target", target)["checks"] if each["result"] == "fail"
    )
    return next((f"{each['link']}: {each['message']}" for each in failed), None)


def test_doctor_follows_kueue_from_the_labels_to_a_queue(kube, create, config, run):
    add_nodes(kube, "n1", "n5")
    config["targets"]["queue"] = {"source": "fabric", "engine": "kueue", "params": {"name": "t"}}
    assert failure(run, "out").startswith("published")
    run("apply")
    assert failure(run, "out") is None
    assert "no ResourceFlavor uses" in failure(run, "queue")
    create(
        "ResourceFlavor", "resourceflavors", spec={"topologyName": "t", "nodeLabels": {"p": "1"}}
    )
    assert "no node has the nodeLabels" in failure(run, "queue")
    kube.call("PATCH", "/api/v1/nodes/n1", {"metadata": {"labels": {"p": "1"}}})
    assert "no ClusterQueue lists" in failure(run, "queue")
    create("ClusterQueue", "clusterqueues", spec={"resourceGroups": [{"flavors": [{"name": "x"}]}]})
    assert "is not active" in failure(run, "queue")
    active = {"status": {"conditions": [{"type": "Active", "status": "True"}]}}
    kube.call("PATCH", f"{KUEUE}/clusterqueues/x", active)
    assert "no LocalQueue" in failure(run, "queue")
    create("LocalQueue", "namespaces/default/localqueues", spec={"clusterQueue": "x"})
    assert failure(run, "queue") is None
    kube.call("PATCH", "/api/v1/nodes/n5", {"metadata": {"labels": {TIER0: None}}})
    assert failure(run, "queue").startswith("loaded")


@pytest.mark.fault("E41")
def test_doctor_warns_where_a_kueue_job_would_start_no_node(kube, create, config, run):
    def policy():
        checks = run("doctor", "--target", "queue")["checks"]
        return next(f"{c['result']}: {c['message']}" for c in checks if c["link"] == "policy")

    def check_on(flavor):
        strategy = {"admissionChecks": [{"name": "x", "onFlavors": [flavor]}]}
        kube.call(
            "PATCH", f"{KUEUE}/clusterqueues/x", {"spec": {"admissionChecksStrategy": strategy}}
        )

    params = {"name": "t", "levels": [TIER0]}
    config["targets"]["queue"] = {"source": "fabric", "engine": "kueue", "params": params}
    run("apply")
    create(
        "ResourceFlavor", "resourceflavors", spec={"topologyName": "t", "nodeLabels": {"p": "1"}}
    )
    active = {"conditions": [{"type": "Active", "status": "True"}]}
    groups = [{"flavors": [{"name": "x"}]}]
    create("ClusterQueue", "clusterqueues", spec={"resourceGroups": groups}, status=active)
    create("LocalQueue", "namespaces/default/localqueues", spec={"clusterQueue": "x"})
    controller = {"controllerName": "kueue.x-k8s.io/provisioning-request"}
    create("AdmissionCheck", "admissionchecks", spec=controller)
    check_on("another")
    assert policy().startswith("warn: ResourceFlavor x has no node, and its jobs will start none")
    check_on("x")
    assert policy().startswith("ok")
    add_nodes(kube, "n1", labels={"p": "1", "karpenter.sh/nodepool": "gpu"})
    run("apply")
    assert policy().startswith("warn: Karpenter will start no node")


def test_doctor_names_a_right_that_is_lacking_and_volcanos_plugin(kube, crds, config, run, grant):
    add_nodes(kube, "n1")
    config["targets"]["gang"] = {"source": "fabric", "engine": "volcano"}
    run("apply")
    ensure_namespace(kube, "volcano-system")
    maps = "/api/v1/namespaces/volcano-system/configmaps"
    data = {"volcano-scheduler.conf": "# - name: network-topology-aware"}
    kube.call("POST", maps, {"metadata": {"name": "scheduler"}, "data": data})
    assert failure(run, "gang") == "policy: Volcano's plugin network-topology-aware is off"
    data = {key: text.removeprefix("# ") for key, text in data.items()}
    kube.call("PATCH", f"{maps}/scheduler", {"data": data})
    assert failure(run, "gang") is None
    kube.call("DELETE", f"{maps}/scheduler")
    grant(Target("k8s").needs() - {(Need.RBAC, "/nodes:patch")})
    assert failure(run, "out") == "access: the cluster denies /nodes:patch"


def test_fit_and_report_read_the_pods(kube, run):
    for number in range(1, 9):
        kube.add_node(f"n{number}", gpus=8, taints=["broken"] * (number == 8))
    kube.call("PATCH", "/api/v1/nodes/n1", {"spec": {"unschedulable": True}})
    run("apply")
    for job, nodes, gpus in (("wide", "n2 n5", 1), ("tight", "n6 n7", 0)):
        for node in nodes.split():
            container = {
                "name": "c",
                "image": "none",
                "resources": {"limits": {"nvidia.com/gpu": gpus}},
            }
            owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": job}
            pod = {
                "metadata": {"name": f"{job}-{node}", "ownerReferences": [owner]},
                "spec": {"nodeName": node, "containers": [container]},
            }
            kube.call("POST", "/api/v1/namespaces/default/pods", pod)
    found = run("fit", 3)
    assert (found["free"], found["leaves"], found["fewest_leaves"]) == (4, 2, 1)
    assert run("fit", 2)["nodes"] == ["n3", "n4"] and not run("fit", 5)["fits"]
    report = run("report", "--since=1h")
    assert (report["jobs"], report["on_fewest_leaves"]) == (2, 1)
    assert [each["job"] for each in report["worst"]] == ["default/wide"]
    assert report["with_known_gpus"] == 1
