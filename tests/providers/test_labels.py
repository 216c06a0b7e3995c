import json
from hashlib import sha256

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from fabricmap.backends.context import Context
from fabricmap.backends.kubernetes.params import NodeMetadata
from fabricmap.errors import BadInput, Permanent, Transient
from fabricmap.graph.names import is_label_value
from fabricmap.inputs.params import Need
from fabricmap.inputs.text import Text
from fabricmap.plugin.provider import Scope
from fabricmap.providers.labels import (
    AwsLabelsProvider,
    CoreWeaveProvider,
    CrusoeProvider,
    DraProvider,
    KubernetesProvider,
    NodeLabelsProvider,
)
from tests.providers.cabling import parsed

CLIQUE = "nvidia.com/gpu.clique"
RACK_ZONE = {"topologyLabels": ["rack", "zone"]}


def node(name, labels, **metadata):
    return {"kind": "Node", "metadata": {"name": name, "labels": labels, **metadata}}


def make(provider, context=None, **params):
    return provider(provider.Params.parse(params), context or Context())


def parse(provider, *nodes, **params):
    return make(provider, **params).parse(Text("nodes.json", json.dumps({"items": nodes})))


def paths(graph):
    return {each.names[0]: each.path for each in graph.instances}


def test_ids_are_the_ones_that_topograph_writes():
    long = "r" * 29 + "-and-more"
    nodes = node("a", {"rack": "r1", "zone": "z1"}), node("b", {"rack": long, "zone": "z1"})
    found = paths(parse(KubernetesProvider, *nodes, **RACK_ZONE))
    assert found["a"] == ("r1-4073b04df2e06e617811771ae7b1ee78", "z1")  # printf r1/z1 | sha256sum
    assert found["b"][0][:-32] == "r" * 29 + "-"


def test_k8s_node_labels_keeps_topographs_ids_and_rules():
    rack = "switch_r1-0e0a7233e6bf5c7fcd1416067a625a32"  # printf 'r1/z1#0' | sha256sum
    nodes = [
        node("a", {"rack": "r1", "zone": "z1"}),
        node("long", {"rack": "r" * 22 + "-and-more", "zone": "z1"}),
        node("odd", {"rack": "unknown", "zone": "z1"}),
        node("half", {"zone": "z1"}),
    ]
    found = paths(parse(NodeLabelsProvider, *nodes, **RACK_ZONE))
    assert found["a"] == (rack, f"switch_z1-{sha256(b'z1#0').hexdigest()[:32]}")
    assert found["long"][0][:-32] == f"switch_{'r' * 22}-"
    assert found["odd"][0].startswith("switch_unknown-") and found["half"] == ()
    nodes.append(node("b", {}, annotations={"topograph.run/instance": rack}))
    taken = paths(parse(NodeLabelsProvider, *nodes, **RACK_ZONE))
    assert taken["a"][0] == f"switch_r1-{sha256(b'r1/z1#1').hexdigest()[:32]}"


def test_k8s_node_labels_fails_when_no_node_is_usable(kube):
    provider = make(NodeLabelsProvider, **RACK_ZONE)
    assert provider.discover(Scope()).instances == ()
    kube.add_node("half", labels={"zone": "z1"})
    with pytest.raises(Transient, match="no selected node has all of the labels rack, zone"):
        provider.discover(Scope())


def test_aws_labels_gives_the_switches_of_the_aws_provider_without_aws(kube):
    layers = {"b200": ["nn-a", "nn-b", "nn-c", "nn-d"], "p5": ["nn-a", "nn-b", "nn-c"], "cpu": []}
    for name, switches in layers.items():
        labels = {f"topology.k8s.aws/network-node-layer-{n + 1}": s for n, s in enumerate(switches)}
        labels |= (
            {"topology.k8s.aws/ultraserver-id": "u-1", CLIQUE: "c.1"} if name == "b200" else {}
        )
        kube.add_node(name, provider_id=f"aws:///z/i-{name}", labels=labels)
    provider = make(AwsLabelsProvider)
    graph = provider.discover(Scope())
    listed = [{"InstanceId": f"i-{name}", "NetworkNodes": path} for name, path in layers.items()]
    from_ec2 = parsed("aws", json.dumps({"Instances": listed}))
    assert [(i.id, i.path) for i in graph.instances] == [(i.id, i.path) for i in from_ec2.instances]
    assert [instance.domain for instance in graph.instances] == ["u-1", "", ""]
    assert graph.findings == () and Need.AWS not in dict(provider.params.needs())


VALUES = st.sampled_from(["1", "2", "1-1", "1.1", "x" * 63, "x" * 62 + "y"])


@pytest.mark.fault("C8", "C21")
@given(st.lists(st.tuples(VALUES, VALUES, VALUES), min_size=1, max_size=8), st.randoms())
def test_a_switch_is_its_value_with_all_above_it(rows, random):
    nodes = [node(f"n{i}", dict(zip("abc", row, strict=True))) for i, row in enumerate(rows)]
    graph = parse(KubernetesProvider, *nodes, topologyLabels=list("abc"))
    assert len(graph.parents) == len({row[tier:] for row in rows for tier in range(3)})
    assert all(map(is_label_value, graph.parents))
    random.shuffle(nodes)
    assert parse(KubernetesProvider, *nodes, topologyLabels=list("abc")) == graph


@pytest.mark.fault("E26")
def test_a_node_keeps_the_tiers_that_it_has_labels_for():
    shallow = [node(f"p5-{n}", {"b": "leaf", "c": "top"}) for n in (1, 2)]
    deep = node("b200", {"a": "1", "b": "spine", "c": "top"})
    unlabelled = [node(f"new{n}", {"b": "spine", "c": "top"}) for n in (1, 2)]
    found = paths(parse(KubernetesProvider, *shallow, deep, *unlabelled, topologyLabels=[*"abc"]))
    assert found["p5-1"] == found["p5-2"] and found["p5-1"][1:] == ("top",)
    assert found["new1"][1:] == found["new2"][1:] == found["b200"][1:]
    assert len({found[name][0] for name in ("new1", "new2", "b200")}) == 3


@pytest.mark.fault("B30")
def test_a_missing_label_is_a_finding_or_fails_the_run():
    nodes = [node("a", {"rack": "r", "zone": "z"}), node("b1", {"rack": "r"}), node("b2", None)]
    graph = parse(KubernetesProvider, *nodes, **RACK_ZONE)
    assert paths(graph)["b2"] == () and set(paths(graph)["b1"]).isdisjoint(paths(graph)["a"])
    messages = [
        finding.without_advice for finding in graph.findings if finding.kind == "unlabelled"
    ]
    assert messages == ["label rack is missing: b2", "label zone is missing: b1"]
    with pytest.raises(BadInput, match="label rack is missing on b2; label zone is missing on b1"):
        parse(KubernetesProvider, *nodes, **RACK_ZONE, onMissingLabel="fail")


def crusoe(name, pod, partition, created=None):
    labels = {"crusoe.ai/pod.id": pod, "crusoe.ai/ib.partition.id": partition}
    return node(name, {k: v for k, v in labels.items() if v}, creationTimestamp=created)


def test_crusoe_keeps_its_own_ids_and_a_newcomer_renames_nothing():
    old = [crusoe("a", "p", "ib2", "2026-01-01T00:00:00Z"), crusoe("cpu", "p", None)]
    before = paths(parse(CrusoeProvider, *old))
    assert before == {"a": ("p", "ib2", "crusoe"), "cpu": ("cpu-pod", "cpu-partition", "crusoe")}
    later = "2026-02-01T00:00:00Z"
    new = [crusoe("b", "p", "ib1", later), crusoe("c", "ib2", "crusoe", later)]
    graph = parse(CrusoeProvider, *new, *old)
    assert before.items() <= paths(graph).items()
    assert len(graph.parents) == 9


@pytest.mark.fault("B28")
def test_coreweave_tells_halls_apart_and_needs_no_superpod():
    def weave(name, prefix="ib", **labels):
        tiers = {"leafgroup": "1", "superpod": "1", "fabric": "F"} | labels
        extra = {"node.coreweave.cloud/datahall": tiers.pop("hall", "")}
        extra["ds.coreweave.com/nvlink.domain"] = f"nvl-{name}"
        return node(name, {f"{prefix}.coreweave.cloud/{k}": v for k, v in tiers.items()} | extra)

    nodes = [weave("a"), weave("b", "backend"), weave("c", hall="dh1"), weave("d", hall="dh2")]
    graph = parse(CoreWeaveProvider, *nodes, weave("e", superpod=""), weave("f", fabric=""))
    found = paths(graph)
    assert found["a"] == found["b"] and len({found[name][0] for name in "acde"}) == 4
    assert found["c"][1:] == found["a"][1:] and found["e"][2:] == ("F",) and found["f"] == ()
    assert graph.by_id["f"].domain == "nvl-f"


@pytest.mark.fault("A19", "B3", "B19", "C10")
def test_dra_reads_cliques():
    zero = node("z", {CLIQUE: "00000000-0000-0000-0000-000000000000.0", "own": "mine"})
    graph = parse(DraProvider, node("a", {CLIQUE: " u.1"}), node("b", {CLIQUE: "u.2"}), zero)
    assert [(each.path, each.domain) for each in graph.instances] == [
        ((), "u.1"),
        ((), "u.2"),
        ((), ""),
    ]
    with pytest.raises(BadInput, match=f"no node has a place: label {CLIQUE} holds a placeh"):
        parse(DraProvider, zero)
    own = {"source": "kubernetes-label", "kubernetesLabel": {"key": "own"}}
    assert parse(DraProvider, zero, accelerator=own).by_id["z"].domain == "mine"


def test_nodes_that_share_an_instance_id_go_by_name():
    same = {"topograph.run/instance": "i-1"}
    graph = parse(DraProvider, *(node(name, {CLIQUE: "u.1"}, annotations=same) for name in "ab"))
    assert list(graph.by_id) == ["a", "b"] and graph.findings[0].nodes == ("a", "b")


def test_yaml_and_a_single_node_read_alike():
    one = node("a", {"rack": "010", "zone": "no"})
    provider = make(KubernetesProvider, **RACK_ZONE)
    typed = "$ kubectl get nodes -o yaml\n" + yaml.safe_dump({"items": [one]}).replace("'", "")
    graph = parse(KubernetesProvider, one, **RACK_ZONE)
    assert provider.parse(Text("f", typed)) == provider.parse(Text("f", json.dumps(one))) == graph


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ({"items": []}, "lists no node"),
        ({"items": 3}, "lists no node"),
        ({"a": 1}, "item 1: metadata: Field required"),
        ([{**node("a", {}), "kind": "Pod"}], "item 1: kind"),
        ([node("a", {CLIQUE: ["x"]})], "labels.nvidia.com/gpu.clique"),
        ([node("a", {}) | {"status": {"addresses": [1]}}], "should be an object"),
        ([node("a", {}), node("a", {CLIQUE: "u"})], "listed twice"),
        ([node("a", {CLIQUE: "u"}, deletionTimestamp="now")], "leaves none"),
    ],
)
def test_a_file_of_another_shape_is_refused(document, words):
    with pytest.raises(BadInput, match=f"f: .*{words}"):
        make(DraProvider).parse(Text("f", json.dumps(document)))


@pytest.mark.parametrize("keys", [None, [], ["a", "a"], ["no key"], "rack"])
def test_bad_topology_labels_are_refused(keys):
    with pytest.raises(BadInput, match="topologyLabels"):
        make(KubernetesProvider, topologyLabels=keys)


def test_needs_and_watched_labels():
    accelerator = {"source": "kubernetes-label", "kubernetesLabel": {"key": "own"}}
    params = make(
        KubernetesProvider,
        **RACK_ZONE,
        nodeSelector={"gpu": "yes"},
        cluster={"kubeconfig": "k"},
        accelerator=accelerator,
    ).params
    assert params.watched_labels() == ["rack", "zone", "gpu", "own"]
    assert params.accelerator.cluster == params.cluster
    assert set(params.needs()) == {
        (Need.EXTRA, "k8s"),
        (Need.CLUSTER, "k"),
        (Need.RBAC, "/nodes:list"),
    }
    assert list(make(DraProvider, input="f").params.needs()) == [(Need.READ, "f")]


@pytest.mark.fault("B3", "B17", "C9")
def test_a_live_cluster_gives_what_its_saved_nodes_give(kube):
    params = {**RACK_ZONE, "nodeSelector": {"gpu": "yes"}, "requireReady": True}
    context = Context(
        node_metadata=NodeMetadata.parse({"region": {"type": "label", "key": "zone"}})
    )
    provider = make(KubernetesProvider, context, **params)
    assert provider.discover(Scope()).instances == ()
    kube.add_node("bare", labels={"gpu": "yes"})
    assert [finding.without_advice for finding in provider.discover(Scope()).findings] == [
        "label rack is missing: bare"
    ]

    labels = {"rack": "r1", "zone": "z1", "gpu": "yes"}
    kube.add_node("w1", labels=labels, provider_id="crusoe://i-1", address="10.0.0.1")
    kube.add_node("other", labels=labels | {"gpu": "no"})
    kube.add_node("down", labels=labels)
    kube.call("PATCH", "/api/v1/nodes/down/status", {"status": {"conditions": None}})
    kube.call("PATCH", "/api/v1/nodes/w1", {"spec": {"unschedulable": True}})
    graph = provider.discover(Scope())
    assert list(graph.by_id) == ["bare", "i-1"]
    worker = graph.by_id["i-1"]
    assert (worker.names, worker.addresses, worker.region) == (("w1",), ("10.0.0.1",), "z1")
    for form in ("json", "yaml"):
        assert provider.parse(Text("f", kube.kubectl("get", "nodes", "-o", form))) == graph

    strict = make(KubernetesProvider, context, **params, onMissingLabel="fail")
    assert strict.discover(Scope({"z1": {"i-1": "w1"}})).instances == graph.instances
    with pytest.raises(Permanent, match="missing on bare"):
        strict.discover(Scope())
    with pytest.raises(Permanent, match="list.*nodes|nodes.*list"):
        make(DraProvider, cluster={"context": "app"}).discover(Scope())
