"""Follows docs/guides/kubernetes.md with the real helm, kubectl, API server and scheduler.

No kubelet runs here, so the chart's pod is a local process with the pod's arguments and token.
"""

import json
import shlex
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from tests.infra.chart.release import CHART, NAME, Release, documents, helm, one
from tests.rigs import wait_for
from tests.rigs.crds import install_crds
from tests.serving import running_serve
from tests.stories.guide import Guide

LEAF = "fabricmap/leaf"
LAYER = "topology.k8s.aws/network-node-layer-"
PODS = "/api/v1/namespaces/default/pods"
TOPOLOGIES = "/apis/kueue.x-k8s.io/v1beta2/topologies?fieldSelector=metadata.name=fabricmap"


class GuideRelease(Release):
    """The release in the namespace that the guide's own command creates."""

    def __init__(self, kube, folder):
        self.kube, self.namespace, self._folder = kube, NAME, folder


class Reader:
    """Types the guide's commands, and does the kubelet's part in between."""

    def __init__(self, kube, fabricmap, folder, stack):
        self.guide, self.release = Guide("kubernetes"), GuideRelease(kube, folder)
        self._kube, self._fabricmap, self._folder, self._pod = kube, fabricmap, folder, stack

    def type(self, expected):
        return self.run(self.guide.next_command(expected))

    def run(self, command):
        program, *args = shlex.split(command.replace("infra/chart", str(CHART)))
        if "exec" in args:
            assert args[:6] == ["-n", NAME, "exec", f"deploy/{NAME}", "--", "fabricmap"]
            return self._run_in_pod(args[6:], self._env)
        if program == "kubectl":
            # No controller here would finish the deletion of a namespace.
            return self._kube.kubectl(*args, *["--wait=false"] * (args[0] == "delete"))
        assert program == "helm"
        if args[0] == "test":
            pod = one(documents(self.release.helm("get", "hooks", args[1])), "Pod")
            args, env = self.release.process_of(pod)
            args = [arg.replace(f"http://{NAME}:49021", self._server.url) for arg in args]
            return self._run_in_pod(args, env)
        self._pod.close()
        args = [str(self._folder / arg) if arg == "values.yaml" else arg for arg in args]
        done = helm(*args, *["--no-hooks"] * (args[0] == "upgrade"), kube=self._kube)
        if args[0] != "uninstall":
            self._start_pod()
        return done.stdout

    def _start_pod(self):
        args, self._env = self.release.process_of(self.release.pod_of("deployments", NAME))
        file = Path(self._env["FABRICMAP_CONFIG"])
        changed = {
            "http": {"host": "127.0.0.1", "port": 0},
            "store": str(self._folder / "volume"),  # it outlives each pod
            "requestAggregationDelay": "500ms",
        }
        file.write_text(json.dumps(json.loads(file.read_text()) | changed))
        self._server = self._pod.enter_context(running_serve(*args, env=self._env))
        logged = self._server.logged
        wait_for(lambda: logged("published") or logged("compared"), "the pod's first refresh")

    def _run_in_pod(self, args, env):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in env.items():
                patch.setenv(name, value)
            done = self._fabricmap(*args)
        assert done.status == 0, done
        return done.out


@pytest.fixture
def reader(kube, fabricmap, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:
        yield Reader(kube, fabricmap, tmp_path, stack)


def add_node(kube, name, leaf, taints=()):
    labels = {"kubernetes.io/hostname": name, "node.kubernetes.io/instance-type": "p5.48xlarge"}
    if leaf:
        labels |= {f"{LAYER}1": "core", f"{LAYER}2": "spine", f"{LAYER}3": leaf}
    kube.add_node(name, labels=labels, gpus=8, taints=taints)


def start_pods(kube, job):
    """Do the Job controller's part, and return the nodes that the real scheduler chooses."""
    template, nodes = job["spec"]["template"], []
    for index in range(job["spec"]["parallelism"]):
        path = f"{PODS}/train-{index}"
        metadata = template["metadata"] | {"name": f"train-{index}"}
        kube.call("POST", PODS, {"metadata": metadata, "spec": template["spec"]})
        nodes.append(wait_for(lambda at=path: kube.call("GET", at)["spec"].get("nodeName"), path))
    return nodes


def test_a_reader_follows_the_guide_from_the_install_to_the_removal(kube, reader, write):
    guide = reader.guide

    def leaves():
        return "".join(labels.get(LEAF, "-") for _, labels in sorted(kube.labels().items()))

    def taints(node):
        return [
            t["key"] for t in kube.call("GET", f"/api/v1/nodes/{node}")["spec"].get("taints", ())
        ]

    install_crds(kube)
    for number, leaf in enumerate("abcabcabc", 1):
        add_node(kube, f"w{number}", leaf)
    before = kube.labels()

    values = guide.block("yaml", "observeOnly")
    write("values.yaml", values)
    reader.type("create namespace")
    reader.type("label namespace")
    reader.type("helm install")
    assert "w[1,4,7]: a < spine" in reader.type("fabricmap plan")
    assert "spine" in reader.type("fabricmap show")
    assert kube.labels() == before

    values = "".join(values.splitlines(keepends=True)[:-3])
    write("values.yaml", values)
    reader.type("helm upgrade")
    reader.type("helm test")
    assert reader.type("get nodes").splitlines()[1].split()[-3:] == ["spine", "a", "node-w1"]
    assert leaves() == "abcabcabc"
    reader.type("fabricmap doctor")

    write("job.yaml", guide.block("yaml", "kind: Job"))
    reader.type("apply -f job.yaml")
    nodes = start_pods(kube, yaml.safe_load(guide.block("yaml", "kind: Job")))
    assert len(set(nodes)) == 3 and len({kube.labels()[node][LEAF] for node in nodes}) == 1
    assert "1, the fewest possible" in reader.type("fabricmap explain")
    reader.type("delete -f job.yaml")

    # The additions for Kueue and for autoscaling share one upgrade.
    values = yaml.safe_load(values + guide.block("yaml", "engine: kueue"))
    values["engine"]["params"] |= yaml.safe_load(guide.block("yaml", "startupTaint"))
    taint = values["engine"]["params"]["startupTaint"]["key"]
    write("values.yaml", values)
    write("flavor.yaml", guide.block("yaml", "kind: ResourceFlavor"))
    reader.type("helm upgrade")
    reader.type("helm test")
    reader.type("apply -f flavor.yaml")
    (topology,) = kube.call("GET", TOPOLOGIES)["items"]
    assert topology["spec"]["levels"][1] == {"nodeLabel": LEAF}
    assert "fabricmap" in reader.type("get topologies")

    add_node(kube, "x1", "d", [taint])
    add_node(kube, "x2", None, [taint])
    wait_for(lambda: leaves() == "abcabcabcd-" and not taints("x1"), "the new node's labels")
    assert taints("x2") == [taint]
    with pytest.raises(AssertionError, match="not found"):  # for the other nodes, as the guide says
        reader.type("taint nodes")
    assert taints("x2") == []

    kube.call("PATCH", "/api/v1/nodes/w1", {"metadata": {"labels": {f"{LAYER}3": "b"}}})
    wait_for(lambda: leaves() == "bbcabcabcd-", "the moved node's label")
    assert "k8s: current" in reader.type("fabricmap status")
    assert "write" in reader.type("fabricmap history")
    reader.type("fabricmap rollback")
    wait_for(lambda: leaves() == "abcabcabcd-", "the previous labels")
    reader.type("rollback --release")
    wait_for(lambda: leaves() == "bbcabcabcd-", "the latest labels")

    reader.type("delete -f flavor.yaml")
    reader.type("fabricmap unpublish")
    assert kube.labels()["w2"] == before["w2"] and set(leaves()) == {"-"}
    assert kube.call("GET", TOPOLOGIES)["items"] == []
    reader.type("helm uninstall")
    reader.type("delete namespace")
    assert guide.remaining == []
