"""What a plan must respect in the rest of Slurm, with a real slurmctld as the judge."""

import re
from dataclasses import replace

import pytest

from fabricmap.engines.slurm.ownership import BANNER
from fabricmap.engines.slurm.reconfigure import _minutes
from fabricmap.graph.hostlist import expand
from tests.engines.slurm.support import BLOCK, FLAT, TREE, graph_of
from tests.engines.slurm.test_slurmctld import BLOCKS, FLAT_YAML, GRAPH, places, target

MOVED = graph_of("n[1,4] l1<s x", "n[2,3] l2<s y")
DYNAMIC = "MaxNodeCount=20\n"


def configure(slurm, *lines, load=True):
    """Replaces the lines that the last call added to slurm.conf."""
    conf = slurm.folder / "slurm.conf"
    conf.write_text("\n".join([conf.read_text().partition("\n#test")[0], "#test", *lines, ""]))
    if load:
        slurm.run("scontrol", "reconfigure")


def scontrol(slurm, command):
    return slurm.run("scontrol", *command.split())


def create_node(slurm, name, more=""):
    scontrol(slurm, f"create NodeName={name} CPUs=1 State=EXTERNAL NodeAddr=127.0.0.1 {more}")


def partitions(slurm):
    return scontrol(slurm, "--all --oneliner show partition")


def messages(plan, kind):
    return [finding.message for finding in plan.findings if finding.kind == kind]


def job_nodes(slurm, *options):
    answer = slurm.run("sbatch", "--test-only", "-N2", *options, "--wrap", "true")
    return set(expand(answer.split(" on nodes ")[1].split()[0]))


def on_one_leaf(slurm, *options):
    return job_nodes(slurm, *options) in ({"n1", "n3"}, {"n2", "n4"})


@pytest.mark.fault("D4")
@pytest.mark.parametrize("version", ["26.05", "24.11"])
def test_a_closed_partition_holds_every_reconfigure_until_the_given_line_is_set(
    start_slurm, version
):
    slurm = start_slurm("n[1-4]", version=version)
    cluster = target(slurm)
    cluster.publish(GRAPH)
    scontrol(slurm, "update PartitionName=all State=DOWN")
    steady = cluster.plan(GRAPH)
    assert not steady.hold and "from DOWN to UP" in messages(steady, "partition-differs")[0]

    text = slurm.topology_file.read_text()
    for hold in cluster.publish(MOVED).hold, cluster.unpublish().hold:
        assert "partition all from DOWN to UP" in hold and "`ReconfigFlags=KeepPartState`" in hold
    assert (slurm.topology_file.read_text(), slurm.reconfigures()) == (text, 1)

    configure(slurm, "reconfigflags = keeppartstate", load=False)
    result = cluster.publish(MOVED)
    assert (result.hold, [finding.kind for finding in result.findings]) == ("", ["not-loaded"])
    scontrol(slurm, "reconfigure")
    assert places(slurm)["n4"] == ("l1", "s") and "State=DOWN" in partitions(slurm)

    configure(slurm, load=False)
    forced = cluster.engine.withdraw(replace(cluster.engine.observe({}), forced=True))
    assert not forced.hold
    cluster.engine.apply(forced)
    assert "State=UP" in partitions(slurm)


@pytest.mark.fault("D4")
def test_partitions_and_members_that_exist_only_in_memory_are_kept(start_slurm):
    extra = DYNAMIC + "PartitionName=p Nodes=n1\nReconfigFlags=KeepPartState"
    slurm = start_slurm("n[1-4]", SLURM_EXTRA=extra)
    cluster = target(slurm)
    create_node(slurm, "d1")
    scontrol(slurm, "update PartitionName=p Nodes=n[1-2] MaxTime=5 AllowAccounts=ops")
    plan = cluster.plan(GRAPH)
    (finding,) = messages(plan, "partition-differs")
    assert not plan.hold
    assert all(part in finding for part in ("n2 out of partition p", "MaxTime", "AllowAccounts"))

    scontrol(slurm, "update PartitionName=p Nodes=n1,d1")
    scontrol(slurm, "create PartitionName=urgent Nodes=n2")
    hold = cluster.publish(GRAPH).hold
    assert "dynamic nodes d1 out of partition p" in hold and "delete partition urgent" in hold
    assert "`ReconfigFlags=KeepPartState,KeepPartInfo`" in hold
    by_hand = target(slurm, reconfigure=False).publish(GRAPH).plan
    assert not by_hand.hold and "urgent" in messages(by_hand, "partition-differs")[0]

    before = partitions(slurm)
    configure(slurm, "ReconfigFlags=KeepPartState,KeepPartInfo")
    assert cluster.publish(GRAPH).hold == ""
    assert (partitions(slurm), slurm.reconfigures()) == (before, 1)

    scontrol(slurm, "delete PartitionName=p")
    (finding,) = messages(cluster.plan(GRAPH), "partition-differs")
    assert "bring back partition p" in finding and "ReconfigFlags" not in finding


@pytest.mark.fault("D4")
def test_an_ordinary_slurm_conf_holds_nothing_however_it_is_written(start_slurm):
    slurm = start_slurm("n[1-4]", SLURM_EXTRA=DYNAMIC + "AccountingStoragePass=hunter2")
    (slurm.folder / "parts").mkdir()
    (slurm.folder / "parts/rig.conf").write_bytes(
        b"# Partitions\r\nINCLUDE parts/sets.conf # nested\r\n\r\n"
        b"partitionname=default state=down MaxTime=1-12\r\n"
        b"PartitionName=closed Nodes=n1 Hidden=YES AllowGroups=root\r\n"
        b'  PartitionName = burst\tNodes="n2,tagged" \\\r\n  State=Up # State=DOWN\r\n'
        b"PartitionName=DEFAULT State=DRAIN\r\n"
        b'PartitionName=none Nodes="" MaxTime=INFINITE\r\n'
        b"#PartitionName=retired Nodes=n1\r\n"
        b"PartitionName=named Nodes=d2,pair MaxTime=90:30"
    )
    (slurm.folder / "parts/sets.conf").write_text(
        "NodeSet=tagged Feature=dyn\nNodeSet=pair Nodes=n[3-4]\n"
    )
    create_node(slurm, "d2")
    configure(slurm, "include parts/%c.conf")
    create_node(slurm, "d1", "Feature=big,dyn")
    cluster, before = target(slurm), partitions(slurm)
    assert "Nodes=d1,n2" in before and "hunter2" not in repr(cluster.engine.observe({}))
    plan = cluster.plan(GRAPH)
    assert (plan.hold, plan.load) == ("", True)
    assert {finding.kind for finding in plan.findings} == {"no-jobs"}  # d1 and d2 are in no switch
    cluster.publish(GRAPH)
    assert partitions(slurm) == before

    scontrol(slurm, "update PartitionName=closed State=UP")
    assert "partition closed from UP to DOWN" in cluster.plan(MOVED).hold


def test_a_slurm_conf_that_cannot_be_read_whole_gives_a_finding_and_no_hold(start_slurm):
    slurm = start_slurm("n[1-4]")
    scontrol(slurm, "create PartitionName=included Nodes=n1")
    engine = target(slurm).engine
    state = engine.observe({})
    # Root reads any file, so the script's line for one that it cannot read is added here.
    lines = state.controller.report.slurm_conf + "Unreadable=/etc/slurm/parts.conf\n"
    report = replace(state.controller.report, slurm_conf=lines)
    state = replace(state, controller=replace(state.controller, report=report))
    plan = engine.plan(engine.render(GRAPH, state), state)
    assert not plan.hold and "parts.conf" in messages(plan, "slurm-conf-unreadable")[0]


@pytest.mark.fault("D4")
def test_the_commands_are_held_and_force_passes(start_slurm, fabricmap, write, tmp_path):
    slurm = start_slurm("n[1-2]")
    params = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True, "adopt": True}

    def wire(leaf):
        blocks = [{"switch": leaf, "nodes": ["n1"]}, {"switch": "other", "nodes": ["n2"]}]
        switches = {"s": {"switches": [leaf, "other"]}}
        return str(write("model.yaml", {"switches": switches, "blocks": blocks}))

    config = {
        "store": str(tmp_path / "store"),
        "sources": {"gpu": {"provider": "test", "params": {"input": wire("first")}}},
        "targets": {"slurm": {"source": "gpu", "engine": "slurm", "params": params}},
    }
    config = write("fabricmap.yaml", config)
    assert fabricmap("apply", "-c", config).status == 0
    wire("second")
    for verb, leaf in ("apply", "second"), ("rollback", "first"), ("unpublish", "everything"):
        scontrol(slurm, "update PartitionName=all State=DOWN")
        held = fabricmap(verb, "-c", config)
        assert held.status == 1 and "KeepPartState" in held.out + held.err, held
        assert "State=DOWN" in partitions(slurm)
        assert fabricmap(verb, "-c", config, "--force").status == 0
        assert places(slurm)["n1"][0] == leaf


def test_time_limits_are_read_in_all_of_slurms_forms():
    forms = {"90": 90, "90:01": 91, "1:30:00": 90, "1-2": 1560, "1-2:03": 1563, "1-02:03:00": 1563}
    assert {form: _minutes(form) for form in forms} == forms
    assert _minutes("infinite") is _minutes("UNLIMITED") is None


@pytest.mark.fault("D6")
def test_a_switch_that_a_node_names_stays(start_slurm):
    slurm = start_slurm("n[1-4]", SLURM_EXTRA=DYNAMIC)
    cluster = target(slurm, reconfigure=False)
    target(slurm).publish(GRAPH)
    create_node(slurm, "d1", "Topology=default:l2")
    create_node(slurm, "d2", "Topology=default:s:new")
    for graph in graph_of("n[1-4] l1<s"), graph_of("n[1-4] a<top", "d[1-2] b<top"):
        assert cluster.publish(graph).hold == ""
        slurm.run("scontrol", "reconfigure")
        assert places(slurm)["d1"][0] == "l2"
        assert "d1" in job_nodes(slurm, "-w", "d1,n1")
        assert cluster.plan(graph).changes == ()

    # Here l2 could only stay as a root, or is no longer a leaf.
    text, command = slurm.topology_file.read_text(), "update NodeName=d[1-2] Topology="
    alone = target(slurm, commonRoot=False).publish(graph_of("n[1-4],d[1-2] only"), guard=False)
    assert (
        f"`scontrol {command}`" in alone.hold
        and f"`scontrol {command}`" in cluster.unpublish().hold
    )
    assert "l2 is not a leaf" in cluster.publish(graph_of("n[1-4],d[1-2] z<l2<s")).hold
    assert slurm.topology_file.read_text() == text

    scontrol(slurm, command)
    assert target(slurm).unpublish().hold == ""
    assert places(slurm)["n1"] == ("everything",)


@pytest.mark.fault("D6")
def test_a_block_or_topology_that_a_node_names_stays(start_slurm):
    slurm = start_slurm("n[1-4]", BANNER + FLAT_YAML, name="topology.yaml", SLURM_EXTRA=DYNAMIC)
    spec = {"plugin": BLOCK, "nodes": ["n[1-4]"], "clusterDefault": True, "blockSizes": [4]}
    cluster = target(slurm, topologies={"t": spec})
    cluster.publish(GRAPH)
    create_node(slurm, "d1", "Topology=t:block2")
    assert cluster.publish(graph_of("n[1-4] l1<s x"), guard=False).hold == ""
    assert (places(slurm)["d1"], places(slurm)["n2"]) == (("block2",), ("block1",))
    assert "has no topology t" in target(slurm, topologies={"u": spec}).plan(GRAPH).hold


@pytest.mark.fault("D7")
def test_block_sizes_are_not_given_to_a_slurm_that_dies_of_them(start_slurm):
    """No 23.11 is packaged for the rigs, so a real answer is given that version."""
    slurm = start_slurm("n[1-4]", BLOCKS + "BlockSizes=4\n", version="24.11")
    slurm.topology_file.unlink()
    cluster = target(slurm, plugin=BLOCK)
    cluster.publish(GRAPH)
    engine, state = cluster.engine, cluster.engine.observe({})

    def on(*version):
        report = replace(state.controller.report, version=version)
        return replace(state, controller=replace(state.controller, report=report))

    old = on(23, 11)
    hold = engine.plan(engine.render(GRAPH, old), old).hold
    assert "Slurm 23.11" in hold and "24.05" in hold and "topology/tree" in hold
    assert engine.plan(engine.render(MOVED, on(24, 5)), on(24, 5)).hold == ""
    left = engine.withdraw(old)
    assert b"BlockName=" in left.new and b"BlockSizes" not in left.new


@pytest.mark.fault("D13")
def test_a_topology_that_no_partition_selects_is_unused(start_slurm):
    slurm = start_slurm("n[1-4]", FLAT_YAML, name="topology.yaml")
    configure(slurm, "PartitionName=gb200 Nodes=n[1-4]")
    topologies = {
        "nvlink": {"plugin": BLOCK, "partition": "gb200"},
        "fabric": {"plugin": TREE, "nodes": ["n[1-3]"]},
        "rest": {"plugin": FLAT, "clusterDefault": True},
    }
    cluster = target(slurm, topologies=topologies)
    unused = cluster.publish(GRAPH).plan.unused
    assert "`Topology=nvlink` on the line `PartitionName=gb200`" in unused
    assert "`PartitionName=fabric Nodes=n[1-3] Topology=fabric`" in unused
    assert not on_one_leaf(slurm, "-p", "gb200")

    configure(
        slurm,
        "PartitionName=fabric Nodes=n[1-3] Topology=fabric",
        "PartitionName=gb200 Nodes=n[1-4]",
    )
    assert "topology nvlink" in cluster.plan(GRAPH).unused  # nothing serves n4
    configure(slurm, "PartitionName=gb200 Nodes=n[1-4] Topology=nvlink")
    plan = cluster.plan(GRAPH)
    assert plan.unused == "" and "topology fabric" in messages(plan, "topology-unused")[0]
    assert on_one_leaf(slurm, "-p", "gb200")


@pytest.mark.fault("D14")
def test_settings_that_make_jobs_ignore_the_tree_are_named(start_slurm):
    slurm = start_slurm("n[1-4]")
    cluster = target(slurm)
    plan = cluster.publish(GRAPH).plan
    assert (plan.unused, plan.findings, on_one_leaf(slurm)) == ("", (), True)

    def check(named, unused, *options):
        plan = cluster.plan(GRAPH)
        (message,) = messages(plan, "topology-ignored")
        assert named in message and plan.unused == (message if unused else "")
        assert not on_one_leaf(slurm, *options)

    configure(slurm, "TopologyParam=TopoOptional")
    check("TopoOptional", False)
    assert on_one_leaf(slurm, "--switches=1")
    configure(slurm, "SelectTypeParameters=CR_Core,CR_LLN")
    check("CR_LLN", True)
    configure(slurm, "PartitionName=spread Nodes=ALL LLN=YES")
    check("`PartitionName=spread`", False, "-p", "spread")
    scontrol(slurm, "update PartitionName=all LLN=YES")
    check("`PartitionName=all`", True)
    nodes = slurm.folder / "nodes.conf"
    equal = nodes.read_text()
    nodes.write_text(re.sub("(=n[34]) ", r"\1 Weight=9 ", equal))
    configure(slurm)
    check("n[3-4] differ in weight", False)
    nodes.write_text(re.sub("(=n[13]) ", r"\1 Weight=9 ", equal))
    configure(slurm)
    assert cluster.plan(GRAPH).findings == () and on_one_leaf(slurm)


@pytest.mark.fault("D14")
def test_blocks_are_used_unless_nodes_are_selected_linearly(start_slurm):
    extra = "TopologyParam=TopoOptional\nSelectTypeParameters=CR_Core,CR_LLN"
    slurm = start_slurm("n[1-4]", BLOCKS, SLURM_EXTRA=extra)
    plan = target(slurm, plugin=BLOCK).publish(GRAPH).plan
    assert (plan.unused, plan.findings, on_one_leaf(slurm)) == ("", (), True)

    slurm = start_slurm("n[1-4]", BLOCKS, SLURM_EXTRA="SelectType=select/linear")
    assert "`SelectType=select/cons_tres`" in target(slurm, plugin=BLOCK).publish(GRAPH).plan.unused
    assert not on_one_leaf(slurm)


def test_a_file_that_is_not_loaded_is_unused(start_slurm):
    slurm = start_slurm("n[1-4]")
    cluster = target(slurm, reconfigure=False)
    assert "`scontrol reconfigure`" in cluster.publish(GRAPH).plan.unused
    slurm.run("scontrol", "reconfigure")
    assert cluster.plan(GRAPH).unused == ""

    conf = slurm.folder / "slurm.conf"
    conf.write_text(conf.read_text().replace("TopologyPlugin=", "#"))
    slurm.run("scontrol", "reconfigure")
    for each in cluster, target(slurm):
        assert "`TopologyPlugin=topology/tree`" in each.plan(GRAPH).unused
    (slurm.folder / "more.conf").write_text("TopologyPlugin=topology/tree\n")
    configure(slurm, "Include more.conf", load=False)
    assert target(slurm).publish(GRAPH, guard=False).plan.unused == "" and on_one_leaf(slurm)


def test_a_nodes_gpu_type_is_its_gres_without_the_count(start_slurm):
    gres = {"a": "gpu:h100:8", "b": "gpu:4", "c": "nic:2,gpu:l4:1,gpu:a10:2", "d": "nic:1"}
    lines = [f"NodeName={node} NodeAddr=127.0.0.1 Gres={each}" for node, each in gres.items()]
    slurm = start_slurm("n1", SLURM_EXTRA="\n".join(["GresTypes=gpu,nic", *lines]))
    scontrol(slurm, "update NodeName=n1 Comment=Gres=gpu:1")
    found = {node.name: node.gpu_type for node in target(slurm).engine.observe({}).nodes}
    assert found == {"a": "gpu:h100", "b": "gpu", "c": "gpu:a10,gpu:l4", "d": "", "n1": ""}
