import re
import shlex

import pytest
import yaml

from tests.rigs import PROJECT

MODEL = """
switches:
  top: {switches: [leaf], labels: {topology.kubernetes.io/region: west, rack: 1e3, spare: y}}
blocks:
  - {switch: leaf, nodes: ["GPU_[1-2]"], annotations: {accelerator.topology.test/domain: d}}
"""


def test_the_api_server_takes_the_manifest(fabricmap, kube, write):
    done = fabricmap("kwok-nodes", "-model", write("m.yaml", MODEL), "-gpus", 8, "--cpu", "500m")
    kube.kubectl("create", "--validate=false", "-f", "-", stdin=done.out)
    node = kube.call("GET", "/api/v1/nodes/gpu-2")
    fake = {"kwok.x-k8s.io/node": "fake"}
    assert node["metadata"]["labels"] == fake | {
        "kubernetes.io/hostname": "gpu-2",
        "topology.kubernetes.io/region": "west",
        "rack": "1e3",
        "spare": "y",
    }
    assert node["metadata"]["annotations"] == fake | {
        "topograph.run/instance": "i-GPU_2",
        "topograph.run/region": "west",
        "accelerator.topology.test/domain": "d",
    }
    assert {"nvidia.com/gpu": "8", "cpu": "500m"}.items() <= node["status"]["allocatable"].items()


def test_the_recipe_labels_every_node(fabricmap, kube, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```sh\n(.*?)```", (PROJECT / "docs/kwok.md").read_text(), re.DOTALL)
    for program, *args in map(shlex.split, blocks[1].splitlines()):
        if program == "kubectl":
            table = kube.kubectl(*args)
        else:
            assert fabricmap(*args).status == 0
    nodes = yaml.safe_load((tmp_path / "nodes.yaml").read_text())["items"]
    labels = kube.labels()
    assert len(labels) == len(nodes) > 1
    for each in labels.values():
        assert each["fabric.topograph.run/tier-0"] in table
        assert each["accelerator.topograph.run/domain"] in table


@pytest.mark.parametrize(
    ("block", "flags", "words"),
    [
        ({"nodes": ["A_1", "a-1"]}, [], "'A_1' and 'a-1' are both Node 'a-1'"),
        ({"nodes": ["__"]}, [], "cannot be made the name of a Node"),
        ({"nodes": ["a"], "labels": {"k": "two words"}}, [], "is not a Kubernetes label"),
        ({"nodes": ["a"]}, ["--memory", "1 GB"], "--memory should be a quantity"),
        ({"nodes": ["a"]}, ["--gpus=-1"], "--gpus should be 0 or more"),
        ({"nodes": ["a"]}, ["--gpu-resource-name", "gpu"], "DOMAIN/NAME"),
        ({"nodes": ["a"]}, ["--output", "."], "Is a directory"),
    ],
)
def test_refuses_what_kubernetes_would(fabricmap, write, block, flags, words):
    done = fabricmap("kwok-nodes", "--model", write("m.yaml", {"blocks": [block]}), *flags)
    assert (done.status, done.out) == (2, "") and words in done.err
