import json

import pytest

from fabricmap import registry
from tests.samples import DOMAIN, model

MODEL = f"""
switches:
  1: {{switches: [010, no], labels: {{topology.kubernetes.io/region: eu, owner: ops}}}}
  010: {{annotations: {{{DOMAIN}: " d1"}}}}
blocks:
- {{switch: 010, nodes: ["a[08-09]"], labels: {{owner: lab}}}}
- {{switch: no, nodes: [7], annotations: {{accelerator.topology.test/sub-domain: ignored}}}}
- {{nodes: [login]}}
"""


@pytest.fixture
def instances(fabricmap, write):
    def render(content, *flags):
        path = write("model.yaml", content)
        result = fabricmap("render", *flags, "--provider=test", "--input", path, "--engine=graph")
        assert result.status == 0, result.err
        return {each.pop("id"): each for each in json.loads(result.out)["instances"]}

    return render


@pytest.mark.fault("A13")
def test_ids_stay_as_typed_and_the_nearest_label_wins(instances):
    region = "topology.kubernetes.io/region"
    found = instances(MODEL)
    assert list(found) == ["i-7", "i-a08", "i-a09", "i-login"]
    assert found["i-a08"] == {
        "network_layers": ["010", "1"],
        "labels": {"accelerator.topograph.run/domain": "d1", "owner": "lab", region: "eu"},
    }
    assert found["i-7"]["labels"] == {"owner": "ops", region: "eu"}
    assert found["i-login"] == {"network_layers": None, "labels": {region: "none"}}


@pytest.mark.parametrize(("tiers", "layers"), [(1, ["010"]), (5, ["010"])])
def test_trimming_keeps_the_leaf(instances, tiers, layers):
    assert (
        instances(MODEL, f"--set=provider.trimTiers={tiers}")["i-a08"]["network_layers"] == layers
    )


def test_nodes_filter_the_test_provider_and_name_a_simulated_cloud(fabricmap, write):
    nodes = [{"region": "r", "instances": {"i-n1": "gpu1", "i-gone": "gpu2"}}]
    flags = [write("request.json", {"nodes": nodes}), "--input", write("m", model(leaf="n[1-2]"))]
    graph = fabricmap("render", *flags, "--provider=test", "--engine=graph").out
    assert [each["id"] for each in json.loads(graph)["instances"]] == ["i-n1"]
    assert "Nodes=n[1-2]" in fabricmap("render", *flags, "--provider=test", "--engine=slurm").out
    cloud = fabricmap("render", *flags, "--provider=aws-sim", "--engine=slurm")
    assert "leaf Nodes=gpu1\n" in cloud.out and "no-topology Nodes=gpu2\n" in cloud.out
    assert "the source does not know these nodes: gpu2" in cloud.err


@pytest.mark.parametrize(("name", "size"), [("small-tree.yaml", 8), ("medium", 64), ("nvl72", 72)])
def test_built_in_models(fabricmap, name, size):
    flags = ["--provider=test", "--engine=graph", f"--set=provider.modelFileName={name}"]
    assert len(json.loads(fabricmap("render", *flags).out)["instances"]) == size


DEEP = {"switches": {f"s{n}": {"switches": [f"s{n + 1}"]} for n in range(40)}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "model.yaml: is empty"),
        ("blocks:\n- nodes: [a]\n- nodes: [a]\n", "line 3: blocks[1].nodes: node 'a' is listed"),
        ("blocks:\n- nodes: [a]\n  swich: s\n", "line 3: blocks[0].swich: unknown key"),
        ("blocks:\n- {switch: s, nodes: [a]}\n", "unknown switch 's'"),
        ("switches: {s: }\nblocks: [{nodes: [a]}]", "switches.s: should be a mapping"),
        ("blocks: [{nodes: ['n[1-99999999999]']}]", "limit of 500,000 nodes"),
        ("blocks: [{nodes: ['n[1-300000]', 'm[1-300000]']}]", "limit of 500,000 nodes"),
        ('blocks: [{nodes: ["a\\nInclude x"]}]', "control character"),
        ("blocks: [{nodes: [a]}]", "no instance has any topology"),
        ("switches: {a: {switches: [a]}}\nblocks: [{nodes: [n]}]", "cycle"),
        ("switches: {a: {switches: [c]}, b: {switches: [c]}}\nblocks: [{nodes: [n]}]", "also a"),
        (DEEP | {"blocks": [{"nodes": ["n"]}]}, "limit of 32 tiers"),
    ],
    ids=range(12),
)
def test_a_bad_model_is_refused_with_its_place(fabricmap, write, content, message):
    path = write("model.yaml", content)
    status, out, err = fabricmap("render", "--provider=test", "--input", path, "--engine=graph")
    assert (status, out) == (2, "")
    assert path in err and message in err


@pytest.mark.fault("B36")
def test_one_registry_names_every_provider(fabricmap):
    err = fabricmap("render", "--provider=infinband", "--engine=graph").err
    assert "did you mean 'infiniband'" in err
    assert all(name in err for name in registry.installed("provider"))
