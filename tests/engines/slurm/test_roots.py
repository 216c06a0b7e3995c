"""Running nodes that shared a root keep one."""

import pytest
from hypothesis import given

from fabricmap.engines.slurm.reading import read_file
from fabricmap.engines.slurm.topology import is_common_root
from fabricmap.engines.slurm.tree import nodes_below
from tests.engines.slurm.support import examples, graph_of, graphs, relaid, rendered
from tests.engines.slurm.test_slurmctld import target

pytestmark = pytest.mark.fault("D1")
WHOLE = graph_of("n[1-3] l1<s", "n[4-6] l2<s")
SPLIT = graph_of("n[1-3] l1", "n[4-6] l2<s")


def roots(text):
    places = read_file(text, yaml=False)["default"].places
    return {place[-1] for place in places.values()}


def test_a_job_across_the_whole_cluster_is_accepted_until_the_root_is_given_up(start_slurm):
    slurm = start_slurm("n[1-6]")

    def accepted():
        answer = slurm.run("sh", "-c", "sbatch --test-only -N6 --wrap true || true")
        return "to start at" in answer

    cluster = target(slurm)
    unplaced, held = graph_of("n[1-3] l1<s", "n[4-5] l2<s"), graph_of("n1 l1")
    for graph in (SPLIT, WHOLE, unplaced, WHOLE, held, SPLIT):
        kinds = [finding.kind for finding in cluster.publish(graph).findings]
        assert accepted()
        assert ("common-root" in kinds) == (graph is not WHOLE)
    assert target(slurm, commonRoot=True).publish(SPLIT).findings == ()
    assert "from 6 nodes to 3" in target(slurm, commonRoot=False).publish(SPLIT).hold
    assert accepted()
    target(slurm, commonRoot=False).publish(SPLIT, guard=False)
    assert not accepted()
    assert cluster.plan(SPLIT).changes == ()


def test_a_fabric_that_was_apart_stays_apart():
    before = rendered(graph_of("n[1-2] a", "n[3-4] b")).text
    graph = graph_of("n1 a", "n2 -", "n[3-4] b")
    after = relaid(graph, before)
    assert "SwitchName=fabricmap-root Switches=a,no-topology\n" in after
    assert roots(after) == {"fabricmap-root", "b"}
    assert relaid(graph, after) == after


def test_a_hold_splits_no_root():
    before, graph = rendered(WHOLE).text, graph_of("n1 l1")
    after = relaid(graph, before, held="n[2-6]")
    assert roots(after) == {"fabricmap-root"}
    assert relaid(graph, after, held="n[2-6]") == after


def test_two_fabrics_that_both_split_get_a_common_root_each():
    before = rendered(graph_of("n1 a<x", "n2 b<x", "n3 c<y", "n4 d<y")).text
    graph = graph_of("n1 a", "n2 -", "n3 c", "n4 -")
    after = relaid(graph, before)
    assert "SwitchName=fabricmap-root Switches=a,no-topology\n" in after
    assert "SwitchName=fabricmap-root-2 Switches=c,no-topology-2\n" in after
    assert relaid(graph, after) == after
    assert "fabricmap-root-2 Switches=c," in relaid(graph_of("n[1-2] a", "n3 c", "n4 -"), after)


@examples(150)
@given(graphs(), graphs())
def test_whatever_the_source_does_no_root_joins_two_fabrics_and_the_file_settles(first, second):
    before = rendered(first).text
    after = relaid(second, before)
    assert relaid(second, after) == after
    old, new = (read_file(text, yaml=False)["default"] for text in (before, after))
    for root in filter(is_common_root, new.units):
        children = next(switch.children for switch in new.switches if switch.name == root)
        origins = [
            {old.places[node][-1] for node in nodes if node in old.places}
            for nodes in nodes_below(new.switches, children).values()
        ]
        known = [roots for roots in origins if roots]
        assert not known or set.intersection(*known), "its parts have no earlier root in common"


def test_a_leaf_below_two_spines_shared_a_root_through_each():
    before = (
        "SwitchName=a Nodes=n1\nSwitchName=b Nodes=n2\nSwitchName=c Nodes=n3\n"
        "SwitchName=s1 Switches=a,b\nSwitchName=s2 Switches=b,c\n"
    )
    assert roots(relaid(graph_of("n1 a", "n2 b<s", "n3 c<s"), before)) == {"fabricmap-root"}
