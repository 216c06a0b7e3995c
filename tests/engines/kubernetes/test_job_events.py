"""`jobEvents`, on the real kube-apiserver."""

import json

import pytest

from fabricmap.plugin import Need
from tests.engines.kubernetes.support import TIER0, Target
from tests.rigs.genfabric import two_tiers
from tests.samples import one_target

PODS, EVENTS = (f"/api/v1/namespaces/default/{kind}" for kind in ("pods", "events"))
GPUS = {"requests": {"nvidia.com/gpu": "8"}, "limits": {"nvidia.com/gpu": "8"}}


@pytest.fixture
def config(kube, write):
    """Two groups of four nodes. The link of n5 is slow."""
    for number in range(1, 9):
        kube.add_node(f"n{number}", gpus=8)
    fabric = two_tiers(units=2, hosts=4, rails=2)
    fabric.slow(fabric.named["n5 mlx5_1"])
    settings = one_target(write("scan", fabric.capture()), "k8s", {"jobEvents": True})
    settings["sources"]["fabric"]["provider"] = "infiniband"
    yield write("c.yaml", settings)
    kube.call("DELETE", EVENTS)


def add_job(kube, job, *nodes, kind="Job", resources=GPUS):
    owner = {"apiVersion": "batch/v1", "kind": kind, "name": job, "uid": f"uid-{job}"}
    for number, node in enumerate(nodes):
        containers = [{"name": "c", "image": "i", "resources": resources}]
        metadata = {"name": f"{job}-{number}", "ownerReferences": [owner]}
        spec = {"nodeName": node, "schedulerName": "none", "containers": containers}
        kube.call("POST", PODS, {"metadata": metadata, "spec": spec})


def events(kube):
    return {
        (event["involvedObject"]["uid"], event["reason"]): event
        for event in kube.call("GET", EVENTS)["items"]
        if event["reason"].startswith("Topology")
    }


def test_jobs_are_told_their_span_or_what_is_free_with_just_the_declared_rights(
    kube, fabricmap, config, grant
):
    grant(Target("k8s", jobEvents=True).needs())
    add_job(kube, "wide", "n1", "n5")
    add_job(kube, "queued", None, None, None, None)
    add_job(kube, "alone", "n2")
    add_job(kube, "web", "n3", "n6", resources={})
    add_job(kube, "agent", "n1", "n5", kind="DaemonSet")
    assert fabricmap("apply", "-c", config).status == 0
    first = events(kube)
    assert first.keys() == {("uid-wide", "TopologyPlaced"), ("uid-queued", "TopologyWaiting")}
    wide = first["uid-wide", "TopologyPlaced"]
    assert (wide["type"], wide["message"]) == (
        "Warning",
        "fabricmap: this job has 2 nodes on 2 leaf groups (1 would do); "
        "1 fault under it: slow-link on n5",
    )
    label = kube.call("GET", "/api/v1/nodes/n6")["metadata"]["labels"][TIER0]
    assert first["uid-queued", "TopologyWaiting"]["message"].startswith(
        "fabricmap: 4 pods wait for a node; 5 GPU nodes are wholly free, "
        f"at most 3 in one leaf group ({label}), 5 in one spine group ("
    )
    fit = json.loads(fabricmap("fit", "3", "--json", "-c", config).out)
    assert fit["within"] == label, "the verbs name a group as a pod would ask for it"

    fabricmap("apply", "-c", config)
    assert events(kube) == first, "nothing is written while nothing changes"
    add_job(kube, "tight", "n6", "n7")
    fabricmap("apply", "-c", config)
    later = events(kube)
    assert later["uid-tight", "TopologyPlaced"]["message"].endswith("(the fewest possible)")
    waiting = later["uid-queued", "TopologyWaiting"]
    assert "at most 2 in one leaf group" in waiting["message"] and waiting["count"] == 2


def test_a_denied_event_is_a_warning_and_the_labels_are_published(kube, fabricmap, config, grant):
    grant(Target("k8s", jobEvents=True).needs() - {(Need.RBAC, "/events:create")})
    add_job(kube, "wide", "n1", "n5")
    result = fabricmap("apply", "-c", config)
    assert result.status == 0 and "were not told their span" in result.err
    assert TIER0 in kube.call("GET", "/api/v1/nodes/n1")["metadata"]["labels"]
    assert events(kube) == {}


def test_the_watch_wakes_for_a_gpu_pod_that_comes_is_bound_or_ends():
    watches = Target("k8s", jobEvents=True).engine().params.watches(None)
    (view,) = (watch.view for watch in watches if watch.resource.kind == "Pod")

    def pod(resources=GPUS, node=None, phase="Pending"):
        spec = {"containers": [{"resources": resources}], "nodeName": node}
        return {"spec": spec, "status": {"phase": phase}}

    assert [view(pod()), view(pod(node="n1", phase="Running"))] == ["", "n1"]
    assert view(pod({})) is view(pod(node="n1", phase="Succeeded")) is None
