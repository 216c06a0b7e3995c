"""The chart on a real kube-apiserver, with its pods run as processes under their own accounts."""

import os
import subprocess
import uuid

import pytest
import urllib3

from tests.infra.chart.release import NAME, Release, documents, example, one
from tests.rigs import wait_for
from tests.rigs.crds import install_crds
from tests.rigs.genfabric import two_tiers
from tests.rigs.kube import running_kube
from tests.standins.kubelet import running_kubelet

TIER = "fabric.topograph.run/tier-0"
QUICK = {"requestAggregationDelay": "200ms", "schedule": "1h"}
RACKS = {"name": "kubernetes", "params": {"topologyLabels": ["rack"]}}
AGENT = f"{NAME}-agent"


@pytest.fixture(scope="module")
def shared_kube(tmp_path_factory):
    """As kubeadm and the clouds set it up: Pod Security decides who may be privileged."""
    folder = tmp_path_factory.mktemp("kube")
    with running_kube(folder, api_flags=["--allow-privileged=true"]) as cluster:
        yield cluster


@pytest.fixture
def release(kube, tmp_path):
    """Each in a namespace of its own, so that none has another's rights."""
    return Release(kube, f"maps-{uuid.uuid4().hex[:8]}", tmp_path)


def run(args, env):
    return subprocess.run(
        ["fabricmap", *args], env=os.environ | env, capture_output=True, text=True
    )


def test_the_runner_labels_a_new_node_and_then_makes_kueues_topology(kube, release):
    install_crds(kube)
    kueue = {"source": "main", "engine": "kueue", "params": {"name": release.namespace}}
    release.install({"provider": RACKS, "config": QUICK | {"targets": {"kueue": kueue}}})
    release.admit(release.pod_of("deployments", NAME))
    topologies = (
        f"/apis/kueue.x-k8s.io/v1beta2/topologies?fieldSelector=metadata.name={release.namespace}"
    )
    with release.runner() as server:
        wait_for(lambda: server.logged("watching") and server.logged("published"), "the start")
        kube.add_node("n1", labels={"rack": "a", "kubernetes.io/hostname": "n1"})
        wait_for(lambda: kube.labels()["n1"].get(TIER) == "a", "the label")
        (topology,) = wait_for(lambda: kube.call("GET", topologies)["items"], "the topology")
        assert topology["spec"]["levels"][0] == {"nodeLabel": TIER}

        statuses = {"/healthz": 200, "/metrics": 200, "/v1/status": 401, "/v1/graph": 401}
        assert {p: urllib3.request("GET", server.url + p).status for p in statuses} == statuses

        test = one(documents(release.helm("get", "hooks", NAME)), "Pod")
        release.admit(test)
        args, env = release.process_of(test)
        args = [arg.replace(f"http://{NAME}:49021", server.url) for arg in args]
        assert run(args, env).returncode == 0

        kube.kubectl("delete", "clusterrolebinding", f"{NAME}.{release.namespace}")
        failed = wait_for(lambda: (done := run(args, env)).returncode and done, "the test to fail")
        assert "permission to list nodes" in failed.stderr


def test_the_token_outlives_an_upgrade_and_the_store_an_uninstall(kube, release):
    release.install({"provider": RACKS})
    token, pod = release.secret(f"{NAME}-token", "token"), release.pod_of("deployments", NAME)
    notes = release.install(
        {
            "provider": RACKS | {"creds": {"key": "dummy"}},
            "config": QUICK,
            "ingress": {"enabled": True, "hosts": [{"host": "maps.example.com"}]},
            "networkPolicy": {"enabled": True, "extraEgress": [{"ports": [{"port": 6443}]}]},
        },
        "--no-hooks",  # nothing here would run the check's Job
    )
    assert len(token) == 40 and release.secret(f"{NAME}-token", "token") == token not in notes
    assert release.pod_of("deployments", NAME)["metadata"] != pod["metadata"]  # so it restarts
    release.helm("uninstall", NAME)
    assert release.namespace not in kube.kubectl("get", "clusterroles,clusterrolebindings")
    assert (
        "deletionTimestamp"
        not in release.get("persistentvolumeclaims", f"{NAME}-store")["metadata"]
    )


def test_the_agent_annotates_its_own_node_and_may_do_no_more(kube, release):
    files = {"name": "notes", "mountPath": "/etc/notes", "data": {"a": "b"}}
    agent = {"enabled": True, "validatingAdmissionPolicy": {"enabled": True}}
    release.install({"provider": RACKS, "nodeDataBroker": agent | {"configMapMounts": [files]}})
    for name in ("n1", "n2"):
        kube.add_node(name, provider_id=f"aws:///zone/i-{name}")
    pod = release.pod_of("daemonsets", AGENT)
    pod["spec"]["nodeName"] = "n1"
    kube.call("POST", release.path("pods"), pod)
    args, env = release.process_of(pod, {"apiVersion": "v1", "kind": "Pod", "name": AGENT})

    def refused(*change):
        try:
            kube.kubectl("--kubeconfig", env["KUBECONFIG"], *change, "--dry-run=server")
        except AssertionError as error:
            return str(error)

    other = wait_for(lambda: refused("annotate", "node", "n2", "a=b"), "the policy to take effect")
    assert "only the Node that it runs on" in other
    assert "only annotations" in refused("label", "node", "n1", "a=b")
    assert "only annotations" in refused("patch", "node/n1", '-p={"spec": {"unschedulable": true}}')
    done = run([*args, "--once"], env)
    assert done.returncode == 0, done.stderr
    annotations = kube.call("GET", "/api/v1/nodes/n1")["metadata"]["annotations"]
    assert annotations["topograph.run/instance"] == "i-n1"


def test_infiniband_needs_a_privileged_namespace_and_scans_from_the_agent(kube, release, tmp_path):
    release.install(example("infiniband") | {"config": QUICK})
    pod = release.pod_of("daemonsets", AGENT)
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        release.admit(pod)
    level = "pod-security.kubernetes.io/enforce=privileged"
    kube.kubectl("label", "--overwrite", "namespace", release.namespace, level)
    release.admit(pod)

    def ibnetdiscover(_pod, _container, argv):
        return 0, two_tiers().capture() if argv == ["ibnetdiscover"] else "", ""

    labels = pod["spec"]["nodeSelector"] | {"nvidia.com/gpu.clique": "c.1"}
    with running_kubelet(tmp_path, kube, ibnetdiscover) as kubelet, release.runner():
        place = {"namespace": release.namespace, "node_labels": labels}
        kubelet.add_pod("agent-1", "n1", labels=pod["metadata"]["labels"], **place)
        wait_for(lambda: TIER in kube.labels()["n1"], "the label")
        assert kube.labels()["n1"]["accelerator.topograph.run/domain"] == "c.1"
