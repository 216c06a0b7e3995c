"""The chart and the startup taint under the real kube-controller-manager and kube-scheduler."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

from tests.docs.test_using import EXAMPLES
from tests.engines.kubernetes.support import Target, graph_of
from tests.infra.chart.kubelet import running_pods
from tests.infra.chart.release import NAME, Release, helm
from tests.rigs import wait_for
from tests.rigs.kube import running_kube
from tests.standins.aws import running_aws

KEY, LEAF = "example.com/no-place-yet", "fabricmap/leaf"
VALUES = {
    "provider": {"name": "kubernetes", "params": {"topologyLabels": ["rack"]}},
    "engine": {"name": "k8s", "params": {"startupTaint": {"key": KEY}, "levelLabels": True}},
    "config": {"requestAggregationDelay": "500ms", "schedule": "1h"},
    "persistence": {"enabled": False},  # nothing here provides volumes
    "nodeSelector": {"pool": "system"},
}


@pytest.fixture(scope="module")
def shared_kube(tmp_path_factory):
    with running_kube(tmp_path_factory.mktemp("kube"), controllers=True) as cluster:
        yield cluster


@pytest.fixture
def release(kube, tmp_path):
    release = Release(kube, f"maps-{uuid.uuid4().hex[:8]}", tmp_path)
    yield release
    kube.kubectl("delete", "deployments,daemonsets,jobs", "--all", "-n", release.namespace)


def add_node(kube, name, *, tainted=False, **labels):
    labels["kubernetes.io/hostname"] = name
    kube.add_node(name, labels=labels, taints=[KEY] * tainted, gpus=1)


def nodes_of(release, selector):
    pods = release.kube.call("GET", f"{release.path('pods')}?labelSelector={selector}")["items"]
    return sorted(pod["spec"].get("nodeName", "") for pod in pods)


def with_config(**config):
    return VALUES | {"config": VALUES["config"] | config}


def is_released(kube, name):
    return not kube.taints(name) and LEAF in kube.labels()[name]


@pytest.mark.fault("E33")
def test_our_pods_start_on_tainted_nodes_and_a_job_waits_for_the_labels(kube, release):
    """Installed as Argo CD does it, on a cluster whose every node still has the taint."""
    add_node(kube, "system", tainted=True, pool="system")
    for name, rack in (("a1", "a"), ("a2", "a"), ("unplaced", None)):
        add_node(kube, name, tainted=True, **({"rack": rack} if rack else {}))
    container = {
        "name": "train",
        "image": "train",
        "resources": {"limits": {"nvidia.com/gpu": 1}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    security = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    pod = {"restartPolicy": "Never", "containers": [container], "securityContext": security}
    job = {"metadata": {"name": "train"}, "spec": {"parallelism": 3, "template": {"spec": pod}}}
    kube.call("POST", f"/apis/batch/v1/namespaces/{release.namespace}/jobs", job)
    values = VALUES | {"nodeDataBroker": {"enabled": True}}
    manifests = helm("template", NAME, ".", "-n", release.namespace, "--no-hooks", values=values)
    kube.kubectl("apply", "-f", "-", stdin=manifests.stdout)

    agents = "app.kubernetes.io/component=fabricmap-agent"
    wait_for(lambda: nodes_of(release, agents) == sorted(kube.labels()), "an agent on every node")
    assert wait_for(lambda: nodes_of(release, "job-name=train")[2:], "the Job's pods") == [""]
    with running_pods(release) as kubelet:
        wait_for(lambda: nodes_of(release, "job-name=train") == ["", "a1", "a2"], "the Job")
        assert kube.taints("unplaced") == [KEY] and is_released(kube, "a1")

        token, (server,) = release.secret(f"{NAME}-token", "token"), kubelet.servers.values()
        for given, status in ((token, 200), ("wrong", 401)):
            headers = {"Authorization": f"Bearer {given}"}
            assert (
                urllib3.request("GET", f"{server.url}/v1/status", headers=headers).status == status
            )
        assert "unchanged" in kube.kubectl("apply", "-f", "-", stdin=manifests.stdout)
        (first,) = kubelet.servers
        kube.call("DELETE", release.path("pods", first))
        wait_for(lambda: kubelet.servers.keys() - {first}, "the next pod")
        assert release.secret(f"{NAME}-token", "token") == token and token not in str(kubelet.logs)


def test_the_manuals_affinity_recipe_packs_a_job_onto_one_leaf(kube):
    places = {f"n{number}": f"leaf{number % 3} spine" for number in range(12)}
    for name in places:
        kube.add_node(name, provider_id=f"aws:///z/i-{name}", gpus=8)
    Target("k8s", levelLabels=True).apply(graph_of(**places))
    job = next(item for item in EXAMPLES if item.get("kind") == "Job")
    kube.call("POST", "/apis/batch/v1/namespaces/default/jobs", job)

    def bound():
        pods = kube.call("GET", "/api/v1/namespaces/default/pods")["items"]
        return [pod["spec"]["nodeName"] for pod in pods if pod["spec"].get("nodeName")]

    wait_for(lambda: len(bound()) == 4, "the Job's pods")
    assert len({places[node] for node in bound()}) == 1
    kube.kubectl("delete", "job", job["metadata"]["name"])


@pytest.mark.fault("E35")
def test_an_upgrade_that_only_check_can_refuse_stops_nothing(kube, release):
    def queue(level):
        params = {"levels": [level]}
        return with_config(targets={"q": {"source": "main", "engine": "kueue", "params": params}})

    add_node(kube, "system", pool="system")
    release.install(VALUES)
    with running_pods(release) as kubelet:
        before, config = kubelet.wait_for_replicas(1), release.get("configmaps", NAME)
        with pytest.raises(AssertionError, match="pre-upgrade hooks failed"):
            release.install(queue("fabricmap/laef"))
        assert "did you mean fabricmap/leaf?" in str(kubelet.logs)
        add_node(kube, "new", tainted=True, rack="a")
        wait_for(lambda: is_released(kube, "new"), "the old pod to release the new node")
        assert (set(kubelet.servers), release.get("configmaps", NAME)) == (before, config)

        release.install(queue(LEAF))
        wait_for(lambda: kubelet.servers.keys() - before, "the corrected upgrade")


def test_two_replicas_roll_keep_releasing_nodes_and_outlast_a_drain(kube, release):
    def evict(pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        kube.call("POST", f"{release.path('pods', pod)}/eviction", eviction)

    def ready_replicas():
        return release.get("deployments", NAME)["status"].get("readyReplicas", 0)

    for name in ("system1", "system2"):
        add_node(kube, name, pool="system")
    two = {"replicaCount": 2}
    with running_aws() as aws, running_pods(release, {"AWS_ENDPOINT_URL": aws.url}) as kubelet:
        aws.client("s3").create_bucket(Bucket="maps")
        release.install(with_config(store="s3://maps") | two)
        old = kubelet.wait_for_replicas(2)
        assert nodes_of(release, "app.kubernetes.io/name=fabricmap") == ["system1", "system2"]
        wait_for(lambda: ready_replicas() == 2, "both to be ready")

        def has_rolled():
            assert ready_replicas() >= 2
            return len(kubelet.servers) == 2 and old.isdisjoint(kubelet.servers)

        with ThreadPoolExecutor() as pool:
            upgrade = pool.submit(
                release.install, with_config(store="s3://maps", schedule="2h") | two
            )
            wait_for(lambda: len(kubelet.servers) == 3 or upgrade.done(), "the roll to begin")
            add_node(kube, "new", tainted=True, rack="a")
            wait_for(has_rolled, "the roll to end", 120)
            upgrade.result()
        wait_for(lambda: is_released(kube, "new"), "the node that joined during the roll")

        budget = f"/apis/policy/v1/namespaces/{release.namespace}/poddisruptionbudgets/{NAME}"
        wait_for(lambda: kube.call("GET", budget)["status"]["currentHealthy"] == 2, "the budget")
        for name in ("system1", "system2"):  # a drain cordons them, so no replacement can start
            kube.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"unschedulable": True}})
        first, second = kubelet.servers
        evict(first)
        with pytest.raises(AssertionError, match="disruption budget"):
            evict(second)
