import pytest
import yaml

from fabricmap.errors import BadInput, Permanent
from fabricmap.inputs.params import Need
from tests.engines.kubernetes.support import (
    CLIQUE,
    TIER0,
    Target,
    add_nodes,
    changed,
    graph_of,
    versions,
)
from tests.rigs.crds import remove_crd

ROOT = "/apis/nfd.k8s-sigs.io/v1alpha1/namespaces/node-feature-discovery"
FEATURES, GROUPS = f"{ROOT}/nodefeatures", f"{ROOT}/nodefeaturegroups"
MARKS = {"app.kubernetes.io/managed-by": "topograph", "topograph.run/engine": "nfd"}
NODE = "nfd.node.kubernetes.io/node-name"
PLACES = {"a": "l1 s / d1 r1", "b": "l1 s / d1", "c": "l2 s"}
GRAPH = graph_of(**PLACES)

pytestmark = pytest.mark.usefixtures("crds")


def features(kube):
    return {
        item["metadata"]["labels"][NODE]: item["spec"]["features"]["attributes"][
            "topograph.network"
        ]["elements"]
        for item in kube.call("GET", f"{FEATURES}?labelSelector=topograph.run/engine")["items"]
    }


def members(kube):
    """Each group's nodes, by its own rule."""
    nodes, found = features(kube), {}
    for group in kube.call("GET", GROUPS)["items"]:
        [rule] = group["spec"]["featureGroupRules"]
        [(attribute, test)] = rule["matchFeatures"][0]["matchExpressions"].items()
        inside = [name for name, pairs in nodes.items() if pairs.get(attribute) in test["value"]]
        found[test["value"][0]] = "".join(sorted(inside))
    return found


def create(kube, path, kind, name, labels, spec, annotations=None):
    metadata = {"name": name, "labels": labels, "annotations": annotations}
    item = {"apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": kind, "metadata": metadata}
    kube.call("POST", path, item | {"spec": spec})


def topograph_feature(kube, name, node, elements):
    attributes = {
        "system.name": {"elements": {"nodename": node}},
        "topograph.network": {"elements": elements},
    }
    create(
        kube,
        FEATURES,
        "NodeFeature",
        name,
        MARKS | {NODE: node},
        {"features": {"attributes": attributes}},
    )


def test_applies_rests_moves_and_withdraws_with_just_its_needs(kube, grant):
    add_nodes(kube, *PLACES)
    create(kube, FEATURES, "NodeFeature", "worker-a", {NODE: "a"}, {})
    theirs, target = versions(kube, FEATURES), Target("nfd")
    grant(target.needs())
    target.apply(GRAPH)
    assert members(kube) == {"l1": "ab", "l2": "c", "s": "abc", "d1": "ab", "r1": "a"}
    before = versions(kube, FEATURES, GROUPS)
    target.apply(GRAPH)
    assert versions(kube, FEATURES, GROUPS) == before
    target.apply(graph_of(**PLACES | {"a": "l2 s"}))
    assert features(kube)["a"] == {"fabric-tier-0": "l2", "fabric-tier-1": "s"}
    assert {
        name.rpartition("-")[0] for name in changed(before, versions(kube, FEATURES, GROUPS))
    } == {
        "topograph-node-a",
        "topograph-accelerator-sub-domain-r1",
    }
    target.unpublish()
    assert versions(kube, FEATURES, GROUPS) == theirs


def test_topographs_objects_are_taken_over_under_their_names(kube):
    add_nodes(kube, "a", "cpu")
    topograph_feature(kube, "topograph-node-a-1", "a", {"fabric-tier-0": "l1"})
    topograph_feature(kube, "topograph-node-cpu-2", "cpu", {})
    test = {
        "feature": "topograph.network",
        "matchExpressions": {"fabric-tier-0": {"op": "In", "value": ["l1"]}},
    }
    spec = {"featureGroupRules": [{"name": "fabric-tier-0 equals l1", "matchFeatures": [test]}]}
    annotations = {"topograph.run/label-key": TIER0, "topograph.run/label-value": "l1"}
    labels = MARKS | {"topograph.run/group-type": "fabric-tier-0"}
    create(kube, GROUPS, "NodeFeatureGroup", "topograph-l1-3", labels, spec, annotations)
    target = Target("nfd")
    assert target.plan(graph_of(a="l1")).changes == ()
    topograph_feature(kube, "topograph-node-a-twin", "a", {"fabric-tier-0": "stale"})
    target.apply(graph_of(a="l2"))
    assert list(versions(kube, FEATURES)) == ["topograph-node-a-1", "topograph-node-cpu-2"]
    assert members(kube) == {"l2": "a"}


@pytest.mark.parametrize(
    ("cleanup", "groups"),
    [(True, {"l1": "a"}), (False, {"l1": "a", "l2": "", "l3": "c"})],
)
def test_cleanup(kube, cleanup, groups):
    add_nodes(kube, *PLACES)
    target = Target("nfd", cleanup=cleanup)
    target.apply(graph_of(a="l1", b="l2", c="l3"))
    kube.call("DELETE", "/api/v1/nodes/c")
    target.apply(graph_of(a="l1"))
    assert members(kube) == groups


def test_the_guard_keeps_features_and_their_groups(kube):
    add_nodes(kube, *PLACES, "new")
    target = Target("nfd")
    target.apply(GRAPH)
    expected = members(kube) | {"l3": "new"}
    assert "3 of 4" in target.apply(graph_of(new="l3")).hold
    assert members(kube) == expected


@pytest.mark.fault("B35")
def test_a_nodes_own_domain_replaces_both_accelerator_attributes(kube):
    add_nodes(kube, "a", labels={CLIQUE: "mine"})
    add_nodes(kube, "b")
    Target("nfd", acceleratorDomainSourceLabel=CLIQUE).apply(GRAPH)
    assert members(kube) == {"l1": "ab", "s": "ab", "mine": "a", "d1": "b"}
    notes = [group["metadata"]["annotations"] for group in kube.call("GET", GROUPS)["items"]]
    assert {"topograph.run/label-key": CLIQUE, "topograph.run/label-value": "mine"} in notes


def test_awkward_names(kube):
    add_nodes(kube, "a", "b")
    kube.add_node("n." * 40 + "x", provider_id="aws:///z/i-c")
    result = Target("nfd").apply(graph_of(a="SW_1", b="sw.1", c="l"))
    assert members(kube) == {"SW_1": "a", "sw.1": "b"}
    assert "over 63 characters" in result.findings[0].message


def test_rendered_manifests_are_what_apply_would_write(kube):
    graph = graph_of(a="010 1e3 / no")
    text = Target("nfd").render(graph).text
    assert len(list(yaml.safe_load_all(text))) == 4
    kube.kubectl("apply", "-f", "-", stdin=text)
    kube.add_node("i-a")
    assert Target("nfd").plan(graph).changes == ()


def test_what_is_missing_names_itself_and_nothing_is_written(kube, grant):
    add_nodes(kube, *PLACES)
    with pytest.raises(Permanent, match="namespace 'absent' does not exist"):
        Target("nfd", namespace="absent").apply(GRAPH)
    target = Target("nfd")
    for plural in ("nodefeatures", "nodefeaturegroups"):
        grant(
            target.needs()
            - {(Need.RBAC, f"node-feature-discovery:nfd.k8s-sigs.io/{plural}:create")}
        )
        with pytest.raises(Permanent, match=f"permission to create {plural}.nfd.k8s-sigs.io in"):
            target.apply(GRAPH)
    remove_crd(kube, "nodefeaturegroups.nfd.k8s-sigs.io")
    with pytest.raises(Permanent, match="no CRD nodefeaturegroups.nfd.k8s-sigs.io"):
        target.apply(GRAPH)
    assert not versions(kube, FEATURES)


def test_the_environment_fixes_the_namespace(monkeypatch):
    monkeypatch.setenv("NFD_NAMESPACE", "nfd")
    assert '"namespace": "nfd"' in Target("nfd").render(GRAPH).text
    with pytest.raises(BadInput, match="NFD_NAMESPACE allows only nfd"):
        Target("nfd", namespace="other").engine()
