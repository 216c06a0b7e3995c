import pytest

from fabricmap.graph import codec
from fabricmap.graph.fold import Switch, fold
from fabricmap.graph.readable import group_names
from fabricmap.graph.rename import keep_switch_ids

FACTORY = "Quantum Mellanox Technologies"


def eight(template):
    return [template.format(n) for n in range(8)]


@pytest.mark.parametrize(
    ("switches", "name"),
    [
        (eight("su02-leaf{}"), "su02"),
        (eight("leaf{}_su02"), "su02"),
        (eight("ib-su02-r{}.dc1.example.com"), "ib-su02"),
        (eight("spine{}"), "spine"),
        (["leaf7a", "leaf7b"], "leaf"),
        (["tor-17"], "tor-17"),
        ([*eight("su02-leaf{}")[:7], FACTORY], "su02"),
        ([*eight("su02-leaf{}")[:7], "spare"], "su02"),
        ([FACTORY], None),
        ([FACTORY, "su02-leaf1"], None),
        (["castor", "pollux"], None),
    ],
)
def test_a_group_is_called_what_its_switches_share(switches, name):
    assert group_names({"S-1": switches}).get("S-1") == name


def test_no_two_groups_get_one_name():
    groups = {"a": eight("su1-leaf{}"), "b": eight("su1-spine{}"), "c": eight("leaf1{}")}
    groups |= {"d": eight("leaf2{}"), "e": ["a"]}
    assert group_names(groups) == {"a": "su1-leaf", "b": "su1-spine"}


def two_units(rails):
    leaves = {
        f"S-{unit}{rail}": Switch(f"su{unit}-leaf{rail}", [f"n{unit}a", f"n{unit}b"], ["S-9"])
        for unit in (1, 2)
        for rail in rails
    }
    return fold(leaves | {"S-9": Switch("core", [], list(leaves))})


def test_names_are_stored_with_a_graph_and_do_not_change_its_digest():
    graph = two_units((0, 1))
    assert graph.readable == {"S-10": "su1", "S-20": "su2", "S-9": "core"}
    document = codec.encode(graph)
    assert codec.decode(document).readable == graph.readable
    del document["legend"]
    assert codec.digest(codec.decode(document)) == codec.digest(graph)


def test_a_group_keeps_its_name_when_one_switch_is_left():
    graph = keep_switch_ids(two_units((1,)), two_units((0, 1)))
    assert graph.readable == {"S-10": "su1", "S-20": "su2", "S-9": "core"}
