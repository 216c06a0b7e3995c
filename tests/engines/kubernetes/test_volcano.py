"""HyperNodes, on the real kube-apiserver."""

import re
from collections import Counter

import pytest

from tests.engines.kubernetes.support import Target, add_nodes, graph_of, versions

PATH = "/apis/topology.volcano.sh/v1alpha1/hypernodes"
PLACES = {"a": "l1 s1 c / d1", "b": "l1 s1 c / d1", "c": "l2 s1 c", "d": "L_3 s2 c / d2"}


@pytest.fixture
def target(kube, crds, grant):
    add_nodes(kube, *PLACES)
    target = Target("volcano")
    grant(target.needs())
    return target


def members(kube):
    return {
        item["metadata"]["name"]: [
            each["selector"]["exactMatch"]["name"] for each in item["spec"]["members"]
        ]
        for item in kube.call("GET", PATH)["items"]
    }


def chain(kube, name):
    """The tier and the readable part of each HyperNode above it."""
    holder = {member: unit for unit, listed in members(kube).items() for member in listed}
    while name := holder.get(name):
        tier = kube.call("GET", f"{PATH}/{name}")["spec"]["tier"]
        yield tier, re.fullmatch(r"fabricmap-\w+-([a-z0-9-]+)-[0-9a-f]{16}", name)[1]


def test_domains_and_tiers_are_written_once_and_only_ours_are_withdrawn(kube, target):
    theirs = {"tier": 1, "members": [{"type": "Node", "selector": {"exactMatch": {"name": "b"}}}]}
    head = {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode"}
    kube.call("POST", PATH, head | {"metadata": {"name": "theirs"}, "spec": theirs})
    result = target.apply(graph_of(**PLACES))
    assert list(chain(kube, "a")) == [(1, "d1"), (2, "l1"), (3, "s1"), (4, "c")]
    assert list(chain(kube, "c")) == [(2, "l2"), (3, "s1"), (4, "c")]
    assert "HyperNode theirs" in result.output.unplaced["b"]
    written = versions(kube, PATH)
    target.apply(graph_of(**PLACES))
    assert versions(kube, PATH) == written
    target.unpublish()
    assert members(kube) == {"theirs": ["b"]}


@pytest.mark.parametrize(
    "moves",
    [
        {"b": "L_3 s2 c / d2"},
        {"c": "l1 s1 c / d1", "a": "l2 s1 c"},
        {"c": "l2 s2 c"},
        {"d": "l1 s1 c / d2", "c": "l4 s3 c"},
        {name: place.replace(" c", "") for name, place in PLACES.items()},
    ],
    ids=["a node", "a swap", "a leaf", "a domain", "a tier goes"],
)
def test_no_step_of_a_move_gives_anything_two_parents(kube, target, moves):
    target.apply(graph_of(**PLACES))
    later, engine = graph_of(**PLACES | moves), target.engine()
    for write in (write for stage in target.plan(later).stages for write in stage):
        engine.cluster.write_all([write])
        units = members(kube)
        parents = Counter(member for listed in units.values() for member in listed)
        assert set(parents.values()) == {1} and all(units.values())
        assert parents.keys() <= units.keys() | PLACES.keys()
    assert not target.plan(later).changes


def test_the_guard_holds_a_loss(kube, target):
    target.apply(graph_of(**PLACES))
    before = members(kube)
    assert "would lose" in target.apply(graph_of(a=PLACES["a"], b="", c="", d="")).hold
    assert members(kube) == before
