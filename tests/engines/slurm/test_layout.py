"""What is rendered with no scheduler."""

import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from fabricmap.engines.slurm import SlurmEngine
from fabricmap.engines.slurm.compare import differences
from fabricmap.engines.slurm.reading import read_file
from fabricmap.engines.slurm.rules import RELAXED, flaw
from fabricmap.engines.slurm.topology import Switch, Topology
from fabricmap.engines.slurm.writing import write_file
from fabricmap.errors import BadInput
from fabricmap.graph import Graph, Instance
from fabricmap.graph.join import Node
from tests.engines.slurm.support import (
    BLOCK,
    FLAT,
    TREE,
    block_params,
    examples,
    graph_of,
    graphs,
    lines,
    rendered,
    row,
    slurm_engine,
    tree_params,
    yaml_params,
)

any_params = tree_params | block_params | yaml_params


@pytest.mark.fault("B5", "B28", "C6", "C12")
def test_a_tree_is_breadth_first_with_a_root_for_each_fabric():
    graph = graph_of("a[1-2],b l2<s<c<top", "c1 l10<s<c<top", "d1 near<top", "e1 island")
    assert rendered(graph).text == (
        "SwitchName=island Nodes=e1\nSwitchName=top Switches=c,near\nSwitchName=c Switches=s\n"
        "SwitchName=near Nodes=d1\nSwitchName=s Switches=l[2,10]\n"
        "SwitchName=l10 Nodes=c1\nSwitchName=l2 Nodes=a[1-2],b\n"
    )
    joined = rendered(graph, commonRoot=True).text
    assert joined.startswith(
        "SwitchName=fabricmap-root Switches=fabricmap-spacer3-fabricmap-root,top\n"
    )


@pytest.mark.fault("A4")
def test_no_node_vanishes_from_a_tree():
    output = rendered(graph_of("n[1-2] leaf<spine", "n3 spine", "n4 -"))
    assert lines(output.text) == [
        "SwitchName=no-topology Nodes=n4",
        "SwitchName=spine Switches=leaf,spine-nodes",
        "SwitchName=leaf Nodes=n[1-2]",
        "SwitchName=spine-nodes Nodes=n3",
    ]
    assert (set(output.placed), set(output.unplaced)) == ({"n1", "n2", "n3"}, {"n4"})


def test_display_names_follow_the_order_of_ids():
    graph = graph_of("n1 a<r", "n2 b<r", switch_names={"a": "switch.1.2", "b": "switch.1.1"})
    assert rendered(graph).text == (
        "SwitchName=r Switches=switch.1.[1-2]\n# switch.1.2=a\nSwitchName=switch.1.2 Nodes=n1\n"
        "# switch.1.1=b\nSwitchName=switch.1.1 Nodes=n2\n"
    )
    assert (
        "switch.1" not in rendered(graph, topologies={"t": {"plugin": TREE, "nodes": ["n1"]}}).text
    )


@pytest.mark.fault("C1")
def test_a_long_number_renames_a_switch_but_never_a_node():
    node = "n" + "1" * 21
    text = rendered(graph_of(f"{node} {'9' * 20}<{'8' * 19}")).text
    assert re.search(rf"SwitchName={'9' * 20}-\w+ Nodes={node}\n", text)
    assert f"SwitchName={'8' * 19} " in text


def test_a_node_name_cannot_add_a_setting():
    evil = "x\nSwitchName=evil"
    graph = Graph.of([Instance("1", path=("l",), names=(evil,)), Instance("n1", path=("l",))])
    output = rendered(graph)
    assert (output.text, list(output.unplaced)) == ("SwitchName=l Nodes=n1\n", [evil])


@pytest.mark.fault("B8")
def test_inferred_sizes_start_at_the_smallest_domain():
    graph = graph_of("a[1-18] l2<s x", "b[1-18] l1<s y", "c[1-19] l3<s z")
    assert row(rendered(graph, plugin=BLOCK).text) == (
        "block002=b[1-18] block001=a[1-18] block003=c[1-19] 18,36"
    )


@pytest.mark.fault("B6", "B7")
def test_given_sizes_stay_and_blocks_follow_the_fabric():
    graph = graph_of("a[1-17] l1<s1<c x", "b[1-18] l3<s2<c y", "c[1-18] l2<s1<c z")
    text = rendered(graph, plugin=BLOCK, blockSizes=[18, 36]).text
    assert row(text) == "block001=a[1-17] block003=c[1-18] block002=b[1-18] - 18,36"
    assert "BlockName=block004\n" in text


def test_a_large_domain_is_split_in_natural_order_and_aligned():
    graph = graph_of("n[8-12] l x", "m1 l y")
    assert row(rendered(graph, plugin=BLOCK, blockSizes=[2, 8]).text) == (
        "block005=m1 - - - block001=n[8-9] block002=n[10-11] block003=n12 - 2,8"
    )


def test_subdomains_are_blocks_within_their_domain():
    graph = graph_of("a[1-2] l d d.1", "b[1-2] l d d.2", "c1 l d d.3", "e1 m e e.1")
    assert row(rendered(graph, plugin=BLOCK).text) == (
        "block001=a[1-2] block002=b[1-2] block003=c1 - block005=e1 - - - 2,8"
    )


@pytest.mark.fault("B2", "C3")
@pytest.mark.parametrize(("graph", "plugin"), [(graph_of("n1 l"), BLOCK), (Graph(), TREE)])
def test_an_empty_topology_is_an_error(graph, plugin):
    with pytest.raises(BadInput, match="no node has"):
        rendered(graph, plugin=plugin)


def test_padding_is_bounded():
    graph = graph_of("n[1-40000] l big", *(f"m{i} l d{i}" for i in range(20)))
    with pytest.raises(BadInput, match="over the limit"):
        rendered(graph, plugin=BLOCK, blockSizes=[1, 2])


@pytest.mark.parametrize(
    ("template", "name"),
    [("rack$1", "rack07"), ("${r}x", "07x"), ("a$rx", "a"), ("$$-${2}$9", "$-n"), ("$0", "r07n")],
)
def test_block_names_are_filled_in_as_go_does(template, name):
    rule = {"nodeNameRegexp": r"r(?P<r>\d+)(n)", "format": template}
    text = rendered(graph_of("xr07n[1-2] l d"), plugin=BLOCK, blockName=rule).text
    assert text.startswith(f"# {name}=d\nBlockName={name} Nodes=xr07n[1-2]\n")


@pytest.mark.fault("A14")
@pytest.mark.parametrize(
    ("second", "problem"),
    [
        ("odd", "node odd does not match"),
        ("r2n1,r3n1", "node r3n1 gives the name '3', but r2n1 gives '2'"),
        ("r1n2", r"node r1n2 gives the name '1', which block block001 \(a\) has already"),
        ("rn1", "node rn1 gives the name ''"),
    ],
)
def test_a_bad_block_name_names_the_block_and_the_node(second, problem):
    rule = {"nodeNameRegexp": r"r(\d*)n", "format": "$1"}
    with pytest.raises(BadInput, match=rf"in block block002 \(b\), {problem}"):
        rendered(graph_of("r1n1 l a", f"{second} l b"), plugin=BLOCK, blockName=rule)


def test_a_pattern_cannot_backtrack():
    rule = {"nodeNameRegexp": "^(a+)+$", "format": "x"}
    with pytest.raises(BadInput, match="does not match"):
        rendered(graph_of(f"{'a' * 200}b l d"), plugin=BLOCK, blockName=rule)


@pytest.mark.fault("B4", "B9", "B10", "B11", "C5")
def test_named_topologies():
    graph = graph_of("a[1-2] l1<s", "b1 l2<s", "g[1-2] - nvl", "cpu1 -")
    output = rendered(
        graph,
        topologies={
            "tree": {"plugin": TREE, "nodes": ["a1", "ghost"], "clusterDefault": True},
            "gpu": {"plugin": BLOCK, "nodes": ["g[1-2]"]},
            "cpu": {"plugin": TREE, "nodes": ["cpu1"]},
        },
    )
    blocks = {"block_sizes": [2], "blocks": [{"block": "block1", "nodes": "g[1-2]"}]}
    switches = [{"switch": "s", "children": "l1"}, {"switch": "l1", "nodes": "a1"}]
    assert yaml.safe_load(output.text) == [
        {"topology": "cpu", "cluster_default": False, "flat": True},
        {"topology": "gpu", "cluster_default": False, "block": blocks},
        {"topology": "tree", "cluster_default": True, "tree": {"switches": switches}},
    ]
    assert [finding.nodes for finding in output.findings] == [("ghost",)]
    assert list(output.unplaced) == ["cpu1"]


@pytest.mark.fault("B13")
def test_only_a_partition_needs_the_scheduler():
    topologies = {"f": {"plugin": FLAT, "partition": "p"}, "t": {"plugin": TREE, "nodes": ["n1"]}}
    assert slurm_engine(topologies=topologies).observe({}).nodes is None
    with pytest.raises(BadInput, match="give nodes, or use `plan`"):
        rendered(graph_of("n1 l"), topologies={"t": {"plugin": TREE, "partition": "p"}})


@pytest.mark.fault("C2")
def test_yaml_never_fills_a_page_exactly():
    topologies = {"t": Topology("t")}
    room = 4096 - len(write_file(topologies, yaml=True))
    assert len(write_file(topologies, yaml=True, banner="#" * (room - 1) + "\n")) == 4097


@pytest.mark.fault("C19")
@pytest.mark.parametrize(
    ("params", "problem"),
    [
        ({"blockSizes": [18, 54]}, "54 is not 18 times"),
        ({"blockSizes": [8, 4]}, "4 is not 8 times"),
        ({"blockSizes": [4, 4]}, "4 is not 4 times"),
        ({"blockSizes": [0]}, r"blockSizes\[0\]"),
        ({"blockSizes": "4,8"}, "valid list"),
        ({"plugin": FLAT}, "plugin"),
        ({"blockName": {"nodeNameRegexp": "a", "format": "b"}}, "needs plugin topology/block"),
        ({"plugin": BLOCK, "blockName": {"nodeNameRegexp": "(?=a)", "format": "b"}}, "not an RE2"),
        ({"plugin": BLOCK, "blockName": {"format": "b"}}, "nodeNameRegexp"),
        ({"plugin": TREE, "topologies": {"a": {"plugin": FLAT}}}, "not both"),
        ({"topologies": {"a": {"plugin": BLOCK}}}, "needs nodes or partition"),
        ({"topologies": {"a": {"plugin": TREE, "nodes": []}}}, "needs nodes or partition"),
        ({"topologies": {"a": {"plugin": TREE, "nodes": ["n[1-999999999]"]}}}, "over the limit"),
        ({"topologies": {'a"': {"plugin": FLAT}}}, "topology name"),
        ({"topologies": {n: {"plugin": FLAT, "clusterDefault": True} for n in "ab"}}, "only one"),
        ({"statusFile": True}, "needs topologyConfigPath"),
        ({"topologyConfigPath": "t.conf", "controller": {"ssh": "h"}}, "must start with /"),
    ],
)
def test_bad_parameters_are_named(params, problem):
    with pytest.raises(BadInput, match=problem):
        SlurmEngine.Params.parse(params)


@pytest.mark.fault("C21")
@pytest.mark.parametrize(
    ("switches", "problem"),
    [
        ([], "no topology"),
        ([Switch("a", nodes=["n1"]), Switch("a", nodes=["n2"])], "defined twice: a"),
        ([Switch("a", ["b"])], "not defined: b"),
        ([Switch("a", ["b"]), Switch("b", ["a"])], "own ancestors: a,b"),
        ([Switch("a", ["b"], ["n1"]), Switch("b", nodes=["n2"])], "both nodes and switches: a"),
        ([Switch("a", nodes=["n1"]), Switch("b", nodes=["n1"])], "two places: n1"),
    ],
)
def test_what_slurm_cannot_load_is_found(switches, problem):
    topologies = {"default": Topology(switches=switches)} if switches else {}
    assert problem in flaw(topologies, RELAXED, ())


@pytest.mark.fault("C8")
@examples(100)
@given(graphs(), any_params, st.randoms())
def test_shuffled_input_gives_the_same_bytes(graph, params, random):
    def text():
        instances = random.sample(graph.instances, len(graph.instances))
        nodes = tuple(Node(each.names[0]) for each in random.sample(instances, len(instances)))
        shuffled = Graph.of(instances, switch_names=graph.switch_names)
        return slurm_engine(**params).render(shuffled, SlurmEngine.State(nodes=nodes)).text

    assert text() == text() == rendered(graph, **params).text


@examples(100)
@given(graphs(), any_params)
def test_any_graph_gives_a_sound_file_that_reads_back(graph, params):
    output = rendered(graph, **params)
    read = read_file(output.text, yaml="topologies" in params)
    assert flaw(read, RELAXED, ()) == ""
    assert differences(read, output.topologies) == []
    assert {*output.placed, *output.unplaced} == {each.names[0] for each in graph.instances}


@examples(100)
@given(graphs())
def test_a_tree_groups_nodes_as_the_graph_does(graph):
    places = rendered(graph).topologies["default"].places
    switched = [each for each in graph.instances if each.path]
    for one in switched:
        for other in switched:
            same_leaf = places[one.names[0]][0] == places[other.names[0]][0]
            same_root = places[one.names[0]][-1] == places[other.names[0]][-1]
            assert (same_leaf, same_root) == (
                one.path == other.path,
                one.path[-1] == other.path[-1],
            )
