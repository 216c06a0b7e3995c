"""What stays as it is from one file to the next."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabricmap.engines.slurm.compare import differences
from fabricmap.engines.slurm.reading import read_file
from fabricmap.engines.slurm.rules import RELAXED, flaw
from fabricmap.graph import Graph
from tests.engines.slurm.support import (
    BLOCK,
    block_params,
    examples,
    graph_of,
    graphs,
    lines,
    relaid,
    rendered,
    row,
    tree_params,
    yaml_params,
)

any_params = tree_params | block_params | yaml_params
RACKS = "m[1-2] l2<s m", "p[1-2] l3<s p"


@pytest.mark.fault("A20")
@pytest.mark.parametrize("sizes", [[], [2, 4]])
def test_a_rack_that_sorts_first_renames_no_block(sizes):
    before = rendered(graph_of(*RACKS), plugin=BLOCK, blockSizes=sizes).text
    after = relaid(graph_of("a[1-2] l1<s a", *RACKS), before, plugin=BLOCK, blockSizes=sizes)
    assert row(after).startswith("block003=a[1-2] block001=m[1-2] block002=p[1-2] ")


def test_a_block_keeps_its_name_when_its_nodes_or_its_domain_id_change():
    before = rendered(graph_of(*RACKS), plugin=BLOCK).text
    after = relaid(graph_of("m[1-2] l2<s zz", "q[1-2] l3<s p"), before, plugin=BLOCK)
    assert row(after) == "block001=m[1-2] block002=q[1-2] 2,4"


def test_inferred_sizes_stay_while_slurm_can_load_them():
    before = rendered(graph_of(*RACKS), plugin=BLOCK).text
    shrunk = graph_of("m1 l2<s m", RACKS[1])
    assert row(relaid(shrunk, before, plugin=BLOCK)).endswith(" 2,4")
    assert row(relaid(shrunk, before, plugin=BLOCK, full_blocks=True)).endswith(" 1,2")


def test_a_lost_node_moves_no_other_within_a_split_domain():
    before = rendered(graph_of("n[1-6] l d"), plugin=BLOCK, blockSizes=[3]).text
    after = relaid(graph_of("n[2-6] l d"), before, plugin=BLOCK, blockSizes=[3])
    assert row(after) == "block001=n[2-3] block002=n[4-6] 3"
    after = relaid(graph_of("n[2,5-6] l d"), after, plugin=BLOCK, blockSizes=[3])
    assert row(after) == "block002=n[2,5-6] 3"


@pytest.mark.fault("C14")
def test_powered_down_nodes_take_no_room_from_running_ones():
    before = rendered(graph_of("n[1-2] l d"), plugin=BLOCK, blockSizes=[2]).text
    after = relaid(graph_of("n[2-3] l d"), before, down="n1", plugin=BLOCK, blockSizes=[2])
    assert row(after) == "block001=n[1-3] 2"


def test_a_node_that_returns_elsewhere_does_not_take_its_old_block_along():
    before = rendered(graph_of(*RACKS), plugin=BLOCK).text
    after = relaid(graph_of("m1,p[1-2] l3<s p"), before, down="m2", plugin=BLOCK)
    assert row(after) == "block001=m2 block002=m1,p[1-2] 2,4"


def test_numbered_display_names_stay_with_their_switch():
    before = "# switch.1.1=b\nSwitchName=switch.1.1 Nodes=n2\n"
    graph = graph_of("n1 a", "n2 b", switch_names={"a": "switch.1.1", "b": "switch.1.2"})
    after = relaid(graph, before)
    assert before in after
    assert len(read_file(after, yaml=False)["default"].units - {"fabricmap-root"}) == 2
    assert relaid(graph, after) == after


def test_a_kept_leaf_follows_its_spine_to_a_new_core():
    before = rendered(graph_of("n1 l1<s<old", "n2 l2<s<old")).text
    assert lines(relaid(graph_of("n2 l2<s<new"), before, held="n1")) == [
        "SwitchName=new Switches=s",
        "SwitchName=s Switches=l[1-2]",
        "SwitchName=l1 Nodes=n1",
        "SwitchName=l2 Nodes=n2",
    ]


def test_a_power_cycle_joins_no_roots_and_parts_none():
    graph = graph_of("n1 a", "n2 b")
    for common_root in (False, True):
        before = rendered(graph, commonRoot=common_root).text
        down = relaid(graph_of("n1 a"), before, down="n2")
        assert down == before == relaid(graph, down)
    assert relaid(graph, down, commonRoot=False) == rendered(graph).text


@pytest.mark.parametrize(
    "text",
    [
        "switchname = leaf  nodes=n[1-2]   # rack 1\r\n\r\n",
        'SwitchName=leaf LinkSpeed=100 \\\n  Nodes="n1,n2"',
    ],
)
def test_a_file_is_read_as_slurm_reads_it(text):
    assert read_file(text, yaml=False)["default"].places == {"n1": ("leaf",), "n2": ("leaf",)}


@given(st.text("SwitchName=Blocks: -[]\n#1,\\topology{}"), st.booleans())
def test_no_file_breaks_the_reader(text, yaml):
    assert all(isinstance(name, str) for name in read_file(text, yaml=yaml))


@examples(100)
@given(graphs(), graphs(), any_params)
def test_any_graph_after_any_other_is_sound_and_settles_at_once(first, second, params):
    down = ",".join({each.names[0] for each in first.instances} - {"n1", "gpu"})
    after = relaid(second, rendered(first, **params).text, down=down, **params)
    read = read_file(after, yaml="topologies" in params)
    assert flaw(read, RELAXED, ()) == ""
    again = relaid(second, after, down=down, **params)
    assert differences(read, read_file(again, yaml="topologies" in params)) == []


@pytest.mark.fault("C14")
@examples(100)
@given(graphs(), any_params, st.data())
def test_powering_down_moves_no_node(graph, params, data):
    params = params | {"commonRoot": True}
    gone = data.draw(st.sets(st.sampled_from(graph.instances)))
    rest = Graph.of(set(graph.instances) - gone, switch_names=graph.switch_names)
    before = rendered(graph, **params)
    after = relaid(rest, before.text, down=",".join(each.names[0] for each in gone), **params)
    read = read_file(after, yaml="topologies" in params)
    assert differences(before.topologies, read, order=False) == []


def test_a_rack_that_is_all_powered_down_keeps_its_position():
    racks = ["a1 l1<s z z.1", "b1 l2<s y y.1", "b2 l2<s y y.2", "c1 l3<s x x.1"]
    before = rendered(graph_of(*racks), plugin=BLOCK).text
    assert relaid(graph_of(racks[0], racks[3]), before, down="b[1-2]", plugin=BLOCK) == before
