from dataclasses import replace

import pytest

from fabricmap.graph import Graph, Instance
from fabricmap.graph.join import AMBIGUOUS, GONE, NOT_FOUND, Node, join


def matches(instances, *nodes, **more):
    result = join(replace(Graph.of(instances, id_pattern="i-.*"), **more), nodes)
    return {name: each.id for name, each in result.matched.items()} | result.unmatched


def named(**names):
    return [Instance(id_, names=(name,)) for id_, name in names.items()]


@pytest.mark.fault("B17")
def test_the_order_of_the_rules():
    instances = [
        Instance("i-1"),
        Instance("i-2"),
        Instance("i-3", names=("w1",)),
        Instance("i-4", addresses=("10.0.0.4",)),
    ]
    node = Node("w1", "i-2", addresses=("10.0.0.4",))
    assert matches(instances, node, requested={"i-1": "w1"}) == {"w1": "i-1"}
    assert matches(instances, node) == {"w1": "i-2"}
    assert matches(instances, node._replace(instance_id="")) == {"w1": "i-3"}
    assert matches(instances, node._replace(instance_id="", name="x")) == {"x": "i-4"}


@pytest.mark.fault("A10")
def test_host_names():
    assert matches(named(a="A"), Node("a.example.com")) == {"a.example.com": "a"}
    assert matches(named(x="a.example.com"), Node("A")) == {"A": "x"}
    assert matches(named(x="a", y="a.example.com"), Node("a")) == {"a": "x"}
    assert matches(named(x="a.one.com"), Node("a.two.com")) == {"a.two.com": NOT_FOUND}
    assert matches(named(x="a.one.com", y="a.two.com"), Node("a")) == {"a": AMBIGUOUS}
    both = matches(named(x="a"), Node("a.one.com"), Node("a.two.com"))
    assert set(both.values()) == {AMBIGUOUS}


def test_a_replacement_inherits_no_place():
    old, new = Instance("i-old", names=("n",)), Instance("i-new", addresses=("10.0.0.1",))
    assert matches([old], Node("n", "i-new")) == {"n": GONE}
    assert matches([old], Node("n", "another-clouds-id")) == {"n": "i-old"}
    by_address = Node("n", addresses=("10.0.0.1",))
    assert matches([old, new], by_address, missing=frozenset(["i-old"])) == {"n": "i-new"}


def test_a_powered_down_node_is_not_matched_by_its_old_address():
    nodes = [Node(name, addresses=("10.0.0.1",), running=name == "up") for name in ("up", "down")]
    instance = Instance("i-1", addresses=("10.0.0.1",))
    assert matches([instance], *nodes) == {"up": "i-1", "down": NOT_FOUND}


def test_with_no_scheduler_a_shared_name_is_reported():
    result = join(Graph.of([*named(x="a", y="a", z="b"), Instance("bare")]), None)
    assert sorted(result.matched) == ["b", "bare"]
    assert result.unmatched == {"a": AMBIGUOUS}
