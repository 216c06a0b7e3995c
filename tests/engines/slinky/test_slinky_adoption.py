"""A site's own ConfigMap keys: what stays of them, and how they come back."""

import pytest

from fabricmap.engines.slurm.reading import read_file
from tests.engines.slinky.test_slinky import EVERY, GRAPH, RACKS, SKELETON, Site
from tests.engines.slurm.support import BLOCK, TREE, graph_of, row

HAND_KEPT = "SwitchName=a Nodes=w[1-3]\nSwitchName=b Nodes=w[3-4]\nSwitchName=t Switches=a,b\n"


@pytest.fixture
def site(kube):
    return Site(kube)


def edit(site, data):
    site.kube.call("PATCH", f"{site.api}/configmaps/slurm", {"data": data})


@pytest.mark.fault("D5")
def test_a_change_between_the_two_keys_loses_nothing(site):
    site.add_config_map({"topology.conf": HAND_KEPT})
    topologies = {"fabric": {"plugin": TREE, "podSelector": EVERY}}
    split = graph_of("k[1-2] l1", "k[3-4] l2")
    assert "`adopt: true`" in site.target(topologies=topologies).publish(split).hold
    target = site.target(topologies=topologies, adopt=True)
    target.publish(split)
    assert 'children: "a,b"' in site.file("topology.yaml")
    assert '"topology.yaml":null' in site.target().plan(split).unused

    assert [each.kind for each in target.unpublish().findings] == ["not-restored"]
    left = read_file(site.file("topology.yaml"), yaml=True)["fabric"]
    assert left.places == read_file(HAND_KEPT, yaml=False)["default"].places
    assert site.file() == HAND_KEPT


@pytest.mark.fault("D8", "D9")
def test_included_padding_stays_and_the_first_original_comes_back(site):
    first = "Include racks.conf\nBlockSizes=1,2\n"
    site.add_config_map({"topology.conf": first})
    target = site.target(plugin=BLOCK, adopt=True)
    graph = graph_of("k1 l1<s1 a", "k2 l2<s2 b", "k3 l3<s3 c")
    assert "line 1: the included file racks.conf" in target.publish(graph).hold
    edit(site, {"racks.conf": "BlockName=a Nodes=w1\nBlockName=pad\nBlockName=b Nodes=w2\n"})
    target.publish(graph)
    assert row(site.file()) == "a=w1 - b=w2 - block002=w3 - 1,2"

    edit(site, {"topology.conf": "BlockName=second Nodes=w1\n"})
    target.publish(graph)
    target.unpublish()
    assert site.file() == first
    edit(site, {"topology.conf": "BlockName=third Nodes=w1\n"})
    target.publish(graph)
    target.unpublish()
    assert "third" in site.file()


@pytest.mark.fault("D1")
def test_slurm_loads_each_skeleton_while_nodes_still_name_the_last_root(site, start_slurm):
    target = site.target(**SKELETON)
    target.publish(GRAPH)
    slurm = start_slurm("n1", site.file(), SLURM_EXTRA="MaxNodeCount=9")
    slurm.run("scontrol", "create", "NodeName=w[1-4]", "State=EXTERNAL", "CPUs=1")
    deeper = graph_of(RACKS[0], "k3 l3<s3<pod<hall", "k4 l4<s4<pod<hall")
    for graph in (GRAPH, graph_of(RACKS[0], "k[3-4] l2"), GRAPH, deeper):
        target.publish(graph)
        slurm.topology_file.write_text(site.file())
        slurm.run("scontrol", "reconfigure")
        for host, spec in site.specs().items():
            slurm.run("scontrol", "update", f"NodeName=w{host[1:]}", f"Topology={spec}")
        slurm.run("sbatch", "--test-only", "-w", "w[1-4]", "--wrap", "true")
        assert slurm.test_job("-N2-9") == "w[1-4]"  # which would crash on an uneven tree


@pytest.mark.fault("E11", "E12", "E13")
def test_an_adopted_key_is_edited_in_place_and_guarded_like_a_file(site):
    wrong = (
        "# from Helm\nSwitchName=a Nodes=w[1-3] LinkSpeed=9\nSwitchName=b Nodes=w4\n"
        "SwitchName=t Switches=b,a\n"
    )
    right = wrong.replace("w[1-3]", "w[1-2]").replace("w4", "w[3-4]")
    graph = graph_of("k[1-2] l1<s", "k[3-4] l2<s")
    site.add_config_map({"topology.conf": wrong})
    target = site.target(adopt=True)
    for value in (wrong, None, wrong, wrong):
        edit(site, {"topology.conf": value})
        assert (target.publish(graph).hold, site.file()) == ("", right)
    for value, hold in (
        (wrong, "another tool keeps"),
        (right.replace("b Nodes", "b Node"), "line 3"),
    ):
        edit(site, {"topology.conf": value})
        assert hold in target.publish(graph).hold and site.file() == value
