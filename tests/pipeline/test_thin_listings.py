"""A cloud that has no GPU instance running, and one saved page of several, as targets see them."""

import json

import pytest

from fabricmap.discovery.asking import refuse_lost_topology
from fabricmap.engines.slurm.reading import read_loaded
from fabricmap.errors import Permanent
from fabricmap.graph import Finding, Graph, Instance
from tests.engines.slurm.support import BLOCK, Target, graph_of, slurm_engine
from tests.providers.test_listings import saved

pytest_plugins = ["tests.standins.aws.fixtures"]

PATH = ["nn-core", "nn-spine", "nn-leaf"]
LEAF = "fabric.topograph.run/tier-0"
ROWS = [f"n{number} l{number % 2}/s/r" for number in range(1, 5)]


def one_target(provider, params, engine, engine_params):
    return {
        "sources": {"cloud": {"provider": provider, "params": params}},
        "targets": {"out": {"source": "cloud", "engine": engine, "params": engine_params}},
    }


def paths_in(file):
    return {e["id"]: e["network_layers"] for e in json.loads(file.read_text())["instances"]}


@pytest.mark.fault("D17")
def test_a_head_node_alone_is_a_success_until_topology_is_lost(aws, stepper, tmp_path):
    out = tmp_path / "out.json"
    steps = stepper(one_target("aws", {}, "graph", {"topologyConfigPath": str(out)}))

    def head_after_a_tick():
        steps.advance(200)  # past the grace period
        steps.tick()
        return steps.records.head("cloud")

    aws.ec2.launch(None, kind="m5.large")
    head = head_after_a_tick()
    assert not head.failure and [each.kind for each in head.findings] == ["no-topology-at-all"]
    assert not steps.dispatcher.statuses()[0].causes

    gpu = aws.ec2.launch(PATH)[0]["InstanceId"]
    assert not head_after_a_tick().findings
    record = aws.ec2.records["us-east-1"].pop(gpu)
    for _ in range(2):
        assert "though these had it: ip-" in head_after_a_tick().failure.message
    assert paths_in(out)[gpu] == PATH[::-1]

    aws.ec2.records["us-east-1"][gpu] = record
    aws.ec2.terminate(gpu)
    assert not head_after_a_tick().failure and not head_after_a_tick().failure
    assert gpu not in paths_in(out) and not steps.dispatcher.statuses()[0].causes


@pytest.mark.fault("D17")
def test_silent_hosts_have_not_gone():
    login, before = Instance("login"), graph_of("gpu1 l")
    refuse_lost_topology(Graph.of([login]), before)
    silent = Graph.of([login], [Finding.about("unanswered", "no answer from", ["gpu1"])])
    with pytest.raises(Permanent, match="though these had it: gpu1"):
        refuse_lost_topology(silent, before)


@pytest.mark.fault("D17")
def test_a_system_pool_alone_is_a_success_with_a_second_source_too(kube, fabricmap):
    kube.add_node("system")
    labels = ("--provider", "kubernetes", "--set", "provider.topologyLabels=[rack]")
    second = "provider.accelerator={source: kubernetes-label, kubernetesLabel: {key: clique}}"
    for source in (("--provider", "dra"), labels, (*labels, "--set", second)):
        done = fabricmap("apply", *source, "--engine", "k8s")
        assert done.status == 0 and "no instance has any topology" in done.err, done


@pytest.mark.fault("D17")
@pytest.mark.parametrize("version", ["26.05", "24.11"])
def test_slurm_blocks_outlast_a_night_without_gpus(start_slurm, version):
    first = "BlockName=no-topology Nodes=n[1-5]\n"
    slurm = start_slurm("n[1-5]", first, version=version, SLURM_NODE_STATE="IDLE")
    params = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True}
    target = Target(slurm_engine(plugin=BLOCK, adopt=True, **params))
    night, day = graph_of("n5 -"), graph_of("n[1-2] l x", "n[3-4] l y", "n5 -")

    def blocks_after(graph):
        assert not target.publish(graph).hold
        return read_loaded("", slurm.run("scontrol", "show", "topology")).places

    assert set(blocks_after(night).values()) == {("no-topology",)}
    blocks, text = blocks_after(day), slurm.topology_file.read_text()
    assert blocks["n1"] == blocks["n2"] != blocks["n3"] and "BlockSizes=2" in text
    slurm.run("scontrol", "update", "NodeName=n[1-4]", "State=DOWN", "Reason=off")
    blocks_after(night)
    assert blocks_after(day) == blocks and slurm.topology_file.read_text() == text


@pytest.mark.fault("D21")
def test_a_page_keeps_the_rest_of_its_source(stepper, write, tmp_path):
    out, file = tmp_path / "out.json", write("saved.json", saved("aws", *ROWS))
    steps = stepper(one_target("aws", {"input": file}, "graph", {"topologyConfigPath": str(out)}))
    steps.tick()
    whole = paths_in(out)
    write("saved.json", saved("aws", "n1 new/s/r", more="t"))
    for _ in range(2):
        steps.advance(1000)
        steps.tick()
        assert paths_in(out) == whole | {"n1": ["new", "s", "r"]}
    write("saved.json", saved("aws", *ROWS[:3]))
    steps.tick()
    assert list(paths_in(out)) == ["n1", "n2", "n3"]


@pytest.mark.fault("D21")
def test_a_page_under_another_name_takes_no_label_and_no_record(kube, fabricmap, write, tmp_path):
    for row in ROWS:
        kube.add_node(row.split()[0])
    out = tmp_path / "out.json"
    whole = write("whole.json", saved("aws", *ROWS))
    page = write("page.json", saved("aws", *ROWS[:3], more="t"))
    for engine in (["k8s"], ["graph", "--set", f"engine.topologyConfigPath={out}"]):
        command = "apply", "--provider", "aws", "--engine", *engine, "--input"
        assert fabricmap(*command, whole).status == 0
        done = fabricmap(*command, page)
        assert ("only some of the pages" in done.out + done.err) == (engine == ["k8s"]), done
    assert kube.call("GET", "/api/v1/nodes/n4")["metadata"]["labels"][LEAF] == "l0"
    assert len(paths_in(out)) == 4
