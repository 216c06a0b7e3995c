"""From EC2 to where the real kube-scheduler puts pods."""

import pytest

from tests.rigs import wait_for

pytest_plugins = ["tests.standins.aws.fixtures"]

LEAF = "fabric.topograph.run/tier-0"
PODS = "/api/v1/namespaces/default/pods"


def start_job(kube, job, first_node, size):
    """One pod on `first_node`, and others that must share its leaf, each on a node of its own."""
    peers = {"labelSelector": {"matchLabels": {"job": job}}}
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    affinity = {
        "podAffinity": {required: [peers | {"topologyKey": LEAF}]},
        "podAntiAffinity": {required: [peers | {"topologyKey": "kubernetes.io/hostname"}]},
    }
    for number in range(size):
        spec = {"containers": [{"name": "c", "image": "none"}]}
        spec |= {"affinity": affinity} if number else {"nodeName": first_node}
        metadata = {"name": f"{job}-{number}", "labels": {"job": job}}
        kube.call("POST", PODS, {"metadata": metadata, "spec": spec})


def placement(kube, job, bound):
    """The job's nodes, once that many pods are bound and the scheduler has refused the rest."""

    def settled():
        pods = kube.call("GET", f"{PODS}?labelSelector=job%3D{job}")["items"]
        nodes = sorted(filter(None, (pod["spec"].get("nodeName") for pod in pods)))
        tried = all(pod["spec"].get("nodeName") or pod["status"].get("conditions") for pod in pods)
        return tried and len(nodes) >= bound and nodes

    return wait_for(settled, f"the scheduler to place {job}", 120)


@pytest.mark.fault("B17")
def test_pods_stay_in_one_leaf_and_follow_a_replacement(aws, kube, fabricmap):
    def join(name, leaf):
        id_ = aws.ec2.launch(["nn-core", "nn-spine", leaf])[0]["InstanceId"]
        labels = {"kubernetes.io/hostname": name}
        kube.add_node(name, provider_id=f"aws:///us-east-1a/{id_}", labels=labels)
        return id_

    leaves = {"n1": "nn-a", "n2": "nn-b", "n3": "nn-a", "n4": "nn-b"}
    instances = {name: join(name, leaf) for name, leaf in leaves.items()}
    assert fabricmap("apply", "--provider", "aws", "--engine", "k8s").status == 0
    start_job(kube, "first", "n2", size=3)
    assert placement(kube, "first", 2) == ["n2", "n4"]  # the third pod finds no room in the leaf

    kube.call("DELETE", f"{PODS}?gracePeriodSeconds=0")
    aws.ec2.terminate(instances["n3"])
    kube.call("DELETE", "/api/v1/nodes/n3")
    join("n3", "nn-b")
    assert fabricmap("apply", "--provider", "aws", "--engine", "k8s").status == 0
    start_job(kube, "second", "n2", size=4)
    assert placement(kube, "second", 3) == ["n2", "n3", "n4"]
