import pytest
import yaml

from fabricmap.errors import Permanent
from fabricmap.inputs.params import Need
from tests.engines.kubernetes.support import (
    CLIQUE,
    DOMAIN,
    HOST,
    TIER0,
    TIER1,
    Target,
    add_nodes,
    graph_of,
    set_labels,
    versions,
)
from tests.rigs.crds import install_crds, levels_schema, minimal, remove_crd

PATHS = {
    "kueue": "/apis/kueue.x-k8s.io/v1beta2/topologies",
    "kai": "/apis/kai.scheduler/v1alpha1/topologies",
    "grove": "/apis/grove.io/v1alpha1/clustertopologybindings",
}
USERS = {
    "kueue": (
        "kueue.x-k8s.io/v1beta2",
        "ResourceFlavor",
        "resourceflavors",
        {"topologyName": "t", "nodeLabels": {"a": "b"}},
    ),
    "kai": (
        "scheduling.run.ai/v2alpha2",
        "PodGroup",
        "namespaces/default/podgroups",
        {"subGroups": [{"topologyConstraint": {"topology": "t"}}]},
    ),
    "grove": (
        "grove.io/v1alpha1",
        "PodCliqueSet",
        "namespaces/default/podcliquesets",
        {"template": {"topologyConstraint": {"topologyName": "t"}}},
    ),
}
PLACES = {"a": "l1 s / d1", "b": "l1 s / d1", "c": "l2 s / d2", "d": "l2 s / d2"}
GRAPH = graph_of(**PLACES)
LEVELS = [TIER1, TIER0, DOMAIN, HOST]
SPANNING = graph_of(a="l1 s / d1", b="l2 s / d1", c="l3 s / d2", d="l3 s / d2")

each_engine = pytest.mark.parametrize("engine", PATHS)


@pytest.fixture(autouse=True)
def _labelled(kube, crds):
    add_nodes(kube, *PLACES)
    label(kube, GRAPH)


def label(kube, graph):
    Target("k8s", cluster={"kubeconfig": str(kube.kubeconfig)}).apply(graph, force=True)


def levels(kube, engine, name="t"):
    found = kube.call("GET", f"{PATHS[engine]}/{name}")["spec"]["levels"]
    return [level.get("nodeLabel") or level["key"] for level in found]


def add_user(kube, engine):
    version, kind, plural, spec = USERS[engine]
    item = {"apiVersion": version, "kind": kind, "metadata": {"name": "user"}, "spec": spec}
    kube.call("POST", f"/apis/{version}/{plural}", item)
    return f"/apis/{version}/{plural}/user"


def add_foreign(kube, engine, name, graph):
    item = yaml.safe_load(Target(engine).render(graph).text)
    kube.call("POST", PATHS[engine], item | {"metadata": {"name": name}})


@each_engine
def test_applies_rests_and_withdraws_with_just_its_needs(kube, grant, engine):
    add_foreign(kube, engine, "theirs", GRAPH)
    theirs, target = versions(kube, PATHS[engine]), Target(engine, name="t")
    grant(target.needs())
    kinds = [finding.kind for finding in target.apply(GRAPH).findings]
    assert kinds == (["no-flavor"] if engine == "kueue" else [])
    assert levels(kube, engine) == LEVELS
    before = versions(kube, PATHS[engine])
    moved = graph_of(**PLACES | {"a": "l2 s / d2"})
    for graph in (GRAPH, moved, graph_of()):
        assert not target.apply(graph).hold
        assert versions(kube, PATHS[engine]) == before
    target.unpublish()
    assert versions(kube, PATHS[engine]) == theirs


@each_engine
def test_a_rendered_manifest_is_what_apply_would_write(kube, engine):
    kube.call("POST", PATHS[engine], yaml.safe_load(Target(engine).render(GRAPH).text))
    assert Target(engine).plan(GRAPH).changes == ()


@each_engine
def test_an_object_in_use_is_never_deleted(kube, engine):
    target = Target(engine, name="t")
    target.apply(GRAPH)
    user = add_user(kube, engine)
    assert f"used by {USERS[engine][1]}" in target.unpublish().hold
    target.params = {"name": "t2"}
    assert target.apply(GRAPH).findings[0].kind == "in-use"
    assert list(versions(kube, PATHS[engine])) == ["t", "t2"]
    kube.call("DELETE", user)
    target.apply(GRAPH)
    assert list(versions(kube, PATHS[engine])) == ["t2"]


@pytest.mark.parametrize("engine", ["kueue", "grove"])
def test_levels_follow_the_fabric_where_they_can(kube, grant, engine):
    target = Target(engine, name="t")
    grant(target.needs())
    target.apply(GRAPH)
    label(kube, SPANNING)
    target.apply(SPANNING)
    assert levels(kube, engine) == [TIER1, DOMAIN, TIER0, HOST]
    assert target.plan(GRAPH).changes == ()  # both orders fit, so the one in use stays


@pytest.mark.parametrize("engine", ["kai", "grove"])
def test_holds_where_levels_cannot_change(kube, engine):
    target = Target(engine, name="t")
    target.apply(GRAPH)
    add_user(kube, engine)
    assert "set another `name`" in target.apply(SPANNING, force=True).hold
    assert levels(kube, engine) == LEVELS


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_a_kueue_with_immutable_levels_says_what_to_do(kube, version):
    name = "topologies.kueue.x-k8s.io"
    remove_crd(kube, name)
    install_crds(kube, minimal(name, "Topology", "Cluster", **{version: levels_schema(True)}))
    try:
        target = Target("kueue", name="t")
        target.apply(GRAPH)
        assert [change.action for change in target.changes] == ["add"]
        try:
            advice = target.apply(SPANNING).hold
        except Permanent as error:
            advice = str(error)
        assert "cannot change a Topology's levels; set another `name`" in advice
    finally:
        remove_crd(kube, name)


def test_one_node_without_nvlink_does_not_take_the_level_from_all(kube):
    target = Target("kueue", name="t")
    target.apply(GRAPH)
    add_nodes(kube, "e", "cpu")
    mixed = graph_of(**PLACES, e="l2 s")
    label(kube, mixed)
    result = target.apply(mixed)
    assert not result.hold and levels(kube, "kueue") == LEVELS
    found = [each for each in result.plan.findings if each.kind == "excluded"]
    excluded = {each.without_advice.partition("as they lack ")[2] for each in found}
    assert excluded == {f"{TIER1}: cpu", f"{DOMAIN}: e"}
    target.params["omitLevels"] = [DOMAIN]
    target.apply(mixed)
    assert levels(kube, "kueue") == [TIER1, TIER0, HOST]


def test_a_level_that_no_node_has_any_more_goes(kube):
    target, flat = Target("kueue", name="t"), graph_of(**dict.fromkeys(PLACES, "l1"))
    target.apply(GRAPH)
    label(kube, flat)
    assert not target.apply(flat).hold
    assert levels(kube, "kueue") == [TIER0, HOST]


def test_a_level_waits_for_its_labels(kube):
    set_labels(kube, "c", {DOMAIN: None})
    assert f"waits for the label {DOMAIN} on c" in Target("kai").apply(GRAPH).hold
    assert not versions(kube, PATHS["kai"])


def test_selected_nodes_and_their_own_domains_decide(kube):
    for name in "ab":
        set_labels(kube, name, {"pool": "nvl", CLIQUE: name})
    params = {"name": "t", "acceleratorDomainSourceLabel": CLIQUE, "nodeSelector": {"pool": "nvl"}}
    Target("kai", **params).apply(graph_of(a="l1 s", b="l1 s", c="l2"))
    assert levels(kube, "kai") == [TIER1, TIER0, CLIQUE, HOST]


def test_an_object_of_others_needs_adopt(kube):
    add_foreign(kube, "kueue", "t", graph_of(a="l1"))
    target = Target("kueue", name="t")
    assert "adopt: true" in target.apply(GRAPH).hold
    target.unpublish()
    assert levels(kube, "kueue") == [TIER0, HOST]
    target.params["adopt"] = True
    target.apply(GRAPH)
    assert levels(kube, "kueue") == LEVELS
    target.unpublish()
    assert not versions(kube, PATHS["kueue"])


def test_names_that_workloads_know_are_kept(kube):
    kai = Target("kai", name="t")
    kai.apply(GRAPH)
    aliased = [{"nodeLabel": key, "alias": f"a{depth}"} for depth, key in enumerate(LEVELS)]
    kube.call("PATCH", f"{PATHS['kai']}/t", {"spec": {"levels": aliased}})
    assert kai.plan(GRAPH).changes == ()

    bindings = [{"schedulerName": "kai-scheduler", "topologyReference": "t"}]
    grove = Target("grove", name="t", schedulerTopologyBindings=bindings)
    grove.apply(GRAPH)
    renamed = [{"key": TIER0, "domain": "spine"}]
    kube.call("PATCH", f"{PATHS['grove']}/t", {"spec": {"levels": renamed}})
    grove.apply(GRAPH)
    spec = kube.call("GET", f"{PATHS['grove']}/t")["spec"]
    assert [level["domain"] for level in spec["levels"]] == ["spine-2", "spine", "nvlink", "host"]
    assert spec["schedulerTopologyBindings"] == bindings
    assert "used by ClusterTopologyBinding t" in kai.unpublish().hold


def test_what_is_missing_names_itself(kube, grant):
    target = Target("kueue")
    grant(target.needs() - {(Need.RBAC, "kueue.x-k8s.io/topologies:create")})
    with pytest.raises(Permanent, match="permission to create topologies.kueue.x-k8s.io"):
        target.apply(GRAPH)
    remove_crd(kube, "topologies.kueue.x-k8s.io")
    with pytest.raises(Permanent, match="no CRD topologies.kueue.x-k8s.io with version v1beta2"):
        target.apply(GRAPH)
