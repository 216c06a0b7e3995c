"""A publication changes where jobs land, never whether they run. The real slurmctld judges."""

import json

import pytest

from fabricmap.engines.slurm.ownership import PLACEHOLDER
from fabricmap.graph.place import HandPlace, with_hand_places
from tests.engines.slurm.support import BLOCK, TREE, graph_of
from tests.engines.slurm.test_adoption import messages, yaml_target
from tests.engines.slurm.test_slurmctld import CLOUD, FLAT_YAML, places, target

NODES = "h[1-4],n[1-4],c[1-4]"
APART = """\
SwitchName=h1 Nodes=h[1-2]
SwitchName=h2 Nodes=h[3-4]
SwitchName=hdr Switches=h[1-2]
SwitchName=n1 Nodes=n[1-2]
SwitchName=n2 Nodes=n[3-4]
SwitchName=ndr Switches=n[1-2]
SwitchName=tor1 Nodes=c[1-2]
SwitchName=tor2 Nodes=c[3-4]
SwitchName=eth Switches=tor[1-2]
"""
HDR, NDR = ("h[1-2] a<x", "h[3-4] b<x"), ("n[1-2] c<y", "n[3-4] d<y")
FABRICS = graph_of(*HDR, *NDR)


def partitions(**nodes):
    return "".join(f"PartitionName={name} Nodes={members}\n" for name, members in nodes.items())


def can_share(slurm, nodes):
    return bool(slurm.test_job(f"--nodelist={nodes}"))


def add_to_slurm_conf(slurm, nodes, old="", new=""):
    conf = slurm.folder / "slurm.conf"
    lines = "".join(f"NodeName={node} NodeAddr=127.0.0.1 State=EXTERNAL\n" for node in nodes)
    conf.write_text(conf.read_text().replace(old, new) + lines)
    slurm.run("scontrol", "reconfigure")


@pytest.mark.fault("E6")
def test_powered_down_nodes_join_no_roots(start_slurm):
    asleep = f"{CLOUD}NodeName=p[1-3] State=CLOUD\n"
    extra = asleep + partitions(hdr="h[1-4],p1", ndr="n[1-4],p2", cpu="c[1-4]")
    slurm = start_slurm(NODES, APART, SLURM_EXTRA=extra)
    cluster = target(slurm)
    result = cluster.publish(FABRICS)
    slurm.run("scontrol", "reconfigure")
    assert [places(slurm)[node][1:] for node in ("p1", "p2", "p3")] == [("hdr",), ("ndr",), ()]
    assert ": p3. No job can use them together" in messages(result, "own-root")
    assert not any(can_share(slurm, pair) for pair in ("h1,n1", "h1,c1", "n1,c1", "p1,p2"))
    assert can_share(slurm, "h1,p1") and cluster.plan(FABRICS).changes == ()

    cluster.publish(graph_of(*HDR, *NDR, "p[1,3] d<y"))
    assert "SwitchName=n2 Nodes=n[3-4],p[1,3]" in slurm.topology_file.read_text()
    assert "fabricmap-root" not in slurm.topology_file.read_text()


@pytest.mark.fault("E6")
def test_a_link_between_the_sites_roots_is_a_finding_and_a_node_among_others_moves(start_slurm):
    slurm = start_slurm(NODES, APART)
    cluster = target(slurm)
    linked = graph_of(*(f"{rack}<core" for rack in (*HDR, *NDR)))
    assert "between hdr,ndr" in messages(cluster.publish(linked), "roots-apart")
    assert slurm.topology_file.read_text() == APART

    for top in ("<core", ""):
        racks = "h[1-2] a<x", "h3 b<x", "n[1-2] c<y", "n[3-4],h4 d<y"
        assert cluster.publish(graph_of(*(rack + top for rack in racks))).hold == ""
        assert places(slurm)["h4"] == ("n2", "ndr") and not can_share(slurm, "h1,n1")

    cluster.publish(graph_of("h[1-2] a<x", "h3 b<y", "n[1-2] c<y", "n[3-4],h4 d<y"))
    assert places(slurm)["h3"] == ("h2", "ndr") and not can_share(slurm, "h1,n1")
    target(slurm, commonRoot=True).publish(linked)
    assert can_share(slurm, "h1,n1,c1")


def test_roots_that_an_earlier_release_joined_are_parted_as_the_finding_says(start_slurm):
    slurm = start_slurm(NODES, APART)
    target(slurm, commonRoot=True).publish(FABRICS)
    finding = messages(target(slurm).publish(FABRICS), "joined-roots")
    assert "joins eth,hdr,ndr" in finding and "`commonRoot: false`" in finding

    parting = target(slurm, commonRoot=False)
    assert "the largest job would fall from 12 nodes to 4" in parting.publish(FABRICS).hold
    assert can_share(slurm, "h1,n1")
    parting.publish(FABRICS, guard=False)
    assert not can_share(slurm, "h1,n1")
    assert target(slurm).plan(FABRICS).changes == ()


@pytest.mark.fault("E7")
@pytest.mark.parametrize("first", [PLACEHOLDER, ""], ids=["placeholder", "the site's flat file"])
def test_leaves_without_spines_keep_each_partition_whole_and_no_more(start_slurm, first):
    extra = partitions(hdr="h[1-4]", ndr="n[1-4]", one="c[1-2]")
    slurm = start_slurm(NODES, f"{first}SwitchName=all Nodes={NODES}\n", SLURM_EXTRA=extra)
    add_to_slurm_conf(slurm, (), "Nodes=ALL", "Nodes=h1")
    cluster = target(slurm)
    leaves = ["h[1-2] a", "h[3-4] b", "n[1-2] c", "n[3-4] d", "c[1-2] e"]
    assert cluster.publish(graph_of(*leaves)).hold == ""
    assert slurm.test_job("-phdr", "-N4") and slurm.test_job("-pndr", "-N4")
    roots = {node: place[-1] for node, place in places(slurm).items()}
    assert [roots[n] for n in ("h1", "n1", "c1")] == ["fabricmap-root", "fabricmap-root-2", "e"]

    add_to_slurm_conf(slurm, ["n5"], "Nodes=n[1-4]", "Nodes=n[1-5]")
    cluster.publish(graph_of(*leaves, "n5 f"))
    assert slurm.test_job("-pndr", "-N5")


def test_a_new_fabric_that_the_source_shows_apart_stays_apart(start_slurm):
    slurm = start_slurm("h[1-4]")
    cluster = target(slurm)
    cluster.publish(graph_of(*HDR))
    add_to_slurm_conf(slurm, ["n1", "n2", "n3", "n4"])
    cluster.publish(FABRICS)
    assert can_share(slurm, "n1,n4") and not can_share(slurm, "h1,n1")


@pytest.mark.fault("E9")
def test_a_new_cpu_rack_keeps_its_partition_whole_and_its_line(start_slurm):
    slurm = start_slurm(NODES, APART, SLURM_EXTRA=partitions(cpu="c[1-4]"))
    cluster = target(slurm)
    cluster.publish(FABRICS)
    add_to_slurm_conf(slurm, ["c5", "c6"], "Nodes=c[1-4]", "Nodes=c[1-6]")
    cluster.publish(FABRICS)
    assert places(slurm)["c5"] == ("no-topology", "eth") and slurm.test_job("-pcpu", "-N6")

    text = APART.replace("tor[1-2]", "tor[1-3]") + "SwitchName=tor3 Nodes=c[5-6]\n"
    slurm.topology_file.write_text(text)
    cluster.publish(FABRICS)
    assert slurm.topology_file.read_text() == text and places(slurm)["c5"] == ("tor3", "eth")


@pytest.mark.fault("E9")
def test_place_names_the_adopted_files_switches(start_slurm):
    slurm = start_slurm(NODES, APART, SLURM_EXTRA=partitions(cpu="c[1-4]"))
    cluster = target(slurm)
    cluster.publish(FABRICS)
    add_to_slurm_conf(slurm, ["c5", "c6"], "Nodes=c[1-4]", "Nodes=c[1-6]")

    def placed(*path):
        return with_hand_places(FABRICS, [HandPlace(["c5", "c6"], path=path)])

    finding = messages(cluster.publish(placed("tor4", "eht")), "unknown-switch")
    assert "under eht" in finding and "such as eth" in finding
    assert slurm.test_job("-pcpu", "-N6") and not can_share(slurm, "c5,h1")
    for path, place in (("tor4", "eth"), ("tor4", "eth")), (("tor2",), ("tor2", "eth")):
        assert messages(cluster.publish(placed(*path)), "unknown-switch") == ""
        assert places(slurm)["c5"] == place
    assert "eht" not in slurm.topology_file.read_text()


def test_the_sites_roots_and_places_outlast_a_change_to_topology_yaml_and_back(start_slurm):
    slurm = start_slurm(NODES, APART)
    before = places(slurm)
    every_node = {"fabric": {"plugin": TREE, "clusterDefault": True}}
    assert yaml_target(slurm, topologies=every_node).publish(FABRICS).hold == ""
    assert places(slurm) == before
    assert "would lose" not in target(slurm).publish(FABRICS).hold
    assert slurm.topology_file.read_text() == APART


def test_moves_between_roots_are_held_past_the_bounds_while_new_nodes_are_placed(start_slurm):
    text = "SwitchName=a Nodes=h[1-12]\nSwitchName=b Nodes=n[1-8]\n"
    slurm = start_slurm("h[1-12],n[1-8]", text, SLURM_EXTRA=partitions(hdr="h[1-12]"))
    cluster = target(slurm)
    assert cluster.publish(graph_of("h[1-11] a", "h12,n[1-8] b")).hold == ""
    add_to_slurm_conf(slurm, ["n9"])
    moved = graph_of("h[1-7] a", "h[8-12],n[1-9] b")
    hold = cluster.publish(moved).hold
    assert "partition hdr: the largest job would fall from 11 nodes to 7" in hold
    assert slurm.test_job("-phdr", "-N11") and places(slurm)["n9"] == ("b",)
    cluster.publish(moved, guard=False)
    assert not slurm.test_job("-phdr", "-N8")


def test_a_setting_that_takes_one_node_or_one_job_size_away_is_held(start_slurm):
    slurm = start_slurm("n[1-12]", FLAT_YAML, name="topology.yaml")
    graph = graph_of("n[1-4] a<s A", "n[5-8] b<s B", "n[9-12] c<s C")

    def hold(**spec):
        topologies = {"t": {"clusterDefault": True, "plugin": TREE} | spec}
        return target(slurm, topologies=topologies).publish(graph).hold

    effect = (
        "partition all: 1 node could run no job; the largest job would fall from 12 nodes to 11"
    )
    assert effect in hold(nodes=["n[1-11]"])
    assert hold() == ""
    assert effect in hold(nodes=["n[1-11]"]) and effect in hold(plugin=BLOCK, nodes=["n[1-11]"])
    assert slurm.test_job("-N12")


@pytest.fixture
def site(fabricmap, write):
    """Run a verb with a topology.conf as the source."""

    def run(slurm, source, *words, **params):
        params |= {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True}
        config = {
            "store": str(slurm.folder / "store"),
            "sources": {"s": {"provider": "slurm", "params": {"input": write("in.conf", source)}}},
            "targets": {
                "t": {"source": "s", "engine": "slurm", "params": params | {"adopt": True}}
            },
        }
        return fabricmap(*words, "-c", write("config.yaml", config))

    return run


@pytest.mark.fault("E8")
def test_new_nodes_outside_a_topologys_nodes_make_the_target_incomplete(start_slurm, site):
    slurm = start_slurm("n[1-4]", FLAT_YAML, name="topology.yaml")
    source = "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-6]\nSwitchName=s Switches=a,b\n"
    tree = {"plugin": TREE, "clusterDefault": True}
    listed = {"topologies": {"t": tree | {"nodes": ["n[1-4]"]}}}
    assert site(slurm, source, "apply", **listed).status == 0
    add_to_slurm_conf(slurm, ["n5", "n6"])
    site(slurm, source, "apply", **listed)
    assert not can_share(slurm, "n5")
    [status] = json.loads(site(slurm, source, "status", "--json", **listed).out)["targets"]
    assert status["states"] == ["incomplete"]
    assert "n[5-6] can run no job in partition all" in status["incomplete"]
    doctor = site(slurm, source, "doctor", **listed)
    assert doctor.status and "n[5-6] can run no job" in doctor.out

    plan = site(slurm, source, "plan", topologies={"t": tree})
    assert "Jobs: partition all: 2 nodes that can run no job now could run jobs" in plan.out
    site(slurm, source, "apply", topologies={"t": tree})
    assert site(slurm, source, "status", "--check", topologies={"t": tree}).status == 0
    assert slurm.test_job("-N6")


@pytest.mark.fault("E10")
def test_unpublish_is_held_while_the_first_file_lacks_a_node(start_slurm, site):
    first = "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-4]\nSwitchName=s Switches=a,b\n"
    slurm = start_slurm("n[1-4]", first)
    add_to_slurm_conf(slurm, ["n5"])
    source = first.replace("n[3-4]", "n[3-5]")
    site(slurm, source, "apply")
    held = site(slurm, source, "unpublish")
    assert held.status == 1 and "1 node could run no job" in held.err and "n5" in held.err
    assert "`fabricmap unpublish --force`" in held.err and slurm.test_job("-N5")
    assert site(slurm, source, "unpublish", "--force").status == 0
    assert slurm.topology_file.read_text() == first and not slurm.test_job("-N5")


def test_a_rollback_that_takes_one_node_out_of_the_blocks_is_held(start_slurm, site):
    first = "BlockName=a Nodes=n[1-4]\nBlockName=b Nodes=n[5-7]\nBlockSizes=2,4,8\n"
    slurm = start_slurm("n[1-8]", first)
    site(slurm, first, "apply", plugin=BLOCK)
    source = first.replace("n[5-7]", "n[5-8]")
    site(slurm, source, "apply", plugin=BLOCK)
    held = site(slurm, source, "rollback", plugin=BLOCK)
    assert held.status == 1 and "from 8 nodes to 7" in held.err and slurm.test_job("-N8")
    assert site(slurm, source, "rollback", "--force", plugin=BLOCK).status == 0
    assert not slurm.test_job("-N8")
