"""Labels and levels that jobs rely on stay, on the real kube-apiserver."""

import pytest

from fabricmap.plugin import Need
from tests.engines.kubernetes.support import (
    CLIQUE,
    DOMAIN,
    HOST,
    TIER0,
    Target,
    add_nodes,
    graph_of,
)
from tests.engines.kubernetes.test_schedulers import (
    GRAPH,
    LEVELS,
    PLACES,
    add_user,
    each_engine,
    levels,
)
from tests.rigs.crds import remove_crd

OLD_LEAF = "network.topology.nvidia.com/leaf"
ONLY_NODES = [(Need.RBAC, "/nodes:list"), (Need.RBAC, "/nodes:patch")]


@pytest.fixture
def old_labels_in_use(kube, crds):
    """Topograph's older label is a level of a Kueue Topology. The source does not know `far`."""
    add_nodes(kube, *PLACES, "far", labels={OLD_LEAF: "old"})
    Target("kueue", name="t", levels=[OLD_LEAF]).apply(GRAPH)
    return add_user(kube, "kueue")


def with_old_label(kube):
    return {node for node, labels in kube.labels().items() if OLD_LEAF in labels}


@pytest.mark.fault("E32")
def test_a_lone_labels_target_may_see_that_old_labels_are_in_use(kube, grant, old_labels_in_use):
    target = Target("k8s")
    grant(target.needs())
    assert "Topology t (used by ResourceFlavor" in target.apply(GRAPH, force=True).hold
    assert with_old_label(kube) == {*PLACES, "far"} and TIER0 in kube.labels()["a"]
    kube.call("DELETE", old_labels_in_use)
    assert not target.apply(GRAPH).hold and with_old_label(kube) == set()


@pytest.mark.fault("E32")
def test_a_refused_check_holds_the_removal_until_it_is_forced(kube, grant, old_labels_in_use):
    target = Target("k8s")
    grant(ONLY_NODES)
    for hold in (target.apply(GRAPH).hold, target.unpublish().hold):
        assert "cannot tell" in hold and "permission to list resourceflavors" in hold
    assert with_old_label(kube) == {*PLACES, "far"} and TIER0 in kube.labels()["a"]
    assert not target.apply(GRAPH, force=True).hold and with_old_label(kube) == set()


def test_a_scheduler_that_is_not_installed_needs_no_permission(kube, crds, grant):
    for name in ("topologies.kai.scheduler", "clustertopologybindings.grove.io"):
        remove_crd(kube, name)
    add_nodes(kube, *PLACES, labels={OLD_LEAF: "old"})
    grant([*ONLY_NODES, (Need.RBAC, "kueue.x-k8s.io/resourceflavors:list")])
    assert not Target("k8s").apply(GRAPH).hold and with_old_label(kube) == set()


@pytest.mark.fault("E37")
@each_engine
@pytest.mark.parametrize("lost", ["domain", "switches"])
def test_a_tray_that_loses_a_level_is_named_and_the_level_stays(kube, crds, engine, lost):
    add_nodes(kube, *PLACES)
    labels, topology = Target("k8s"), Target(engine, name="t")
    switches, _, domain = PLACES["a"].partition("/")
    broken = graph_of(**PLACES | {"a": switches if lost == "domain" else f"/{domain}"})
    for graph, force in ((GRAPH, False), (broken, False), (broken, True)):
        labels.apply(graph)
        result = topology.apply(graph, force=force)
        assert not result.hold and levels(kube, engine) == LEVELS
    assert [f.nodes for f in result.findings if f.kind == "excluded"] == [("a",)]


@pytest.mark.fault("E37")
def test_a_level_from_the_clique_label_stays_until_it_is_omitted(kube, crds):
    graph, params = graph_of(a="l s", b="l s"), {"acceleratorDomainSourceLabel": CLIQUE}
    add_nodes(kube, "a", labels={CLIQUE: "c"})
    labels, topology = Target("k8s", **params), Target("kueue", name="t", **params)
    for joining in ((), ("b",)):
        add_nodes(kube, *joining)
        labels.apply(graph)
        assert not topology.apply(graph).hold and levels(kube, "kueue")[-2:] == [CLIQUE, HOST]
    topology.params["omitLevels"] = [CLIQUE]
    assert not topology.apply(graph).hold and not {CLIQUE, DOMAIN} & set(levels(kube, "kueue"))
