"""What `fit`, `explain` and `report` make of DRA claims, waiting pods and padded paths."""

import json

import pytest

from fabricmap.plugin import Need
from tests.engines.kubernetes.support import Target
from tests.engines.kubernetes.test_fixed_levels import NETWORK, fleet
from tests.samples import model, one_target

DRA = "/apis/resource.k8s.io/v1"
CLAIMS = f"{DRA}/namespaces/default/resourceclaims"
GPU, CHANNEL = "gpu.nvidia.com", "compute-domain.nvidia.com"


@pytest.fixture
def file(write):
    return write(
        "c.yaml", one_target(write("model.yaml", model(a="n[1-4]", b="n[5-8]")), "k8s", {})
    )


def add_pod(kube, name, node=None, job=None, **spec):
    owners = [{"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": job}] if job else []
    metadata = {"name": name, "labels": {"job": job or ""}, "ownerReferences": owners}
    spec |= {"nodeName": node, "schedulerName": "none", "containers": [{"name": "c", "image": "i"}]}
    kube.call("POST", "/api/v1/namespaces/default/pods", {"metadata": metadata, "spec": spec})


@pytest.fixture
def dra(kube):
    """Six nodes whose GPUs only DRA offers. Returns a function that allocates a claim on one."""
    for node in (f"n{number}" for number in range(1, 7)):
        kube.add_node(node)
        pool = {"name": f"pool-{node}", "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": GPU, "nodeName": node, "pool": pool, "devices": [{"name": "d"}]}
        kube.call("POST", f"{DRA}/resourceslices", {"metadata": {"name": node}, "spec": spec})

    def claim(node, driver, *, with_pod=True):
        request = {"name": "r", "exactly": {"deviceClassName": driver}}
        body = {"metadata": {"name": node}, "spec": {"devices": {"requests": [request]}}}
        kube.call("POST", CLAIMS, body)
        result = {"request": "r", "driver": driver, "pool": f"pool-{node}", "device": "d"}
        status = {"allocation": {"devices": {"results": [result]}}}
        kube.call("PATCH", f"{CLAIMS}/{node}/status", {"status": status})
        if with_pod:
            add_pod(kube, node, node, resourceClaims=[{"name": "c", "resourceClaimName": node}])

    yield claim
    for path in (CLAIMS, f"{DRA}/resourceslices"):
        kube.call("DELETE", path)


@pytest.mark.fault("E39")
def test_fit_offers_no_node_whose_gpus_a_claim_holds(kube, dra, fabricmap, file, grant):
    def free(count):
        found = json.loads(fabricmap("fit", count, "--json", "-c", file).out)
        return found["free"], found["nodes"]

    fabricmap("apply", "-c", file)
    dra("n1", GPU)
    dra("n2", GPU, with_pod=False)
    dra("n3", CHANNEL)
    needs = Target("k8s", readPods=True).needs()
    grant(needs)
    assert free(4) == (4, ["n3", "n4", "n5", "n6"])
    grant(needs - {(Need.RBAC, "resource.k8s.io/resourceclaims:list")})
    assert not {"n1", "n3"} & set(free(4)[1]), "a claim that cannot be read may hold GPUs"


@pytest.mark.fault("E39")
def test_a_gang_with_waiting_pods_is_not_called_tight(kube, fabricmap, file):
    for number in range(1, 9):
        kube.add_node(f"n{number}", gpus=8)
    fabricmap("apply", "-c", file)
    for job, nodes in {
        "half": ["n1", "n2", *[None] * 4],
        "whole": ["n5", "n6"],
        "queued": [None],
    }.items():
        for number, node in enumerate(nodes):
            add_pod(kube, f"{job}-{number}", node, job)
    half, whole = (
        fabricmap("explain", "--pods", f"job={j}", "-c", file).out for j in ("half", "whole")
    )
    assert "4 pods without a node" in half and "fewest possible" not in half
    assert "fewest possible" in whole and "waiting" not in whole
    report = json.loads(fabricmap("report", "--since=1h", "--json", "-c", file).out)
    assert (report["jobs"], report["judged"], report["on_unknown_map"]) == (2, 1, 0)
    assert report["jobs_with_waiting_pods"] == ["default/half"]
    assert (
        "still wait for a node: default/half" in fabricmap("report", "--since=1h", "-c", file).out
    )


@pytest.mark.fault("E40")
def test_the_verbs_name_a_padded_nodes_real_leaf_and_spine(kube, fabricmap, write):
    kube.add_node("p5", provider_id="aws:///z/i-p5", gpus=8)
    source = {"provider": "aws", "params": {"input": write("ec2", fleet(*NETWORK)), "depth": 4}}
    config = {"sources": {"gpu": source}, "targets": {"t": {"source": "gpu", "engine": "k8s"}}}
    file = write("config.yaml", config)
    fabricmap("apply", "-c", file)
    largest = json.loads(fabricmap("fit", "--json", "-c", file).out)["largest"]
    assert (largest["leaf"]["name"], largest["spine"]["name"]) == ("nn-c", "nn-b")
    spans = json.loads(fabricmap("explain", "p5", "--json", "-c", file).out)["spans"]
    units = {span["level"]: list(span["units"]) for span in spans}
    assert (units["leaves"], units["spines"]) == (["nn-c"], ["nn-b"])
