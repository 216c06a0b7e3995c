"""`blockName` when two blocks want one name."""

import pytest

from tests.engines.slurm.support import BLOCK, TREE, graph_of, relaid, rendered
from tests.engines.slurm.test_slurmctld import FLAT_YAML, places, target

pytestmark = pytest.mark.fault("D10")
RULE = {"nodeNameRegexp": r"r(\d+)n", "format": "rack$1"}
RACKS = graph_of("r1n[1-4] l1<s a", "r2n[1-4] l2<s b")


def test_a_stray_tray_stops_neither_its_topology_nor_the_others(start_slurm):
    slurm = start_slurm("r[1-2]n[1-4]", FLAT_YAML, name="topology.yaml")
    topologies = {
        "nvlink": {"plugin": BLOCK, "partition": "all", "blockName": RULE, "clusterDefault": True},
        "fabric": {"plugin": TREE, "partition": "all"},
    }
    cluster = target(slurm, topologies=topologies)
    cluster.publish(RACKS)
    whole = places(slurm)

    # The tray's new clique sorts first, and another rack is recabled meanwhile.
    strayed = graph_of("r1n1 l1<s 0", "r1n[2-4] l1<s a", "r2n[1-4] l3<s b")
    assert "fall from 8 nodes to 4" in cluster.publish(strayed).hold and places(slurm) == whole
    assert places(slurm, "fabric")["r2n1"] == ("l3", "s")
    result = cluster.publish(strayed, guard=False)
    assert not slurm.test_job("-N5")
    (stray,) = places(slurm)["r1n1"]
    assert stray.startswith("rack1-") and places(slurm) == whole | {"r1n1": (stray,)}
    assert [each.nodes for each in result.findings if each.kind == "block-name"] == [("r1n1",)]

    cluster.publish(graph_of("r1n1 l1<s 1", "r1n2 l1<s 2", "r1n[3-4] l1<s c", "r2n[1-4] l3<s b"))
    now = [places(slurm)[f"r1n{number}"][0] for number in (1, 2, 3)]
    assert (now[0], now[2], len(set(now))) == (stray, "rack1", 3)
    cluster.publish(RACKS)
    assert places(slurm) == whole


def test_a_rack_that_outgrows_its_block_keeps_its_name():
    params = {"plugin": BLOCK, "blockName": RULE, "blockSizes": [4]}
    graph = graph_of("r1n[1-9] l1<s a", "r2n[1-4] l2<s b")
    after = relaid(graph, rendered(RACKS, **params).text, **params)
    assert "BlockName=rack1 Nodes=r1n[1-4]\n" in after and after.count("BlockName=rack1-") == 2
    assert relaid(graph, after, **params) == after
