"""A site's own file: what stays of it, and how it comes back."""

import re

import pytest
from hypothesis import given

from fabricmap.engines.slurm.compare import differences
from fabricmap.engines.slurm.ownership import BANNER
from fabricmap.engines.slurm.reading import read_file
from fabricmap.engines.slurm.rules import RELAXED, flaw
from fabricmap.engines.slurm.topology import POSITIONS_NOTE
from tests.engines.slurm.support import (
    BLOCK,
    TREE,
    block_params,
    examples,
    graph_of,
    graphs,
    relaid,
    rendered,
)
from tests.engines.slurm.test_slurmctld import places, target

GRAPH = graph_of("n[1,3,5] l1<s", "n[2,4,6] l2<s")
TWO_PLACES = "SwitchName=a Nodes=n[1-4]\r\nSwitchName=b Nodes=n[4-6]\r\nSwitchName=t Switches=a,b"
HAND_KEPT = "SwitchName=a Nodes=n[1-3]\nSwitchName=b Nodes=n[4-6]\nSwitchName=t Switches=a,b\n"
FABRIC = {"fabric": {"plugin": TREE, "partition": "all", "clusterDefault": True}}
PADDED = (
    "BlockName=x1 Nodes=x[1-2]\nBlockName=x2 Nodes=x[3-4]\nBlockName=x3 Nodes=x[5-6]\n"
    "BlockName=block004\nBlockName=y1 Nodes=y[1-2]\nBlockName=y2 Nodes=y[3-4]\n"
    "BlockName=y3 Nodes=y[5-6]\nBlockName=spare\nBlockSizes=2,8\n"
)


def racks(*names):
    """Rack `x2` has x3 and x4, on its own leaf below the spine `x`."""
    numbered = [(name[0], int(name[1])) for name in names]
    return graph_of(*(f"{s}[{2 * n - 1}-{2 * n}] l{s}{n}<{s}<top d{s}{n}" for s, n in numbered))


def yaml_target(slurm, **params):
    path = str(slurm.folder / "topology.yaml")
    return target(slurm, **{"topologyConfigPath": path, "topologies": FABRIC} | params)


def messages(result, kind):
    return " ".join(each.message for each in result.findings if each.kind == kind)


@pytest.mark.fault("D9")
@pytest.mark.parametrize("sizes", [[], [2, 8]])
def test_padding_keeps_each_job_within_one_network_block(start_slurm, sizes):
    slurm = start_slurm("x[1-8],y[1-8],z[1-2]", PADDED)
    blocks = {"plugin": BLOCK, "blockSizes": sizes}
    cluster = target(slurm, **blocks)

    def larger_blocks():
        shown = slurm.run("scontrol", "show", "topology")
        return re.findall(r"AggregatedBlock=\S+ \S+ Nodes=(\S+)", shown)

    # With a third aggregate, Slurm stops looking for nodes at the first empty block.
    grown = racks("x1", "x2", "x3", "y1", "y2", "y3", "z1")
    assert "fall from 12 nodes to 6" in cluster.publish(grown).hold and slurm.test_job("-N12")
    cluster.publish(grown, guard=False)
    assert not any(slurm.test_job(f"-N{size}") for size in range(7, 15))
    assert larger_blocks() == ["x[1-6]", "y[1-6]", "z[1-2]"]
    cluster.publish(racks("x1", "x3", "y1", "y2", "y3", "y4", "z1"), guard=False)
    assert larger_blocks() == ["x[1-2,5-6]", "y[1-8]", "z[1-2]"]
    assert "nodes y[1-8] " in slurm.run("sbatch", "--test-only", "-N8", "--wrap", "true")

    full = racks("x1", "x2", "x3", "x4", "y1", "y2", "y3", "y4")
    cluster.publish(full)
    yaml_target(slurm, topologies={"fabric": FABRIC["fabric"] | blocks}).publish(full)
    assert larger_blocks() == ["x[1-8]", "y[1-8]"]
    assert places(slurm)["x3"] == ("x2",)


@pytest.mark.fault("D9")
@examples(60)
@given(graphs(), graphs(), block_params)
def test_a_padded_row_takes_any_graph_and_settles_at_once(first, second, params):
    before = POSITIONS_NOTE + rendered(first, **params).text
    text = relaid(second, before, **params)
    old, new = (read_file(each, yaml=False) for each in (before, text))
    assert flaw(new, RELAXED, ()) == ""
    assert len(new["default"].places) == sum(bool(each.domain) for each in second.instances)
    at = {block.name: index for index, block in enumerate(old["default"].blocks) if block.nodes}
    assert all(at.get(b.name, i) == i for i, b in enumerate(new["default"].blocks))
    assert (
        differences(new, read_file(relaid(second, POSITIONS_NOTE + text, **params), yaml=False))
        == []
    )


@pytest.mark.fault("D8")
def test_the_first_original_comes_back_byte_for_byte(start_slurm):
    slurm = start_slurm("n[1-6]", TWO_PLACES)
    cluster = target(slurm)
    cluster.publish(GRAPH)
    slurm.topology_file.write_text(HAND_KEPT)
    cluster.publish(GRAPH)
    edited = slurm.topology_file.read_text()
    assert "has edits by hand" in messages(cluster.plan_unpublish(), "edits-replaced")
    cluster.unpublish()
    assert slurm.topology_file.read_bytes() == TWO_PLACES.encode()
    assert (slurm.folder / "topology.conf.fabricmap-previous").read_text() == edited


@pytest.mark.fault("D8")
def test_included_lines_count_and_the_file_returns_only_with_them(start_slurm):
    slurm = start_slurm("n[1-6]")
    first, included = "include racks.conf\n", slurm.folder / "racks.conf"
    included.write_text(HAND_KEPT)
    slurm.topology_file.write_text(first)
    slurm.run("scontrol", "reconfigure")
    cluster = target(slurm, reconfigure=False)
    assert cluster.plan(graph_of("n[1-3] a<t", "n[4-6] b<t")).changes == ()
    moved = graph_of("n[1-2] a<t", "n[3-6] b<t")
    assert [each.name for each in cluster.plan(moved).changes[1:]] == ["n3"]
    cluster.publish(moved)
    assert "cannot tell whether every node" in cluster.unpublish().hold  # the lines were copied in
    cluster.unpublish(forced=True)
    assert slurm.topology_file.read_text() == first

    cluster.publish(moved)
    included.unlink()
    assert f"includes {included}, which is missing" in cluster.unpublish().hold
    slurm.run("scontrol", "reconfigure")
    assert places(slurm)["n3"] == ("b", "t")


@pytest.mark.fault("E10")
def test_unpublish_is_held_for_a_node_that_neither_the_original_nor_its_include_has(start_slurm):
    slurm = start_slurm("n[1-7]")
    first = "Include a.conf\nSwitchName=b Nodes=n[4-6]\nSwitchName=t Switches=a,b\n"
    (slurm.folder / "a.conf").write_text("SwitchName=a Nodes=n[1-3]\n")
    slurm.topology_file.write_text(first)
    slurm.run("scontrol", "reconfigure")
    cluster = target(slurm)
    cluster.publish(graph_of("n[1-3] a<t", "n[4-7] b<t"))
    assert slurm.topology_file.read_text() == first.replace("4-6", "4-7")
    held = cluster.unpublish()
    assert held.hold and held.plan.jobs[0].stranded == {"n7"} and slurm.test_job("-N7")

    slurm.run("scontrol", "update", "NodeName=n7", "State=DOWN", "Reason=retired")
    assert not cluster.unpublish().hold and slurm.topology_file.read_text() == first


def test_a_node_that_our_topology_yaml_lacks_gets_a_place_in_topology_conf(start_slurm):
    slurm = start_slurm("n[1-6]", HAND_KEPT)
    yaml_target(slurm).publish(GRAPH)
    with (slurm.folder / "slurm.conf").open("a") as conf:
        conf.write("NodeName=cpu1 NodeAddr=127.0.0.1 State=EXTERNAL\n")
    slurm.run("scontrol", "reconfigure")
    target(slurm).publish(GRAPH)
    (slurm.folder / "topology.yaml").unlink()
    target(slurm).publish(GRAPH)
    assert slurm.test_job("-N7")


@pytest.mark.fault("D5")
def test_topology_yaml_hides_a_sites_conf_only_with_adopt_and_until_unpublish(start_slurm):
    slurm = start_slurm("n[1-6]", HAND_KEPT)
    yaml, before = slurm.folder / "topology.yaml", places(slurm)
    hold = yaml_target(slurm, adopt=False).publish(GRAPH).hold
    assert "ignore" in hold and "`adopt: true`" in hold and not yaml.exists()
    assert "n[2-6]" in messages(yaml_target(slurm).publish(graph_of("n1 a<t")), "hand-placed")
    assert places(slurm, "fabric") == before

    yaml_target(slurm, adopt=False).publish(GRAPH)
    assert places(slurm)["n5"] == places(slurm)["n1"] == ("a", "t")
    yaml_target(slurm).unpublish()
    assert (yaml.exists(), slurm.topology_file.read_text()) == (False, HAND_KEPT)
    assert places(slurm) == before

    # Once a partition names the topology, Slurm cannot start without the file.
    yaml_target(slurm).publish(graph_of("n[1-3] l1", "n[4-6] l2"))
    assert places(slurm)["n1"] == ("a", "t")
    with (slurm.folder / "slurm.conf").open("a") as conf:
        conf.write("PartitionName=gpu Nodes=ALL Topology=fabric\n")
    left = messages(yaml_target(slurm).unpublish(), "not-restored")
    assert "partition gpu has `Topology=fabric`" in left and f"rm {yaml}" in left
    assert places(slurm, "fabric") == places(slurm) == before


@pytest.mark.fault("D5")
def test_a_target_changes_to_topology_yaml_and_back(start_slurm):
    slurm = start_slurm("n[1-6]", BANNER + "SwitchName=everything Nodes=n[1-6]\n")
    yaml, split = slurm.folder / "topology.yaml", graph_of("n[1-3] l1", "n[4-6] l2")
    target(slurm).publish(split)
    before = places(slurm)
    assert yaml_target(slurm, adopt=False).publish(split).hold == ""
    assert places(slurm, "fabric") == before

    yaml_target(slurm, topologies={"renamed": FABRIC["fabric"]}).publish(split)
    assert places(slurm, "renamed") == before

    # The hidden file, in which the nodes no longer share a root, is not what jobs have now.
    slurm.topology_file.write_text(BANNER + rendered(split).text)
    unused = target(slurm).publish(split).plan.unused
    slurm.run(*re.search(r"`(mv .*?)`", unused)[1].split())
    slurm.run("scontrol", "reconfigure")
    assert target(slurm).publish(split).hold == ""
    assert (yaml.exists(), places(slurm)) == (False, before)
