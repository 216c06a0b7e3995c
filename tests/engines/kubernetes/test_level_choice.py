from itertools import pairwise

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from fabricmap.errors import BadInput
from tests.engines.kubernetes.support import (
    CLIQUE,
    DOMAIN,
    HOST,
    SUBDOMAIN,
    TIER0,
    TIER1,
    TIER2,
    TIER3,
    Target,
    graph_of,
)


def choose(places, engine="kueue", **params):
    output = Target(engine, **params).render(graph_of(**places))
    *levels, last = (each["nodeLabel"] for each in yaml.safe_load(output.text)["spec"]["levels"])
    assert last == HOST
    return levels, {each.message.split()[0]: each.nodes for each in output.findings}


CASES = {
    "a domain is a leaf": ({"a": "l1 s / d1", "b": "l2 s / d2"}, [TIER1, TIER0, DOMAIN], {}),
    "two domains in a leaf": ({"a": "l1 s / d1", "b": "l1 s / d2"}, [TIER1, TIER0, DOMAIN], {}),
    "a domain spans two leaves": (
        {"a": "l1 s / d1", "b": "l2 s / d1", "c": "l3 s / d2"},
        [TIER1, DOMAIN, TIER0],
        {},
    ),
    "a domain spans all": ({"a": "l1 s1 / d", "b": "l2 s2 / d"}, [DOMAIN, TIER1, TIER0], {}),
    "leaves cut across domains": (
        {"a": "l1 s / d1", "b": "l2 s / d1", "c": "l2 s / d2"},
        [TIER1, DOMAIN],
        {TIER0: ("i-a", "i-b")},
    ),
    "mixed depth": (
        {"a": "l1 m s c", "b": "l2 s c", "c": "l3 s c"},
        [TIER2, TIER1, TIER0],
        {TIER3: ("i-b", "i-c")},
    ),
    "NVLink on some": ({"a": "l1 / d1 r1", "b": "l2"}, [TIER0], {DOMAIN: ("i-b",)}),
    "no switches": ({"a": "/ d1", "b": "/ d2"}, [DOMAIN], {}),
    "an unplaced node decides nothing": ({"a": "l1 / d1", "cpu": ""}, [TIER0, DOMAIN], {}),
    "sub-domains are leaves": (
        {"a": "l1 / d1 r1", "b": "l2 / d1 r2", "c": "l3 / d2 r1"},
        [DOMAIN, TIER0, SUBDOMAIN],
        {},
    ),
    "a sub-domain spans leaves": (
        {"a": "l1 / d r1", "b": "l2 / d r1", "c": "l3 / d r2"},
        [DOMAIN, SUBDOMAIN, TIER0],
        {},
    ),
    "sub-domains cut across leaves": (
        {"a": "l1 / d r1", "b": "l2 / d r1", "c": "l2 / d r2"},
        [DOMAIN, TIER0],
        {SUBDOMAIN: ("i-a", "i-b")},
    ),
}


@pytest.mark.parametrize(("places", "levels", "left_out"), CASES.values(), ids=list(CASES))
def test_levels(places, levels, left_out):
    assert choose(places) == (levels, left_out)


def test_parameters_steer_the_choice():
    crossing = CASES["leaves cut across domains"][0]
    assert choose(crossing, omitLevels=[DOMAIN]) == ([TIER1, TIER0], {})
    places = {"a": "l1 s / d1"}
    assert choose(places, fabricLabels=["x/rack"], acceleratorLabel="x/nvl")[0] == [
        "x/rack",
        "x/nvl",
    ]
    assert choose(places, acceleratorDomainSourceLabel=CLIQUE)[0] == [TIER1, TIER0, CLIQUE]


def test_the_widest_tiers_give_way_to_the_limit():
    levels, left_out = choose({"a": " ".join(f"s{tier}" for tier in range(17))})
    assert (len(levels), levels[-1], len(left_out)) == (15, TIER0, 2)


def test_nodes_with_no_level_in_common_are_refused():
    with pytest.raises(BadInput, match="narrow nodeSelector"):
        choose({"a": "l1", "b": "/ d1"})


def test_kai_reports_paths_that_its_dots_would_merge():
    assert choose({"a": "c a.b", "b": "b.c a"}, "kai")[1] == {"KAI": ("i-a", "i-b")}


def test_grove_refuses_a_key_that_it_cannot_hold():
    with pytest.raises(BadInput, match="limit of 63"):
        Target("grove", fabricLabels=["example.com/" + "k" * 60]).engine()


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 3), st.integers(0, 2)), min_size=1))
def test_levels_are_always_complete_and_nested(nodes):
    places = {}
    for number, (leaf, domain, rack) in enumerate(nodes):
        subdomain = f"d{domain}.{rack}" if rack else ""
        places[f"n{number}"] = f"l{leaf} s{leaf // 2} c{leaf // 4} / d{domain} {subdomain}"
    levels, _ = choose(places)
    labels = Target("k8s").render(graph_of(**places)).labels.values()
    assert DOMAIN in levels
    assert all(key in pairs for key in levels for pairs in labels)
    for outer, inner in pairwise(levels):
        assert len({(p[outer], p[inner]) for p in labels}) == len({p[inner] for p in labels})
