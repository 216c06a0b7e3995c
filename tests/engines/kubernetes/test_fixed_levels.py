"""`levels` and `depth` through a changing fleet, and a change of label keys under a topology."""

import json

import pytest
import yaml

from fabricmap.errors import BadInput
from tests.engines.kubernetes.support import (
    CLIQUE,
    DOMAIN,
    HOST,
    TIER0,
    TIER1,
    TIER2,
    TIER3,
    Target,
    add_nodes,
    graph_of,
    set_labels,
    versions,
)
from tests.engines.kubernetes.test_schedulers import (
    GRAPH,
    LEVELS,
    PATHS,
    PLACES,
    SPANNING,
    add_user,
    each_engine,
    levels,
)
from tests.samples import model, one_target

ZONE = "topology.kubernetes.io/zone"
TIERS = [TIER3, TIER2, TIER1, TIER0]
NETWORK = {"b200": ["nn-a", "nn-b", "nn-c", "nn-d"], "p5": ["nn-a", "nn-b", "nn-c"]}


def fleet(*names):
    """As `aws ec2 describe-instance-topology` prints it."""
    listed = [{"InstanceId": f"i-{name}", "NetworkNodes": NETWORK[name]} for name in names]
    return json.dumps({"Instances": listed})


@pytest.mark.fault("D43")
@each_engine
def test_levels_stay_through_zero_nodes_and_any_mix(kube, crds, fabricmap, write, engine):
    source = {"provider": "aws", "params": {"input": write("ec2", fleet(*NETWORK)), "depth": 4}}
    targets = {
        "a-levels": {"source": "gpu", "engine": engine, "params": {"name": "t", "levels": TIERS}},
        "labels": {"source": "gpu", "engine": "k8s"},
    }
    file = write("config.yaml", {"sources": {"gpu": source}, "targets": targets})
    assert fabricmap("apply", "-c", file).status == 0
    assert levels(kube, engine) == [*TIERS, HOST]
    add_user(kube, engine)
    created = versions(kube, PATHS[engine])
    for names in (["b200"], ["b200", "p5"], ["p5"], []):
        kube.clear()
        add_nodes(kube, *names)
        if names:
            write("ec2", fleet(*names))
        result = fabricmap("apply", "-c", file)
        assert result.status == 0 and "held" not in result.out + result.err
        assert fabricmap("status", "-c", file, "--check").status == 0
        assert versions(kube, PATHS[engine]) == created
        for name, labels in kube.labels().items():
            leaf = {"b200": "nn-d", "p5": "nn-c-pad0"}[name]
            assert [labels[key] for key in TIERS] == ["nn-a", "nn-b", "nn-c", leaf]


@pytest.mark.fault("D43")
@each_engine
def test_a_topology_is_made_from_an_empty_graph(kube, crds, engine):
    assert "Set `levels`" in Target(engine, name="t").apply(graph_of()).plan.unused
    plan = Target(engine, name="t", levels=LEVELS).apply(graph_of()).plan
    assert (plan.hold, plan.unused, levels(kube, engine)) == ("", "", LEVELS)


def test_a_node_without_a_fixed_level_is_named_and_changes_nothing(kube, crds):
    mixed = graph_of(**PLACES, e="l2 s")
    add_nodes(kube, *PLACES, "e")
    target = Target("kai", name="t", levels=LEVELS)
    assert not target.apply(mixed).hold, "a new object need not wait for labels"
    Target("k8s").apply(mixed)
    result = target.apply(mixed)
    assert [(each.kind, each.nodes) for each in result.findings] == [("excluded", ("e",))]
    assert not result.hold and not result.plan.unused and levels(kube, "kai") == LEVELS


def test_a_level_is_added_only_once_its_labels_are_there(kube, crds):
    add_nodes(kube, *PLACES)
    target = Target("kueue", name="t", levels=[TIER0])
    target.apply(GRAPH)
    target.params["levels"] = [TIER1]
    assert f"waits for the label {TIER1}" in target.apply(GRAPH).hold
    Target("k8s").apply(GRAPH)
    assert not target.apply(GRAPH).hold
    assert levels(kube, "kueue") == [TIER1, HOST]


def test_a_level_that_no_node_has_is_unused(kube, crds):
    add_nodes(kube, *PLACES)
    target = Target("grove", name="t", levels=[ZONE, TIER0])
    assert f"no selected node has the label {ZONE}" in target.apply(GRAPH).plan.unused
    set_labels(kube, "a", {ZONE: "z"})
    assert not target.apply(GRAPH).plan.unused
    found = kube.call("GET", f"{PATHS['grove']}/t")["spec"]["levels"]
    assert [level["domain"] for level in found] == ["zone", "leaf", "host"]


def test_fixed_levels_that_do_not_nest_are_published_and_reported():
    output = Target("kueue", levels=LEVELS).render(SPANNING)
    assert [each["nodeLabel"] for each in yaml.safe_load(output.text)["spec"]["levels"]] == LEVELS
    assert [each.nodes for each in output.findings] == [("i-a", "i-b")]


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"levels": []}, "give 1 to 15"),
        ({"levels": [f"x/k{n}" for n in range(16)]}, "give 1 to 15"),
        ({"levels": [HOST, TIER0]}, "only be the last"),
        ({"levels": [TIER0, TIER0]}, "listed twice"),
        ({"levels": [TIER0, DOMAIN, TIER1]}, f"put {TIER1} before {TIER0}"),
        ({"levels": [TIER0], "omitLevels": [TIER1]}, "not both"),
        ({"levels": ["example.com/" + "k" * 60]}, "limit of 63"),
        ({"levels": ["fabricmap/leaf", "fabricmap/spine"]}, "put fabricmap/spine before"),
        *(
            pytest.param({key: [typed]}, f"did you mean {meant}", marks=pytest.mark.fault("E35"))
            for key, typed, meant in (
                ("levels", "fabric.topograph.run/teir-0", TIER0),
                ("levels", "fabric.topograf.run/tier-1", TIER1),
                ("levels", "fabricmap/leaves", "fabricmap/leaf"),
                ("levels", "kubernetes.io/hostnme", HOST),
                ("omitLevels", "accelerator.topograph.run/domian", DOMAIN),
            )
        ),
    ],
)
def test_bad_levels(params, words):
    with pytest.raises(BadInput, match=words):
        Target("grove", **params).engine()


@each_engine
@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"fabricLabels": ["x/leaf", "x/spine"]}, TIER0),
        ({"acceleratorLabel": "x/nvl"}, DOMAIN),
        ({"acceleratorDomainSourceLabel": CLIQUE}, DOMAIN),
    ],
)
def test_other_label_keys_take_no_level_from_a_topology_in_use(kube, crds, engine, change, key):
    add_nodes(kube, *PLACES, labels={CLIQUE: "c"})
    labels = Target("k8s")
    labels.apply(GRAPH)
    Target(engine, name="t").apply(GRAPH)
    user, before = add_user(kube, engine), kube.labels()
    labels.params = change
    assert key in labels.plan(GRAPH).hold + "".join(f.message for f in labels.plan(GRAPH).findings)
    hold = labels.apply(GRAPH, force=True).hold
    assert key in hold and " t (used by " in hold and "Give that topology the new keys" in hold
    assert all(before[name].items() <= now.items() for name, now in kube.labels().items())
    kube.call("DELETE", user)
    assert not labels.apply(GRAPH).hold
    assert key not in kube.labels()["a"]


def test_the_hold_ends_once_kueue_has_the_new_keys(kube, crds, fabricmap, write):
    add_nodes(kube, "n1", "n2")
    config = one_target(write("model.yaml", model(a="n[1-2]")), "k8s", {})
    config["targets"]["queue"] = {"source": "fabric", "engine": "kueue", "params": {"name": "t"}}
    file = write("config.yaml", config)
    fabricmap("apply", "-c", file)
    add_user(kube, "kueue")
    for name, state in (("out", "out: held"), ("queue", "out: current")):
        config["targets"][name]["params"]["fabricLabels"] = ["x/leaf", "x/spine"]
        write("config.yaml", config)
        for _ in range(2):
            fabricmap("apply", "-c", file)
            assert set(levels(kube, "kueue")) <= kube.labels()["n1"].keys()
        assert state in fabricmap("status", "-c", file).out
    assert levels(kube, "kueue") == ["x/spine", "x/leaf", DOMAIN, HOST]
    assert TIER0 not in kube.labels()["n1"]
