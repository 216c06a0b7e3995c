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


def about(run, node):
    """Return the result and the message of each check of `doctor --node`."""
    checks = run("doctor", "--node", node)["checks"]
    return [f"{c['result']} {c['link']}: {c['message']} | {c['remedy']}" for c in checks]


def test_doctor_has_no_warning_for_nodes_without_gpus(kube, run):
    add_nodes(kube, "n1", "system")
    run("apply")
    assert "warn join: 1 of 2" in about(run, "system")[2]  # no node shows that it has GPUs
    kube.add_node("n2", gpus=8)
    run("apply")
    checks = about(run, "system")
    assert all(check.startswith("ok") for check in checks), checks
    assert "system has no GPUs, so it needs no place" in checks[-1]
    kube.add_node("stray", gpus=8)
    assert about(run, "stray")[-1].startswith("fail node: stray has no place")


@pytest.mark.parametrize("blocks", [[], [{"nodes": ["n5"]}]], ids=["unlisted", "listed"])
def test_doctor_tells_a_place_that_is_only_remembered(kube, config, run, write, blocks):
    add_nodes(kube, "n1", "n5")
    config["sources"]["fabric"]["grace"] = "1h"
    run("apply")
    rest = model(a="n[1-4]", b="n[6-8]")
    write("model.yaml", rest | {"blocks": rest["blocks"] + blocks})
    assert about(run, "n5")[-2].startswith("warn node: n5 only keeps the place that it last had: b")
    assert about(run, "n1")[-1].startswith("ok node: the source has n1 at a")


def test_a_rollback_is_named_as_the_reason_why_a_new_node_has_no_place(kube, run, write):
    add_nodes(kube, "n1", "n9", "unknown")
    run("apply")
    write("model.yaml", model(a="n[2-4]", b="n[1,5-9]"))
    run("apply")
    run("rollback")
    unplaced = run("status")["targets"][0]["unplaced"]
    assert "`fabricmap rollback --release`" in unplaced["n9"]
    assert "the source lists no instance" in unplaced["unknown"]
    checks = about(run, "n9")
    for check, link in ((checks[2], "warn join"), (checks[-1], "fail node")):
        assert check.startswith(link) and check.endswith("`fabricmap rollback --release`")
    assert about(run, "n1")[-1].startswith("ok node: a rollback keeps n1 at a")


def test_a_plan_explains_its_lines(kube, config, fabricmap, write):
    add_nodes(kube, "n1", "n2")
    config["targets"]["out"]["params"] = {"levelLabels": True}
    file, printed = write("c.yaml", config), []
    for leaf in "ab":
        blocks = [{"switch": leaf, "nodes": ["n[1-2]"]}]
        write("model.yaml", model(**{leaf: ""}) | {"blocks": blocks})
        printed.append(fabricmap("apply", "-c", file).out)
    added, moved = printed
    assert "2 nodes n[1-2]: a < spine, " in added and "in its own fabricmap/domain\n" in added
    assert "switch a is below switch b" in added and "switch a is below" not in moved
    assert "(a, fabricmap/leaf=a) -> (b, fabricmap/leaf=b)" in moved
    assert "0 added, 2 changed, 0 removed. 2 nodes with a place." in moved


def test_show_names_a_node_without_a_place_as_status_does(kube, config, fabricmap, write):
    add_nodes(kube, "n1.example.com", "n2.example.com")
    wiring = model(a="n1")
    write("model.yaml", wiring | {"blocks": [*wiring["blocks"], {"nodes": ["n2"]}]})
    file = write("c.yaml", config)
    fabricmap("apply", "-c", file)
    assert "n2.example.com" in fabricmap("show", "-c", file).out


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
