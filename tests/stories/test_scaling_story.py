"""A fleet that scales from zero, with the real kube-apiserver, kube-scheduler and `serve`."""

import json
import time

import pytest

from tests.engines.kubernetes.support import HOST, TIER0, TIER1, TIER2, TIER3, versions
from tests.engines.kubernetes.test_startup_taint import KEY
from tests.rigs import wait_for
from tests.rigs.crds import clear_custom_objects, install_crds
from tests.serving import running_serve
from tests.standins.aws import running_aws

TIERS = [TIER3, TIER2, TIER1, TIER0]
PODS = "/api/v1/namespaces/default/pods"
TOPOLOGIES = "/apis/kueue.x-k8s.io/v1beta2/topologies"


@pytest.fixture
def fleet(kube, write):
    install_crds(kube)
    taint = {"key": KEY, "giveUpAfter": "10m"}
    source = {"provider": "aws", "params": {"regions": ["us-east-1"], "depth": 4}, "grace": "1s"}
    config = {
        "sources": {"gpu": source},
        "targets": {
            "labels": {"source": "gpu", "engine": "k8s", "params": {"startupTaint": taint}},
            "queue": {"source": "gpu", "engine": "kueue", "params": {"levels": TIERS}},
        },
        "http": {"port": 0},
        "requestAggregationDelay": "500ms",
    }
    with running_aws() as aws:

        def serve():
            env = {"AWS_ENDPOINT_URL": aws.url}
            return running_serve("serve", "-c", write("config.yaml", config), env=env)

        yield aws, taint, serve
    clear_custom_objects(kube)


def join(kube, name, instance):
    kube.add_node(
        name, provider_id=f"aws:///z/{instance}", labels={HOST: name}, taints=[KEY], gpus=1
    )


def bound(kube):
    """Pods first: a label never goes, so one that is absent now was absent at the binding."""
    nodes = {pod["spec"].get("nodeName") for pod in kube.call("GET", PODS)["items"]} - {None}
    labels = kube.labels()
    assert [node for node in nodes if not labels[node].keys() >= set(TIERS)] == []
    return nodes


@pytest.mark.fault("D43")
def test_from_zero_to_40_nodes_and_back_twice(kube, fleet):
    aws, _, serve = fleet
    container = {"name": "c", "image": "none", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    with serve() as server:
        topology = wait_for(lambda: versions(kube, TOPOLOGIES), "the Topology, with no node")
        for wave in "ab":
            for number in range(41):
                pod = {"metadata": {"name": f"{wave}{number}"}, "spec": {"containers": [container]}}
                kube.call("POST", PODS, pod)
            paths = [["core", "spine", f"s{n % 4}", f"l{n % 8}"][: 3 + n % 2] for n in range(40)]
            ids = [aws.ec2.launch(path)[0]["InstanceId"] for path in paths]
            listed = aws.ec2.records["us-east-1"]
            late = {id_: listed.pop(id_) for id_ in ids[30:]}
            for number, id_ in enumerate(ids):
                join(kube, f"{wave}{number}", id_)
                bound(kube)
            wait_for(lambda: len(bound(kube)) == 30, "the nodes that the cloud has listed")
            listed.update(late)
            wait_for(lambda: len(bound(kube)) == 40, "those that it lists late")
            for id_ in ids:
                aws.ec2.terminate(id_)
            kube.clear()
            assert server.result(server.generate())[0] == 200
        assert versions(kube, TOPOLOGIES) == topology
        lines = [json.loads(line) for line in server.log_text().splitlines()]
        assert [each for each in lines if "held" in each["message"]] == []


def test_the_taint_goes_on_time_while_discovery_is_stopped(kube, fleet):
    aws, taint, serve = fleet
    taint["giveUpAfter"] = "6s"
    (instance,) = aws.ec2.launch(["core", "spine", "leaf"])
    aws.policies["test"] = {"Statement": []}
    with serve():
        began = time.monotonic()
        join(kube, "gpu", instance["InstanceId"])
        wait_for(lambda: not kube.taints("gpu"), "the taint to go", 30)
    assert time.monotonic() - began >= 5 and TIER0 not in kube.labels()["gpu"]
