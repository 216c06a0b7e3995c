"""The engine and the controller script against a real slurmctld."""

import json
import os
import re

import pytest
from hypothesis import given

from fabricmap.engines.slurm.ownership import BANNER
from fabricmap.engines.slurm.reading import read_loaded
from fabricmap.errors import BadInput
from fabricmap.graph import Graph, Instance
from fabricmap.graph.hostlist import compress, expand
from tests.engines.slurm.support import (
    AWKWARD,
    BLOCK,
    FLAT,
    NODES,
    TOPOGRAPH_BANNER,
    TREE,
    Target,
    block_params,
    examples,
    graph_of,
    graphs,
    slurm_engine,
    tree_params,
    yaml_params,
)
from tests.rigs import wait_for

RACKS = "n[1,3] l1<s x", "n[2,4] l2<s y"
GRAPH = graph_of(*RACKS)
BLOCKS = "BlockName=first Nodes=n[1-4]\n"
FLAT_YAML = "- topology: t\n  cluster_default: true\n  flat: true\n"
WITHOUT_A_PLACE = ("no-topology", "fabricmap-spacer1-fabricmap-root", "fabricmap-root")
CLOUD = "SuspendProgram=/bin/true\nResumeProgram=/bin/true\nSuspendTime=9999\n"


def target(slurm, **params):
    path = str(slurm.topology_file)
    defaults = {"topologyConfigPath": path, "reconfigure": True, "adopt": True}
    return Target(slurm_engine(**defaults | params), vars(slurm).setdefault("store", {}))


def places(slurm, *name):
    return read_loaded("", slurm.run("scontrol", "show", "topology", *name)).places


def version_of(file):
    return file.stat().st_ino, file.stat().st_mtime_ns


@pytest.mark.fault("A18", "C9")
def test_apply_steers_a_job_and_a_second_apply_does_nothing(start_slurm, fabricmap, write):
    slurm = start_slurm("n[1-6]")
    slurm.run("scontrol", "update", "NodeName=n1", "State=DRAIN", "Reason=x NodeName=y")
    slurm.topology_file.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(slurm.topology_file, 1, 2)
    first, owner = slurm.topology_file.read_text(), slurm.topology_file.stat()
    racks = [{"switch": "l1", "nodes": ["n[1,3,5]"]}, {"switch": "l2", "nodes": ["n[2,4,6]"]}]
    model = write("model.yaml", {"switches": {"s": {"switches": ["l1", "l2"]}}, "blocks": racks})
    params = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True, "adopt": True}
    request = write("request.yaml", {"engine": {"name": "slurm", "params": params}})
    command = request, "--provider", "test", "--input", model

    assert fabricmap("plan", *command, "--check").status == 3
    assert slurm.topology_file.read_text() == first
    assert fabricmap("apply", *command).status == 0
    slurm.run("sbatch", "--external", "-N3")
    assert wait_for(lambda: slurm.run("squeue", "-ho", "%N").strip(), "the job") in (
        "n[1,3,5]",
        "n[2,4,6]",
    )
    assert places(slurm)["n1"] == ("l1", "s")
    now = slurm.topology_file.stat()
    assert (now.st_mode, now.st_uid, now.st_gid) == (owner.st_mode, owner.st_uid, owner.st_gid)
    assert now.st_ino != owner.st_ino
    assert (slurm.folder / "topology.conf.fabricmap-previous").read_text() == first

    written = version_of(slurm.topology_file)
    assert fabricmap("apply", *command).status == 0
    assert (version_of(slurm.topology_file), slurm.reconfigures()) == (written, 1)


@pytest.mark.parametrize(
    ("params", "first", "name"),
    [
        (tree_params, None, "topology.conf"),
        (block_params, "BlockName=b Nodes=n1\n", "topology.conf"),
        (yaml_params, FLAT_YAML, "topology.yaml"),
    ],
    ids=["tree", "block", "yaml"],
)
def test_slurm_loads_any_graph_as_rendered(start_slurm, params, first, name):
    slurm = start_slurm(compress(NODES), first, name=name)

    @examples(12)
    @given(graphs(), params)
    def check(graph, chosen):
        # Publishing ends only when what Slurm shows is what was rendered.
        assert target(slurm, **chosen).publish(graph, guard=False).hold == ""

    check()
    assert slurm.reconfigures() > 3


@pytest.mark.fault("C1")
@pytest.mark.parametrize(("first", "name"), [(None, "topology.conf"), (FLAT_YAML, "topology.yaml")])
def test_slurm_keeps_every_awkward_id_apart(start_slurm, first, name):
    nodes = [*NODES, *expand("w[1-99]")][: len(AWKWARD)]
    slurm = start_slurm(compress(nodes), first, name=name)
    graph = Graph.of(
        Instance(node, path=(id_, f"{id_}^", "top"))
        for node, id_ in zip(nodes, AWKWARD, strict=True)
    )
    topologies = (
        {"010": {"plugin": TREE, "nodes": nodes, "clusterDefault": True}} if first else None
    )
    assert target(slurm, topologies=topologies).publish(graph).hold == ""
    assert len({place[0] for place in places(slurm).values()}) == len(AWKWARD)


@pytest.mark.fault("C20")
def test_24_11_gets_only_what_it_can_load(start_slurm):
    slurm = start_slurm("n[1-4]", BLOCKS + "BlockSizes=4\n", version="24.11")
    before = version_of(slurm.topology_file)
    hold = target(slurm, plugin=BLOCK, blockSizes=[4]).publish(GRAPH).hold
    assert "has 2 of 4 nodes" in hold and "25.05" in hold
    assert "padding" in target(slurm, plugin=BLOCK, blockSizes=[2, 8]).publish(GRAPH).hold
    yaml = {"topologyConfigPath": str(slurm.folder / "topology.yaml")}
    assert "25.05" in target(slurm, **yaml, topologies={"f": {"plugin": FLAT}}).publish(GRAPH).hold
    assert (version_of(slurm.topology_file), slurm.reconfigures()) == (before, 0)

    assert target(slurm, plugin=BLOCK).publish(GRAPH).hold == ""
    assert places(slurm)["n1"] == places(slurm)["n3"] != places(slurm)["n2"]


def test_24_11_loads_a_tree(start_slurm):
    slurm = start_slurm("n[1-5]", version="24.11")
    target(slurm).publish(GRAPH)
    assert places(slurm)["n2"] == ("l2", "s", "fabricmap-root")
    assert places(slurm)["n5"] == WITHOUT_A_PLACE


def test_blocks_with_padding_load(start_slurm):
    slurm = start_slurm("n[1-4]", BLOCKS)
    assert "below 65536" in target(slurm, plugin=BLOCK, blockSizes=[65536]).plan(GRAPH).hold
    target(slurm, plugin=BLOCK, blockSizes=[3, 12]).publish(GRAPH)
    assert slurm.run("scontrol", "show", "topology").count("BlockName=") == 4
    assert re.search(r"n\[(1,3|2,4)\]", slurm.run("sbatch", "--test-only", "-N2", "--wrap", "true"))


@pytest.mark.fault("B13", "C4")
def test_partitions_get_their_own_topologies(start_slurm):
    extra = "PartitionName=gpu Nodes=n[1-3] Topology=t\nPartitionName=empty"
    slurm = start_slurm("n[1-4]", FLAT_YAML, name="topology.yaml", SLURM_EXTRA=extra)
    topologies = {
        "all": {"plugin": TREE, "partition": "all", "clusterDefault": True},
        "none": {"plugin": TREE, "partition": "empty"},
    }
    slurm.topology_file.write_text(BANNER + FLAT_YAML)  # in the site's own file, `t` would stay
    assert "partition gpu uses topology t" in target(slurm, topologies=topologies).plan(GRAPH).hold
    with pytest.raises(BadInput, match="did you mean 'gpu'"):
        target(slurm, topologies={"t": {"plugin": BLOCK, "partition": "gpus"}}).plan(GRAPH)

    topologies["t"] = {"plugin": BLOCK, "partition": "gpu"}
    published = target(slurm, topologies=topologies, adopt=True)
    output = published.publish(GRAPH).output
    assert output.topologies["none"].plugin == FLAT
    assert places(slurm, "t") == {"n1": ("block1",), "n3": ("block1",), "n2": ("block2",)}
    assert places(slurm)["n4"] == ("l2", "s")

    only_text = Target(slurm_engine(topologies=topologies)).publish(GRAPH)
    assert only_text.output.text == output.text.replace("[1, 2, 4]", "[1, 2]")
    published.unpublish()
    assert places(slurm, "t") == places(slurm) == {}


def test_without_reconfigure_a_right_file_is_left_alone(start_slurm):
    slurm = start_slurm("n[1-4]")
    result = target(slurm, reconfigure=False).publish(GRAPH)
    assert "written, not loaded" in result.findings[0].message and not result.hold
    written = version_of(slurm.topology_file)
    assert target(slurm, reconfigure=False).plan(GRAPH).changes == ()
    assert slurm.reconfigures() == 0

    assert target(slurm).publish(GRAPH).findings == ()
    assert (version_of(slurm.topology_file), slurm.reconfigures()) == (written, 1)


@pytest.mark.fault("C14")
def test_a_power_cycle_keeps_the_place_and_costs_no_reconfigure(start_slurm):
    slurm = start_slurm("n[1-4]", SLURM_EXTRA=f"{CLOUD}NodeName=c[1-2] State=CLOUD")
    cluster = target(slurm)
    cluster.publish(GRAPH)
    assert places(slurm)["c1"] == WITHOUT_A_PLACE

    cluster.publish(graph_of(*RACKS, "c1 l3<s"))
    assert "SwitchName=l3 Nodes=c1\n" in slurm.topology_file.read_text()
    assert cluster.publish(GRAPH).output.unplaced == {"c2": "it is powered down"}
    assert (cluster.changes, slurm.reconfigures()) == ((), 1)


@pytest.mark.fault("B17")
def test_nodes_are_joined_by_instance_id_and_by_address(start_slurm):
    slurm = start_slurm("n[1-2]")
    slurm.run("scontrol", "update", "NodeName=n1", "InstanceId=i-a", "Comment=NodeAddr=127.0.0.9")
    slurm.run("scontrol", "update", "NodeName=n2", "NodeAddr=127.0.0.9")
    graph = graph_of("a l1", "b l2")
    graph = graph.of([graph.instances[0], graph.instances[1]._replace(addresses=("127.0.0.9",))])
    cluster = target(slurm)
    placed = cluster.engine.render(graph, cluster.engine.observe({})).placed
    assert {node: each.id for node, each in placed.items()} == {"n1": "i-a", "n2": "i-b"}


def test_a_large_loss_is_held_while_new_nodes_are_placed(start_slurm):
    slurm = start_slurm("n[1-6]")
    cluster = target(slurm)
    cluster.publish(graph_of(*RACKS, "n5 l1<s"))
    shrunk = graph_of("n[1,6] l1<s")
    assert "n[2-5]" in cluster.publish(shrunk).hold
    assert (places(slurm)["n2"], places(slurm)["n6"]) == (("l2", "s"), ("l1", "s"))
    cluster.publish(shrunk, guard=False)
    assert places(slurm)["n2"] == WITHOUT_A_PLACE


def test_a_lost_file_is_written_again_with_the_loaded_names(start_slurm):
    slurm = start_slurm("n[1-4]", "BlockName=p Nodes=n[1,3]\nBlockName=q Nodes=n[2,4]\n")
    slurm.topology_file.unlink()
    target(slurm, plugin=BLOCK, adopt=False).publish(GRAPH)
    assert "BlockName=q Nodes=n[2,4]" in slurm.topology_file.read_text()
    assert slurm.reconfigures() == 0


def test_a_nodes_own_topology_is_reported_and_not_fought(start_slurm):
    slurm = start_slurm("n[1-4]")
    target(slurm).publish(GRAPH)
    slurm.run("scontrol", "update", "NodeName=n1", "Topology=default:l2")
    plan = target(slurm).plan(GRAPH)
    assert (plan.changes, [finding.nodes for finding in plan.findings]) == ((), [("n1",)])


def test_topographs_tree_is_taken_over_without_a_change(start_slurm):
    text = TOPOGRAPH_BANNER + (
        "# switch.2.1=s\nSwitchName=switch.2.1 Switches=switch.1.[1-2]\n"
        "# switch.1.1=l1\nSwitchName=switch.1.1 Nodes=n[1,3],retired\n"
        "# switch.1.2=l2\nSwitchName=switch.1.2 Nodes=n[2,4]\n"
    )
    slurm = start_slurm("n[1-4]", text)
    cluster = target(slurm, adopt=False)
    names = {"s": "switch.2.1", "l1": "switch.1.1", "l2": "switch.1.2"}
    assert cluster.plan(graph_of(*RACKS, switch_names=names)).changes == ()

    names |= {"l0": "switch.1.1", "l1": "switch.1.2", "l2": "switch.1.3"}
    cluster.publish(graph_of("n1 l1<s", "n3 l0<s", RACKS[1], switch_names=names))
    assert [places(slurm)[node][0] for node in ("n1", "n2")] == ["switch.1.1", "switch.1.2"]


@pytest.mark.fault("A20")
def test_topographs_blocks_are_taken_over_and_a_new_rack_renames_none(start_slurm):
    # Listed by domain name and split in byte order, as Topograph does.
    text = TOPOGRAPH_BANNER + (
        "# block001=b\nBlockName=block001 Nodes=n[10,8]\n"
        "# block002=b\nBlockName=block002 Nodes=n9\n"
        "# block003=c\nBlockName=block003 Nodes=n[1-2]\nBlockName=block004\n"
        "# block005=d\nBlockName=block005 Nodes=n[3-4]\nBlockName=block006\n"
        "BlockName=block007\nBlockName=block008\nBlockSizes=2,4,8\n"
    )
    slurm = start_slurm("n[1-10]", text)
    cluster = target(slurm, plugin=BLOCK, blockSizes=[2, 4, 8], adopt=False)
    racks = "n[8-10] l3<s b", "n[1-2] l2<s c", "n[3-4] l1<s d"
    plan = cluster.plan(graph_of(*racks))
    assert plan.changes == ()
    assert [finding.kind for finding in plan.findings] == ["block-order", "no-jobs"]

    before = places(slurm)
    cluster.publish(graph_of("n[5-6] l0<s a", *racks))
    assert places(slurm) == before | {"n5": ("block004",), "n6": ("block004",)}


@pytest.mark.parametrize("linked", [False, True])
def test_anothers_file_needs_adopt_and_comes_back(start_slurm, linked):
    slurm = start_slurm("n[1-4]")
    first, theirs = slurm.topology_file.read_text(), slurm.folder / "cloud_topology.conf"
    if linked:
        slurm.topology_file.rename(theirs)
        slurm.topology_file.symlink_to(theirs.name)
    assert "`adopt: true`" in target(slurm, adopt=False).publish(GRAPH).hold
    assert target(slurm).unpublish().plan.changes == ()
    assert slurm.topology_file.read_text() == first

    target(slurm).publish(GRAPH)
    target(slurm, adopt=False).publish(graph_of("n[1-4] other"))
    assert not slurm.topology_file.is_symlink() and places(slurm)["n1"] == ("other",)
    target(slurm).unpublish()
    assert (slurm.topology_file.read_text(), slurm.topology_file.is_symlink()) == (first, linked)
    assert places(slurm)["n1"] == ("everything",)


@pytest.mark.parametrize(("plugin", "first"), [(TREE, None), (BLOCK, BLOCKS)])
def test_unpublishing_our_own_file_leaves_a_loadable_one(start_slurm, plugin, first):
    slurm = start_slurm("n[1-4]", first)
    slurm.topology_file.unlink()
    cluster = target(slurm, plugin=plugin, adopt=False)
    cluster.publish(GRAPH)
    cluster.unpublish()
    assert places(slurm) == dict.fromkeys(expand("n[1-4]"), ("no-topology",))
    assert len(set(cluster.publish(GRAPH).output.topologies["default"].places.values())) == 2


@pytest.mark.fault("C16", "C18", "C22")
def test_a_file_that_slurm_does_not_read_says_so(start_slurm):
    slurm = start_slurm("n[1-4]")
    assert "TopologyPlugin=topology/tree" in target(slurm, plugin=BLOCK).publish(GRAPH).hold
    flat = {"f": {"plugin": FLAT}}
    assert "go in topology.yaml" in target(slurm, topologies=flat).publish(GRAPH).hold

    elsewhere = target(slurm, topologyConfigPath=str(slurm.folder / "other.conf"))
    assert "Slurm reads only" in elsewhere.publish(GRAPH).hold
    elsewhere.unpublish()
    assert not (slurm.folder / "other.conf").exists()

    (slurm.folder / "topology.yaml").write_text(FLAT_YAML)
    assert "Slurm ignores topology.conf" in target(slurm).publish(GRAPH).hold
    (slurm.folder / "topology.yaml").unlink()
    assert slurm.reconfigures() == 0

    conf = slurm.folder / "slurm.conf"
    enabled = conf.read_text()
    conf.write_text(enabled.replace("TopologyPlugin=", "#"))
    slurm.run("scontrol", "reconfigure")
    assert "TopologyPlugin" in target(slurm).publish(GRAPH).hold
    conf.write_text(enabled)
    assert target(slurm).publish(GRAPH, guard=False).hold == ""
    assert places(slurm)["n1"] == ("l1", "s")


def test_a_job_is_found_with_its_times(start_slurm):
    slurm = start_slurm("n[1-4]")
    engine = slurm_engine()
    job = slurm.run("sbatch", "--parsable", "--external", "-t", "5", "-w", "n[2-3]").strip()
    waiting = slurm.run("sbatch", "--parsable", "--external", "--hold").strip()
    wait_for(lambda: "RUNNING" in slurm.run("squeue", "-o", "%T"), "the job")
    running = engine.find_workload(job)
    assert running.nodes == ("n2", "n3")
    assert running.submitted <= running.started and running.ended is None

    slurm.run("scancel", job)
    ended = wait_for(lambda: (found := engine.find_workload(job)).ended and found, "its end")
    assert ended.nodes == running.nodes and ended.ended >= running.started
    for query, problem in (
        (waiting, "not started"),
        ("999", "knows no job"),
        ("1;id", "not a job id"),
    ):
        with pytest.raises(BadInput, match=problem):
            engine.find_workload(query)


def test_the_status_file_is_kept_on_request(start_slurm):
    slurm = start_slurm("n1")
    file = slurm.folder / "topology.conf.status.json"
    target(slurm).engine.post_status("{}")
    assert not file.exists()
    target(slurm, statusFile=True).engine.post_status('{"age": 1}')
    assert json.loads(file.read_text()) == {"age": 1} and file.stat().st_mode & 0o004
    target(slurm, statusFile=True).engine.post_status(None)
    assert not file.exists()
