"""A job can crash slurmctld if leaves differ in depth, so fabricmap writes no such tree."""

from dataclasses import replace

import pytest
from hypothesis import given

from fabricmap.engines.slinky.rendering import skeleton
from fabricmap.engines.slurm.depths import with_spacers, without_spacers
from fabricmap.engines.slurm.node_topology import Override, keep_named_units
from fabricmap.engines.slurm.ownership import BANNER
from fabricmap.engines.slurm.reading import read_file
from fabricmap.engines.slurm.rules import RELAXED, flaw
from fabricmap.engines.slurm.topology import Switch, Topology, without_joints
from tests.engines.slurm.support import examples, graph_of, graphs, relaid, rendered
from tests.engines.slurm.test_adoption import messages
from tests.engines.slurm.test_slurmctld import places, target
from tests.rigs.slurm import Crashed

NODES = "n[1-4],c[1-2]"
GRAPH = graph_of("n[1-2] a<ib", "n[3-4] b<ib")
INFINIBAND = "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-4]\nSwitchName=ib Switches=a,b\n"
UNEVEN = INFINIBAND + "SwitchName=eth Nodes=c[1-2]\nSwitchName=site Switches=ib,eth\n"
SPACER = "fabricmap-spacer1-site"
EVEN = {*UNEVEN.replace("ib,eth", f"ib,{SPACER}").splitlines(), f"SwitchName={SPACER} Switches=eth"}
RANGE = "-N2-9"  # more nodes than any switch has


@pytest.mark.parametrize("version", ["26.05", "24.11"])
def test_the_sites_own_uneven_tree_stays_with_a_finding_and_does_crash_slurm(start_slurm, version):
    slurm = start_slurm(NODES, UNEVEN, version=version)
    said = messages(target(slurm).publish(GRAPH), "uneven-tree")
    assert "partition all, the leaves eth and b have 1 and 2 switches" in said
    assert "`evenDepth: true`" in said and slurm.topology_file.read_text() == UNEVEN
    with pytest.raises(Crashed):
        slurm.test_job(RANGE)


def test_the_remedy_works_and_unpublish_does_not_undo_it(start_slurm):
    slurm = start_slurm(NODES, UNEVEN)
    cluster = target(slurm, evenDepth=True)
    assert not messages(cluster.publish(GRAPH), "uneven-tree")
    assert set(slurm.topology_file.read_text().splitlines()) == EVEN and slurm.test_job(RANGE)
    assert target(slurm).plan(GRAPH).changes == ()
    held = cluster.unpublish()
    assert "crash the scheduler" in held.hold and "`fabricmap unpublish --force`" in held.hold
    assert "partition all: the leaves eth and b" in held.hold_effect and slurm.test_job(RANGE)


def test_the_sites_short_branch_is_lengthened_once_a_partition_would_span_depths(start_slurm):
    slurm = start_slurm(NODES, UNEVEN, SLURM_EXTRA="PartitionName=cpu Nodes=c[1-2]")
    cluster = target(slurm)
    cluster.publish(GRAPH)
    assert not cluster.publish(graph_of("n[1-2] a<ib", "n[3-4],c1 b<ib")).hold
    assert places(slurm)["c2"] == ("eth", SPACER, "site")
    assert slurm.test_job("--partition=cpu", RANGE) and slurm.test_job(RANGE)


def test_an_uneven_file_that_a_tool_put_back_is_mended_and_not_held(start_slurm):
    slurm = start_slurm(NODES, UNEVEN)
    target(slurm, evenDepth=True).publish(GRAPH)
    slurm.topology_file.write_text(UNEVEN)
    assert not target(slurm).publish(GRAPH).hold
    assert set(slurm.topology_file.read_text().splitlines()) == EVEN


def test_returned_text_keeps_the_sources_depths_with_a_finding_unless_asked():
    graph = graph_of("n1 a<ib<top", "n2 b<ib<top", "c1 eth<top")
    plain, even = rendered(graph), rendered(graph, evenDepth=True)
    assert "spacer" not in plain.text and "can crash slurmctld" in messages(plain, "uneven-tree")
    assert "fabricmap-spacer1-top Switches=eth\n" in even.text and not even.findings


def test_nodes_without_a_place_are_as_deep_as_the_others(start_slurm):
    slurm = start_slurm(NODES, "SwitchName=everything Nodes=n[1-4],c[1-2]\n")
    cluster = target(slurm)
    cluster.publish(GRAPH)
    spacer = "fabricmap-spacer1-fabricmap-root"
    assert places(slurm)["c1"] == ("no-topology", spacer, "fabricmap-root")
    assert slurm.test_job(RANGE) == "c[1-2],n[1-4]" and cluster.plan(GRAPH).changes == ()

    cluster.publish(graph_of("n[1-2] a<ib", "n[3-4] b<ib", "c[1-2] c<ib"))
    assert "fabricmap-" not in slurm.topology_file.read_text()


def test_an_uneven_file_of_our_own_is_mended_at_the_next_refresh(start_slurm):
    uneven = UNEVEN.replace("eth", "no-topology").replace("site", "fabricmap-root")
    slurm = start_slurm(NODES, BANNER + uneven)
    assert not target(slurm).publish(GRAPH).hold and slurm.test_job(RANGE) == "c[1-2],n[1-4]"


@pytest.mark.parametrize(
    ("added", "deepened"),
    [(["c[1-2] c<ib"], ""), (["c1 c<pod<ib", "c2 d<pod<ib"], "a,b"), ([], "no-topology")],
    ids=["a rack like the others", "a pod with a tier more", "nodes without a place"],
)
def test_an_adopted_tree_stays_even_as_it_grows(start_slurm, added, deepened):
    site_file = INFINIBAND if added else INFINIBAND + "SwitchName=top Switches=ib\n"
    slurm = start_slurm("n[1-4]", site_file)
    cluster = target(slurm)
    cluster.publish(GRAPH)
    with (slurm.folder / "slurm.conf").open("a") as conf:
        conf.write("NodeName=c[1-2] NodeAddr=127.0.0.1,127.0.0.1 State=EXTERNAL\n")
    slurm.run("scontrol", "reconfigure")
    grown = graph_of("n[1-2] a<ib", "n[3-4] b<ib", *added)
    assert not messages(cluster.publish(grown), "uneven-tree")
    spacers = [s for s in cluster_tree(slurm).switches if s.name.startswith("fabricmap-spacer")]
    assert ",".join(child for spacer in spacers for child in spacer.children) == deepened
    assert slurm.test_job(RANGE) == "c[1-2],n[1-4]" and cluster.plan(grown).changes == ()


def cluster_tree(slurm):
    return read_file(slurm.topology_file.read_text(), yaml=False)["default"]


@examples(60)
@given(graphs(), graphs())
def test_every_root_has_its_leaves_at_one_depth(first, second):
    params = {"commonRoot": True, "evenDepth": True}
    text = relaid(second, rendered(first, **params).text, **params)
    tree = read_file(text, yaml=False)["default"]
    assert len(set(map(len, tree.places.values()))) == 1
    plain = without_spacers(tree)
    assert with_spacers(plain).places == tree.places
    assert all(without_joints(tree.places[n]) == without_joints(p) for n, p in plain.places.items())


def test_a_switch_that_stays_only_because_a_node_names_it_is_as_deep_as_the_others():
    before = read_file(INFINIBAND + "SwitchName=top Switches=ib\n", yaml=False)["default"]
    deeper = rendered(graph_of("n[1-2] a<pod<ib", "n[3-4] c<pod<ib")).text
    named = {Override("default", ("b",)): ["n3"]}
    kept = keep_named_units(read_file(deeper, yaml=False), {"default": before}, named)["default"]
    assert kept.paths["b"] == ("b", "fabricmap-spacer1-ib", "ib")


def test_slinkys_skeleton_has_the_spacers_above_real_switches_only():
    def in_skeleton(*racks):
        graph = graph_of("n[1-2] a<ib", *racks)
        tree = read_file(rendered(graph, commonRoot=True).text, yaml=False)["default"]
        return skeleton(tree, Topology()).units

    assert in_skeleton("c1 -") == {"fabricmap-root"}
    assert in_skeleton("c1 eth") == {"fabricmap-root", "fabricmap-spacer1-fabricmap-root"}


@pytest.mark.parametrize("name", [SPACER, "x" * 64], ids=["a spacer's", "the longest"])
def test_no_name_of_a_real_switch_is_mixed_up_with_a_spacers(name):
    graph = graph_of(f"n1 a<ib<{name}", f"n2 b<ib<{name}", f"c1 eth<{name}")
    tree = read_file(rendered(graph, evenDepth=True).text, yaml=False)["default"]
    assert flaw({"default": tree}, RELAXED, ()) == "" and max(map(len, tree.units)) <= 64
    assert [len(without_joints(tree.places[node])) for node in ("n1", "c1")] == [3, 2]
    assert len(tree.places["c1"]) == 3


def test_a_cycle_is_left_for_the_check_that_names_it():
    cycle = Topology(switches=[Switch("a", ["b", "c"]), Switch("b", ["a"]), Switch("c", (), ["n"])])
    assert with_spacers(cycle, replace(cycle, adopted=True)) == cycle
