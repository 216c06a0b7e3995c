"""`levelLabels`: one spine, leaf and domain for every kind of node."""

import pytest

from tests.engines.kubernetes.support import CLIQUE, HOST, TIER0, Target, add_nodes, graph_of
from tests.engines.kubernetes.test_fixed_levels import NETWORK, fleet
from tests.engines.kubernetes.test_schedulers import add_user, each_engine, levels
from tests.samples import model, one_target

KEYS = SPINE, LEAF, DOMAIN = ["fabricmap/spine", "fabricmap/leaf", "fabricmap/domain"]


def level_labels(kube):
    return {node: [labels.get(key) for key in KEYS] for node, labels in kube.labels().items()}


@pytest.mark.fault("E40")
@pytest.mark.parametrize("depth", [None, 4, 6])
def test_they_name_real_switches_whatever_the_depth(kube, fabricmap, write, depth):
    add_nodes(kube, *NETWORK)
    source = {"provider": "aws", "params": {"input": write("ec2", fleet(*NETWORK)), "depth": depth}}
    target = {"source": "gpu", "engine": "k8s"}
    config = {"sources": {"gpu": source}, "targets": {"labels": target}}
    fabricmap("apply", "-c", write("config.yaml", config))
    before = kube.labels()
    assert not any(LEAF in labels for labels in before.values())
    target["params"] = {"levelLabels": True}
    assert fabricmap("apply", "-c", write("config.yaml", config)).status == 0
    assert level_labels(kube) == {
        "b200": ["nn-c", "nn-d", "node-b200"],
        "p5": ["nn-b", "nn-c", "node-p5"],
    }
    assert all(before[node].items() <= labels.items() for node, labels in kube.labels().items())


def test_what_each_kind_of_place_gives(kube):
    add_nodes(kube, "rack", "flat", "nvlinkonly", "unknown")
    add_nodes(kube, "clique", labels={CLIQUE: "c.1"})
    graph = graph_of(rack="l s core / d", flat="only", nvlinkonly="/ e", clique="l s core / d")
    params = {"acceleratorDomainSourceLabel": CLIQUE, "fabricLabels": ["x/leaf"]}
    Target("k8s", levelLabels=True, **params).apply(graph)
    assert level_labels(kube) == {
        "rack": ["s", "l", "d"],
        "clique": ["s", "l", "c.1"],
        "flat": ["only", "only", "node-flat"],
        "nvlinkonly": [None, None, "e"],
        "unknown": [None, None, None],
    }


@each_engine
def test_one_topology_holds_nodes_with_and_without_nvlink_and_keeps_its_labels(kube, crds, engine):
    add_nodes(kube, "a", "b", "c")
    graph = graph_of(a="l1 s / d", b="l1 s / d", c="l2 s")
    labels = Target("k8s", levelLabels=True)
    labels.apply(graph)
    result = Target(engine, name="t", levels=KEYS).apply(graph)
    assert [finding for finding in result.findings if finding.kind != "no-flavor"] == []
    assert levels(kube, engine) == [*KEYS, HOST] and not result.plan.unused
    user, labels.params = add_user(kube, engine), {}
    assert LEAF in labels.apply(graph).hold and LEAF in kube.labels()["a"]
    kube.call("DELETE", user)
    labels.apply(graph)
    assert LEAF not in kube.labels()["a"] and TIER0 in kube.labels()["a"]


def test_check_refuses_levels_that_no_target_writes(fabricmap, write):
    config = one_target(write("model.yaml", model(a="n1")), "k8s", {})
    config["targets"]["queue"] = {"source": "fabric", "engine": "kueue", "params": {"levels": KEYS}}
    refused = fabricmap("check", "-c", write("config.yaml", config))
    assert refused.status == 2 and "set `levelLabels: true`" in refused.err
    config["targets"]["out"]["params"] = {"levelLabels": True}
    assert fabricmap("check", "-c", write("config.yaml", config)).status == 0
