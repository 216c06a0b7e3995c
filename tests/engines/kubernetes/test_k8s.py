import json
from dataclasses import replace

import pytest
from werkzeug import Response

from fabricmap.backends.clock import Deadline
from fabricmap.errors import BadInput, OutOfTime, Permanent
from fabricmap.inputs.params import Need
from tests.engines.kubernetes.support import (
    CLIQUE,
    DOMAIN,
    HOST,
    SUBDOMAIN,
    TIER0,
    TIER1,
    TIER2,
    Target,
    add_nodes,
    changed,
    graph_of,
    losing,
    set_labels,
    versions,
)

NODES = "/api/v1/nodes"
OLD = "network.topology.nvidia.com/"
PLACES = {"a": "l1 s1 c / d1 r1", "b": "l1 s1 c / d1", "c": "l2 s1 c"}
GRAPH = graph_of(**PLACES)
LABELS = {
    "a": {TIER0: "l1", TIER1: "s1", TIER2: "c", DOMAIN: "d1", SUBDOMAIN: "r1"},
    "b": {TIER0: "l1", TIER1: "s1", TIER2: "c", DOMAIN: "d1"},
    "c": {TIER0: "l2", TIER1: "s1", TIER2: "c"},
}
TEN = [f"n{number}" for number in range(10)]


def labels(kube):
    return {
        name: {key: value for key, value in pairs.items() if key != HOST}
        for name, pairs in kube.labels().items()
    }


@pytest.mark.fault("B17", "B32")
def test_labels_by_instance_id_and_then_only_lists(kube, front):
    add_nodes(kube, *PLACES, "cpu")
    target = Target("k8s")
    result = target.apply(GRAPH)
    assert labels(kube) == LABELS | {"cpu": {}}
    assert list(result.output.unplaced) == ["cpu"]
    assert target.changes[0] == ("add", "node", "a", "", "l1 < s1 < c, domain d1, sub-domain r1")
    front.calls.clear()
    target.apply(GRAPH)
    assert front.calls == [("GET", NODES)]


def test_labels_as_topograph_leaves_them_need_no_change(kube):
    long_id = "ocid1.computelocalblock.oc1.iad." + "a" * 60
    for name, pairs in LABELS.items():
        add_nodes(kube, name, labels=pairs)
    kube.add_node(
        "w", annotations={"topograph.run/instance": "i-d"}, labels={TIER0: "xfa8600c9120d4951"}
    )
    assert Target("k8s").plan(graph_of(**PLACES, d=long_id)).changes == ()


@pytest.mark.fault("A16", "B1")
def test_only_wrong_nodes_are_written_and_only_our_labels_go(kube):
    add_nodes(kube, *PLACES, labels={"team": "ml"})
    target = Target("k8s")
    target.apply(GRAPH)
    before = versions(kube, NODES)
    target.apply(graph_of(a="l9", b=PLACES["b"]))
    assert changed(before, versions(kube, NODES)) == {"a", "c"}
    assert labels(kube)["a"] == {TIER0: "l9", "team": "ml"}
    assert labels(kube)["c"] == {"team": "ml"}


@pytest.mark.fault("A21")
def test_renamed_and_early_keys_go(kube):
    theirs = {OLD + "lpu-pod": "p", OLD + "leaf": "kept"}
    add_nodes(
        kube, "b", labels={OLD + "tier-0": "x", OLD + "accelerator": "y", TIER1: "z", **theirs}
    )
    target = Target(
        "k8s", fabricLabels=["x.io/rack"], acceleratorLabel="x.io/nvl", keepLabels=[OLD + "leaf"]
    )
    target.apply(GRAPH)
    assert labels(kube)["b"] == {"x.io/rack": "l1", "x.io/nvl": "d1", **theirs}
    target.params = {"fabricLabels": ["y.io/rack"], "keepLabels": [OLD + "leaf", "x.io/nvl"]}
    assert not losing(target.plan(GRAPH))
    target.apply(GRAPH)
    assert labels(kube)["b"]["x.io/nvl"] == "d1"
    target.params["keepLabels"].pop()
    target.apply(GRAPH)
    assert labels(kube)["b"] == {"y.io/rack": "l1", DOMAIN: "d1", **theirs}
    assert target.owned["keys"] == {"y.io/rack": "switch"}


@pytest.mark.fault("B35")
def test_a_nodes_own_domain_wins_only_when_asked(kube):
    add_nodes(kube, "a", labels={CLIQUE: "mine"})
    add_nodes(kube, "b")
    target = Target("k8s")
    target.apply(GRAPH)
    assert labels(kube)["a"][DOMAIN] == "d1"
    target.params = {"acceleratorDomainSourceLabel": CLIQUE}
    assert not losing(target.plan(GRAPH))
    target.apply(GRAPH)
    assert labels(kube) == {
        "a": {TIER0: "l1", TIER1: "s1", TIER2: "c", CLIQUE: "mine"},
        "b": LABELS["b"],
    }


def test_outside_the_selector_only_nodes_that_we_labelled_are_cleaned(kube):
    add_nodes(kube, "a", "b", labels={"pool": "gpu"})
    add_nodes(kube, "c", labels={TIER0: "theirs"})
    target = Target("k8s", nodeSelector={"pool": "gpu"})
    target.apply(GRAPH)
    set_labels(kube, "b", {"pool": None})
    target.apply(GRAPH)
    assert labels(kube) == {"a": LABELS["a"] | {"pool": "gpu"}, "b": {}, "c": {TIER0: "theirs"}}
    assert target.owned["nodes"] == ["a"]


def test_a_selector_added_later_cleans_the_rest(kube):
    add_nodes(kube, "a", labels={"pool": "gpu"})
    add_nodes(kube, "b")
    target = Target("k8s")
    target.apply(GRAPH)
    target.params = {"nodeSelector": {"pool": "gpu"}}
    target.apply(GRAPH)
    assert labels(kube) == {"a": LABELS["a"] | {"pool": "gpu"}, "b": {}}


def test_a_requests_nodes_leave_the_others_alone(kube):
    add_nodes(kube, "a", "b", labels={TIER0: "old"})
    kube.add_node("w")
    result = Target("k8s").apply(replace(GRAPH, requested={"i-a": "a", "i-c": "w", "i-x": "ghost"}))
    assert labels(kube) == {"a": LABELS["a"], "b": {TIER0: "old"}, "w": LABELS["c"]}
    assert list(result.output.unplaced) == ["ghost"]


@pytest.mark.parametrize("rest", [{}, dict.fromkeys(TEN[5:], "l1")], ids=["leaf", "domain"])
def test_the_guard_holds_removals_and_still_places_new_nodes(kube, rest):
    add_nodes(kube, *TEN, "new")
    target = Target("k8s")
    target.apply(graph_of(**dict.fromkeys(TEN, "l1 / d1")))
    before = versions(kube, NODES)
    shrunk = graph_of(**dict.fromkeys([*TEN[:5], "new"], "l1 / d1"), **rest)
    assert "5 of 11" in target.apply(shrunk).hold
    assert changed(before, versions(kube, NODES)) == {"new"}
    assert not target.apply(shrunk, force=True).hold
    assert DOMAIN not in labels(kube)["n9"]


def test_machines_that_are_shut_down_lose_their_labels_unguarded(kube):
    add_nodes(kube, *TEN, labels={TIER0: "l1"})
    taint = {"key": "node.cloudprovider.kubernetes.io/shutdown", "effect": "NoSchedule"}
    for name in TEN[5:]:
        kube.call("PATCH", f"{NODES}/{name}", {"spec": {"taints": [taint]}})
    assert not Target("k8s").apply(graph_of(**dict.fromkeys(TEN[:5], "l1"))).hold
    assert labels(kube)["n9"] == {}


def test_a_node_deleted_or_replaced_meanwhile_is_passed_over(kube):
    add_nodes(kube, *PLACES)
    target = Target("k8s")
    plan = target.plan(GRAPH)
    kube.call("DELETE", f"{NODES}/a")
    kube.call("DELETE", f"{NODES}/b")
    kube.add_node("b", provider_id="aws:///z/i-other")
    target.engine().apply(plan)
    assert labels(kube) == {"b": {}, "c": LABELS["c"]}


def test_a_labelling_that_runs_out_of_time_continues_in_the_next_run(kube, front):
    names = [f"n{number}" for number in range(60)]
    add_nodes(kube, *names)
    graph, target = graph_of(**dict.fromkeys(names, "l1")), Target("k8s")
    deadline = Deadline(1000, clock=lambda: 50 * len(front.writes))
    with pytest.raises(OutOfTime):
        target.apply(graph, deadline=deadline)
    assert deadline.has_progress and 20 <= len(front.writes) < 60
    target.apply(graph)
    assert sorted(front.writes) == sorted(("PATCH", f"{NODES}/{name}") for name in names)


def test_one_node_that_a_webhook_refuses_does_not_stop_the_others(kube, front):
    names = [f"n{number}" for number in range(40)]
    add_nodes(kube, *names)
    denial = json.dumps({"message": 'admission webhook "x" denied the request: you cannot do so'})
    front.intercept = lambda request: (
        Response(denial, 403) if request.path.endswith("/n0") else None
    )
    with pytest.raises(Permanent, match="patch nodes 'n0'.*admission webhook"):
        Target("k8s").apply(graph_of(**dict.fromkeys(names, "l1")))
    assert [name for name, pairs in labels(kube).items() if not pairs] == ["n0"]


def test_needs_are_enough_and_each_is_needed(kube, grant):
    add_nodes(kube, *PLACES, labels={"team": "ml"})
    target = Target("k8s")
    rules = {need for need in target.needs() if need[0] is Need.RBAC}
    writing = {rule for _, rule in rules if not rule.endswith((":get", ":list"))}
    assert writing == {"/nodes:patch"}
    for rule in ((Need.RBAC, "/nodes:list"), (Need.RBAC, "/nodes:patch")):
        grant(rules - {rule})
        with pytest.raises(Permanent, match=f"missing RBAC permission to {rule[1][7:]} nodes"):
            target.apply(GRAPH)
    grant(rules)
    target.apply(GRAPH)
    assert labels(kube)["c"] == LABELS["c"] | {"team": "ml"}
    target.unpublish()
    assert labels(kube) == {name: {"team": "ml"} for name in PLACES}


def test_ids_that_no_label_can_hold_are_accepted_and_stay_apart(kube):
    add_nodes(kube, *PLACES)
    Target("k8s").apply(graph_of(a="sw:1", b="sw;1", c="交换机"))
    assert len({pairs[TIER0] for pairs in labels(kube).values()}) == 3


def test_render_needs_no_cluster():
    text = Target("k8s").render(graph_of(**PLACES, bare="")).text
    assert json.loads(text) == {f"i-{name}": pairs for name, pairs in LABELS.items()}
    assert json.loads(Target("k8s").render(graph_of()).text) == {}


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"fabricLabels": ["a b"]}, r"fabricLabels\[0\]: should be a label key"),
        ({"fabricLabels": ["x", "x"]}, "two meanings"),
        ({"acceleratorLabel": HOST}, "two meanings"),
        ({"acceleratorDomainSourceLabel": DOMAIN}, "two meanings"),
        ({"acceleratorLabel": "x", "acceleratorDomainSourceLabel": "y"}, "not both"),
        ({"nodeSelector": {TIER0: "l1"}}, "remove it from nodeSelector"),
        ({"nodeSelector": {"gpu": True}}, "put it in quotes"),
        ({"nodeSelector": {"a": "b,c!=d"}}, "should be a label value"),
        ({"statusConfigMap": "status"}, "NAMESPACE/NAME"),
        ({"cluster": {"eks": "a", "gke": "b"}}, "give one of"),
    ],
)
def test_bad_parameters(params, words):
    with pytest.raises(BadInput, match=words):
        Target("k8s", **params).engine()


def test_plan_and_apply_from_the_command_line(kube, fabricmap, write):
    add_nodes(kube, "a", "b")
    model = {
        "switches": {"s": {"switches": ["l1"]}},
        "blocks": [{"switch": "l1", "nodes": ["a", "b"]}],
    }
    options = ["--provider", "test", "--input", write("model.yaml", model), "--engine", "k8s"]
    planned = fabricmap("plan", "--check", *options)
    assert planned.status == 3 and "l1 < s" in planned.out
    assert labels(kube) == {"a": {}, "b": {}}
    assert fabricmap("apply", *options).status == 0
    assert labels(kube)["b"] == {TIER0: "l1", TIER1: "s"}
    assert fabricmap("plan", "--check", *options).status == 0
