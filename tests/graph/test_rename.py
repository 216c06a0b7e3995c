from hypothesis import given
from hypothesis import strategies as st

from fabricmap.graph import Graph, Instance
from fabricmap.graph.hostlist import expand
from fabricmap.graph.rename import keep_switch_ids
from tests.graph.shapes import tiers


def graph(places, **names):
    instances = (
        Instance(host, path=tuple(path.split()))
        for hosts, path in places.items()
        for host in expand(hosts)
    )
    return Graph.of(instances, switch_names=names)


BEFORE = graph({"n[1-4]": "a s", "n[5-8]": "b s"})


def test_swapped_switches_rename_nothing():
    assert keep_switch_ids(graph({"n[1-4]": "x z", "n[5-8]": "a z"}), BEFORE) == BEFORE


def test_a_group_that_grows_or_loses_hosts_keeps_its_id():
    kept = keep_switch_ids(graph({"n[1-4],m[1-20]": "x z", "n8": "y z"}), BEFORE)
    assert kept == graph({"n[1-4],m[1-20]": "a s", "n8": "b s"})


def test_a_switch_that_moves_to_new_hosts_leaves_its_id_behind():
    now = graph({"n[1-4]": "x s", "n[5-8]": "b s", "m[1-4]": "a s"})
    kept = keep_switch_ids(now, BEFORE)
    assert kept == graph({"n[1-4]": "a s", "n[5-8]": "b s", "m[1-4]": "a-2 s"})
    assert keep_switch_ids(now, kept) == kept


def test_regrouped_hosts_get_the_new_ids():
    now = graph({"n[1-2,5-6]": "x s", "n[3-4,7-8]": "y s"})
    assert keep_switch_ids(now, BEFORE) == now


def test_a_leaf_and_its_only_parent_are_told_apart():
    before = graph({"n[1-4]": "a s"})
    assert keep_switch_ids(graph({"n[1-4]": "s a"}), before) == before


def test_display_names_are_kept_and_stay_distinct():
    before = graph({"n[1-4]": "a s"}, a="leaf1", s="spine")
    now = graph({"n[1-4]": "x s", "m1": "y s", "m2": "z s"}, x="new", y="leaf1", z="leaf3", s="top")
    assert keep_switch_ids(now, before).switch_names == {"a": "leaf1", "s": "spine", "z": "leaf3"}


@st.composite
def forests(draw):
    ids = draw(st.permutations("abcdef"))
    parents = {leaf: draw(st.sampled_from([*ids[4:], ""])) for leaf in ids[:4]}
    leaves = draw(st.dictionaries(st.sampled_from(expand("n[1-9]")), st.sampled_from(ids[:4])))
    return graph({host: f"{leaf} {parents[leaf]}" for host, leaf in leaves.items()})


@given(forests(), forests())
def test_renaming_keeps_the_shape_and_then_holds_still(now, before):
    kept = keep_switch_ids(now, before)
    assert tiers(kept) == tiers(now) and len(kept.parents) == len(now.parents)
    assert keep_switch_ids(now, kept) == kept
