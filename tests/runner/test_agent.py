import json
import os
import signal
import subprocess

import pytest
from werkzeug import Request, Response

from fabricmap.runner.agent import AgentParams, NodeAgent
from tests.rigs import wait_for
from tests.rigs.rbac import rbac_objects
from tests.standins.kubelet import running_kubelet
from tests.standins.server import serving

INSTANCE, REGION, CLIQUE = (f"topograph.run/{key}" for key in ("instance", "region", "cluster-id"))
UUID = "5d1f3c52-8a0e-4b7c-9e21-0c6f4a7b1d01"


def metadata_of(kube, name="n1"):
    return kube.call("GET", f"/api/v1/nodes/{name}")["metadata"]


def annotations(kube, name="n1"):
    return metadata_of(kube, name).get("annotations", {})


@pytest.fixture
def agent(fabricmap, kube, monkeypatch):
    monkeypatch.setenv("NODE_NAME", "n1")
    return lambda *flags: fabricmap("agent", "--once", *flags)


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """Sets what the program does."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def become(script):
        (tmp_path / "draft").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "draft").chmod(0o755)
        (tmp_path / "draft").replace(tmp_path / "nvidia-smi")

    return become


def test_fills_gaps_on_its_own_node_and_writes_only_a_change(agent, kube):
    assert "no node 'n1'" in agent().err and kube.labels() == {}
    kube.add_node("n1", annotations={"theirs": "x"})
    kube.add_node("n2", annotations={INSTANCE: "i-2"}, provider_id="lambda://other")
    assert agent().status == 0
    assert annotations(kube) == {"theirs": "x", INSTANCE: "n1", REGION: "local"}
    assert annotations(kube, "n2") == {INSTANCE: "i-2"}
    assert agent() == (0, "", "")

    labels = {"topology.kubernetes.io/region": "west"}
    late = {"metadata": {"labels": labels}, "spec": {"providerID": "lambda://abc"}}
    kube.call("PATCH", "/api/v1/nodes/n1", late)
    agent()
    agent("--node", "n2")
    assert annotations(kube) == {"theirs": "x", INSTANCE: "abc", REGION: "west"}
    assert annotations(kube, "n2")[INSTANCE] == "i-2"


@pytest.mark.fault("B25")
@pytest.mark.parametrize(
    ("cloud", "document"),
    [
        ("nscale", {"meta": {"serverID": "s-1\n", "regionID": "r"}}),
        ("nebius", {"id": "s-1", "region": " r"}),
    ],
)
def test_asks_the_metadata_service_that_it_is_given(agent, kube, cloud, document):
    answers = ["{}", json.dumps(document), "<html>", '{"meta": 1}']

    @Request.application
    def service(request):
        assert cloud != "nebius" or request.headers["Metadata"] == "true"
        return Response(answers.pop(0))

    kube.add_node("n1")
    with serving(service) as url:
        flags = ("--cloud", cloud, "--imds-url", f"{url}/document")
        assert agent(*flags).status == 1 and annotations(kube) == {}
        assert agent(*flags).status == 0
        assert "answered HTML" in agent(*flags).err
        assert "its answer has no" in agent(*flags).err
    assert annotations(kube) == {INSTANCE: "s-1", REGION: "r"}


@pytest.mark.fault("A19", "B20", "C13")
def test_a_failing_nvidia_smi_keeps_the_last_clique(agent, kube, nvidia_smi):
    kube.add_node("n1")
    for script, status, clique in [
        ("echo driver not loaded; exit 9", 1, None),
        (f"echo '{UUID}, 1'; echo ' {UUID}, 1'", 0, f"{UUID}.1"),
        (f"echo '{UUID}, 2'; echo '{UUID}, 3'", 1, f"{UUID}.1"),
        (f"echo '{UUID}, 2'; exit 15", 1, f"{UUID}.1"),
        ("echo '00000000-0000-0000-0000-000000000000, 0'", 0, ""),
    ]:
        nvidia_smi(script)
        assert agent("--nvidia-smi", "local").status == status
        assert (annotations(kube).get(CLIQUE), annotations(kube)[INSTANCE]) == (clique, "n1")


def test_keeps_current_until_sigterm(kube, nvidia_smi, tmp_path):
    nvidia_smi(f"echo '{UUID}, 1'")
    command = ["fabricmap", "agent", "--node", "n1", "--nvidia-smi", "local", "--interval", "100ms"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "no node 'n1'" in process.stderr.readline()
            kube.add_node("n1")
            wait_for(lambda: annotations(kube).get(CLIQUE) == f"{UUID}.1", "the first clique")
            nvidia_smi(f"echo '{UUID}, 2'")
            wait_for(lambda: annotations(kube).get(CLIQUE) == f"{UUID}.2", "the second")
            # This one hangs for as long as the agent lives.
            nvidia_smi(f"touch {tmp_path}/hung; while kill -0 $PPID; do sleep 0.1; done")
            wait_for((tmp_path / "hung").exists, "nvidia-smi to hang")
            process.send_signal(signal.SIGTERM)
            assert process.wait(25) == 0
            assert len(process.stderr.readlines()) == 4  # one for each annotation written
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "set NODE_NAME"),
        (["--node", "a/b"], "should be a Kubernetes name"),
        (["--node", "a", "--cloud", "nscale"], "give both --cloud and --imds-url"),
        (["--node", "a", "--interval", "0s"], "--interval should be"),
        (["--node", "a", "--interval", "soon"], "is not a duration"),
    ],
)
def test_bad_flags_are_refused(fabricmap, monkeypatch, flags, words):
    monkeypatch.delenv("NODE_NAME", raising=False)
    done = fabricmap("agent", "--once", *flags)
    assert done.status == 2 and words in done.err


@pytest.fixture
def rights(kube):
    """Gives the context `app` what the agent says that it needs, and no more."""
    params = {"node": "n1", "nvidiaSmi": "device-plugin", "gpuOperatorNamespace": "default"}
    subjects = [{"kind": "User", "name": "app"}]
    roles = rbac_objects("agent", AgentParams.parse(params).needs(), subjects)
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": roles})
    kube.kubectl("create", "--validate=false", "-f", "-", stdin=manifest)
    yield
    kube.kubectl("delete", "-f", "-", stdin=manifest)


def test_runs_nvidia_smi_in_the_device_plugins_pod_on_its_own_node(kube, rights, tmp_path, request):
    params = {
        "cluster": {"context": "app"},
        "nvidiaSmi": "device-plugin",
        "gpuOperatorNamespace": "default",
        "devicePluginDaemonSet": "plugin",
    }
    told, runs = [], []
    gpu, cpu = (NodeAgent(AgentParams.parse(params | {"node": n}), told.append) for n in "gc")
    kube.add_node("g", labels={"gpu": "yes"})
    kube.add_node("c")
    wait_for(lambda: gpu.refresh() or "no DaemonSet default/plugin" in "".join(told), "the roles")

    labels = {"app": "plugin"}
    spec = {"containers": [{"name": "main", "image": "x"}], "nodeSelector": {"gpu": "yes"}}
    template = {"metadata": {"labels": labels}, "spec": spec}
    body = {"selector": {"matchLabels": labels}, "template": template}
    daemon_sets, pods = (
        "/apis/apps/v1/namespaces/default/daemonsets",
        "/api/v1/namespaces/default/pods",
    )
    kube.call("POST", daemon_sets, {"metadata": {"name": "plugin"}, "spec": body})
    request.addfinalizer(lambda: kube.call("DELETE", f"{daemon_sets}/plugin"))
    assert cpu.refresh() and annotations(kube, "c")[CLIQUE] == ""

    def run(pod, container, argv):
        runs.append((pod, container, argv[0]))
        return 0, f"{UUID}, {len(runs)}\n", ""

    kube.call("DELETE", "/api/v1/nodes/g")
    with running_kubelet(tmp_path, kube, run) as kubelet:
        kubelet.add_pod("elsewhere", "c", labels=labels)
        kubelet.add_pod("dead", "g", labels=labels, phase="Failed", node_labels={"gpu": "yes"})
        assert not gpu.refresh() and "no running pod on this node" in told[-1]
        kubelet.add_pod("first", "g", labels=labels)
        assert gpu.refresh(), told
        kube.call("DELETE", f"{pods}/first?gracePeriodSeconds=0")
        kubelet.add_pod("second", "g", labels=labels)
        assert not gpu.refresh() and gpu.refresh()
    assert runs == [("first", "main", "nvidia-smi"), ("second", "main", "nvidia-smi")]
    assert annotations(kube, "g")[CLIQUE] == f"{UUID}.2"
