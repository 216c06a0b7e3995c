"""Small cases of the model of jobs, and of what it says about a plan.

docs/engines/slurm.md states the rules. One test asks the real slurmctld about `SITES`, so that the
others can do without it.
"""

from dataclasses import replace
from itertools import count, islice

import pytest

from fabricmap.engines.slurm.job_effects import (
    Pool,
    job_checks,
    job_effects,
    no_jobs_findings,
    uneven_tree_findings,
)
from fabricmap.engines.slurm.jobs import JobModel, accepted_sizes
from fabricmap.engines.slurm.topology import Block, Switch, Topology
from fabricmap.engines.slurm.writing import write_file
from fabricmap.graph.hostlist import compress, expand
from fabricmap.plugin import NO_JOBS, PARTLY_PLACED, Check, Finding, JobEffect, Node, Output

FLAT = Topology()


def nodes(hosts):
    return frozenset(expand(hosts))


def tree(text, name="default"):
    """Read "a:n[1-2] top>a" as a leaf with its nodes, and a switch with its children."""
    switches = []
    for word in text.split():
        switch, is_leaf, below = word.partition(":" if ":" in word else ">")
        children, hosts = ((), expand(below)) if is_leaf == ":" else (below.split(","), ())
        switches.append(Switch(switch, children, hosts))
    return Topology(name, switches=switches)


def blocks(row, *sizes):
    """Deal n1, n2 and so on into blocks of these numbers of nodes."""
    names = (f"n{number}" for number in count(1))
    dealt = [Block(f"b{at}", list(islice(names, size))) for at, size in enumerate(row)]
    return Topology(blocks=dealt, sizes=sizes)


def job_sizes(text):
    return {int(name[1:]) for name in expand(f"n[{text}]")}


TWO_ROOTS = tree("a:n[1-2] b:n[3-4] top>a,b c:n[5-6]")
# A topology, a partition's nodes, and the numbers of nodes for which Slurm accepts a job there.
SITES = [
    (TWO_ROOTS, "n[1-7]", "1-4"),
    (TWO_ROOTS, "n[4-6]", "1-2"),
    (blocks([2, 2], 2), "n[2-5]", "1-3"),
    (blocks([2, 2], 2), "n[5-7]", "1-3"),
    (blocks([3, 3, 3, 3], 4), "n[1-12]", "1-3,5-6,9"),
    (blocks([3, 3, 3, 3], 4, 8), "n[1-12]", "1-3,5-6,9-12"),
    (blocks([2, 2, 2], 2, 4), "n[1-6]", "1-4"),
    (blocks([3, 2], 1, 4), "n[1-5]", "1-4"),
    # An empty block ends Slurm's search for nodes, unless the job may use every part.
    (blocks([1, 0, 0, 0, 0, 3, 0], 1, 2, 8, 16), "n[1-4]", "1-3"),
    (blocks([1, 0, 1, 1, 2], 1, 4, 8, 16), "n[1-5]", "1-3,5"),
    # Of two aggregates of 8 blocks, Slurm tries the one with fewer nodes, or else the last.
    (blocks([1, 1, 1, 1, 0, 0, 0, 0, 3, 0, 1, 1], 1, 2, 8), "n[1-9]", "1-4"),
    (blocks([2, 0, 1, 1, 0, 0, 0, 0, 1, 1, 1, 1], 1, 2, 8), "n[1-8]", "1-4"),
]


@pytest.mark.parametrize(("topology", "members", "accepted"), SITES)
def test_the_model_accepts_these_jobs(topology, members, accepted):
    assert set(JobModel(topology).runnable(nodes(members)).sizes) == job_sizes(accepted)


def test_a_row_without_blocks_accepts_no_job():
    assert accepted_sizes([], (2,)) == set()


def test_slurm_accepts_the_same_jobs(start_slurm):
    topologies = {f"t{at}": replace(site[0], name=f"t{at}") for at, site in enumerate(SITES)}
    partitions = "".join(
        f"PartitionName=p{at} Nodes={members} Topology=t{at}\n"
        for at, (_, members, _) in enumerate(SITES)
    )
    text = write_file(topologies, yaml=True)
    slurm = start_slurm("n[1-12]", text, name="topology.yaml", SLURM_EXTRA=partitions)
    for at, (topology, members, accepted) in enumerate(SITES):
        asked = range(1, len(nodes(members)) + 1)
        real = {size for size in asked if slurm.test_job(f"-pp{at}", f"-N{size}")}
        assert real == job_sizes(accepted), topology


@pytest.mark.parametrize(
    ("topology", "members", "groups", "stranded", "largest"),
    [
        (TWO_ROOTS, "n[2-7]", ["n[2-4]", "n[5-6]"], "n7", 3),
        (TWO_ROOTS, "n[7-8]", [], "n[7-8]", 0),
        (blocks([2, 2], 2), "n[2-5]", ["n[2-4]"], "n5", 3),
        (blocks([2, 2], 2), "n[5-7]", ["n[5-7]"], "", 3),
        (FLAT, "n[1-3]", ["n[1-3]"], "", 3),
    ],
)
def test_which_nodes_can_share_a_job(topology, members, groups, stranded, largest):
    runnable = JobModel(topology).runnable(nodes(members))
    assert sorted(map(compress, runnable.groups)) == groups
    assert (compress(runnable.stranded), runnable.largest) == (stranded, largest)


WHOLE = tree("a:n[1-2] b:n[3-4] top>a,b")
SHORT = tree("a:n[1-2] b:n3 top>a,b")
SPLIT = tree("a:n[1-2] b:n[3-4]")
UNEVEN = tree("a:n[1-2] b:n[3-4] pod>b top>a,pod")


def pool(before, after=None, members="n[1-4]", name="partition p"):
    return Pool(name, nodes(members), before, after or before)


@pytest.mark.parametrize(
    ("before", "after", "members", "effect"),
    [
        (WHOLE, tree("a:n[1,3] b:n[2,4] top>a,b"), "n[1-4]", None),
        (SHORT, SHORT, "n[1-4]", None),
        (WHOLE, SPLIT, "n[1-2]", None),
        (WHOLE, SPLIT, "n[1-4]", JobEffect("partition p", 4, 2)),
        (SPLIT, WHOLE, "n[1-4]", JobEffect("partition p", 2, 4)),
        (WHOLE, SHORT, "n[1-5]", JobEffect("partition p", 4, 3, stranded=nodes("n4"))),
        (tree("a:n[1-2]"), SPLIT, "n[1-5]", JobEffect("partition p", 2, 2, freed=nodes("n[3-4]"))),
        (blocks([3] * 4, 4, 8), blocks([3] * 4, 4, 8), "n[1-12]", None),
        (
            blocks([3] * 4, 3),
            blocks([3] * 4, 4, 8),
            "n[1-12]",
            JobEffect("partition p", 12, 12, refused_size=4),
        ),
    ],
)
def test_a_plan_has_an_effect_only_where_it_changes_the_jobs(before, after, members, effect):
    assert job_effects([pool(before, after, members)]) == ((effect,) if effect else ())


@pytest.mark.parametrize(
    ("before", "after", "unplaced", "partly_placed", "moved"),
    [
        (WHOLE, tree("a:n[1-2] b:n3 top>a,b c:n4"), "", "", "n4"),
        (WHOLE, SHORT, "n4", "", "n4"),
        (WHOLE, SHORT, "", "n4", "n4"),
        (WHOLE, SHORT, "", "", ""),  # a parameter dropped n4, since the source still places it
        (WHOLE, tree("a:n[1-2] b:n3 top>a,b no-topology:n4"), "n4", "", "n4"),
        (tree("a:n[1-2] b:n[3-4] fabricmap-root>a,b"), SPLIT, "", "", ""),
        (tree("a:n[1-3] no-topology:n4 top>a,no-topology"), tree("a:n[1-3] no-topology:n4"),
         "n4", "", "n[1-3]"),
        (tree("a:n[1-2] b:n3 top>a,b"), SPLIT, "", "", "n[1-3]"),  # n4 is new, and has not moved
        (SPLIT, tree("a:n1 b:n[3-4] c:n[5-6]"), "n2", "", "n2"),
        (SPLIT, tree("a:n1 b:n3 c:n2 d:n4"), "", "", "n[2,4]"),
        (tree("all:n[1-4]"), SPLIT, "", "", ""),  # one switch gives no places
        (WHOLE, blocks([2, 1], 1), "", "", ""),  # a parameter chose the other plugin
        (FLAT, SHORT, "n4", "", "n4"),
    ],
)  # fmt: skip
def test_a_loss_names_the_nodes_that_the_source_moved(
    before, after, unplaced, partly_placed, moved
):
    findings = (
        Finding(PARTLY_PLACED, "", tuple(expand(partly_placed))),
        Finding("another kind", "", ("n4",)),
    )
    output = Output(text="", unplaced=dict.fromkeys(expand(unplaced), "why"), findings=findings)
    (effect,) = job_effects([pool(before, after)], output)
    assert effect.is_loss and compress(effect.moved) == moved


def test_only_a_loss_names_moved_nodes():
    assert not job_effects([pool(SPLIT, WHOLE)], Output(text=""))[0].moved


@pytest.mark.parametrize(
    ("topology", "members", "leaves"),
    [
        (WHOLE, "n[1-4]", None),
        (UNEVEN, "n[1-4]", ((1, "a"), (2, "b"))),
        (UNEVEN, "n[3-4]", None),
        (UNEVEN, "n5", None),
        (TWO_ROOTS, "n[1-6]", None),  # no job can use both fabrics
    ],
)
def test_a_tree_is_uneven_for_a_partition_with_leaves_at_two_depths(topology, members, leaves):
    assert JobModel(topology).uneven_leaves(nodes(members)) == leaves


def test_a_tree_that_becomes_uneven_is_a_loss_and_one_that_stays_so_is_a_warning():
    risk = "the leaves a and b have 1 and 2 switches above them"
    (effect,) = job_effects([pool(WHOLE, UNEVEN)])
    assert effect.is_loss and risk in effect.hazard

    pools = [pool(UNEVEN), pool(UNEVEN, name="partition q"), pool(UNEVEN, WHOLE, name="mended")]
    assert job_effects(pools) == ()
    (finding,) = uneven_tree_findings(pools)
    assert finding.kind == "uneven-tree" and "`evenDepth: true`" in finding.message
    assert finding.message.startswith(f"in partition p and partition q, {risk}")
    warning, _ = job_checks(pools, [])
    assert warning[:2] == ("jobs", "warn")
    assert risk in warning.message and warning.remedy.startswith("set `evenDepth")


def without_jobs(pools, gpu_types=()):
    known = [Node(name, gpu_type=kind) for hosts, kind in gpu_types for name in expand(hosts)]
    return no_jobs_findings(pools, known)


def test_a_node_that_a_tree_lacks_is_named_once_with_all_of_its_partitions():
    assert without_jobs([pool(WHOLE, SHORT)]) == []
    pools = [pool(SHORT), pool(SHORT, name="partition q"), pool(FLAT, name="partition flat")]
    (finding,) = without_jobs(pools, [("n[1-3]", "h100"), ("n4", "")])
    assert (finding.kind, finding.nodes) == (NO_JOBS, ("n4",))
    assert finding.message.startswith(
        "n4 can run no job in partition p or partition q, because topology default lacks them"
    )


def test_nodes_that_the_plan_gives_a_place_only_need_it_to_be_loaded():
    lasting, waiting = without_jobs([pool(tree("a:n[1-2]"), SHORT)])
    assert lasting.nodes == ("n4",) and "add them to its `nodes`" in lasting.message
    assert waiting.nodes == ("n3",) and "run `fabricmap apply`" in waiting.message


@pytest.mark.parametrize(
    ("type_of_n5", "others", "named"),
    [("h100", [], ["n5"]), ("a100", [], []), ("h100", [pool(FLAT, members="n5")], [])],
)
def test_a_node_in_no_block_is_named_only_if_no_job_can_ask_for_it(type_of_n5, others, named):
    pools = [pool(blocks([2, 2], 2), members="n[1-5]"), *others]
    findings = without_jobs(pools, [("n[1-4]", "h100"), ("n5", type_of_n5)])
    assert [compress(finding.nodes) for finding in findings] == named
    assert all("in no block of topology default" in finding.message for finding in findings)


def test_the_doctor_fails_for_nodes_without_jobs_and_otherwise_gives_each_partitions_limit():
    finding = Finding(NO_JOBS, "n4 can run no job; add it; or drain it")
    failure = Check("jobs", "fail", "n4 can run no job", "add it; or drain it")
    assert list(job_checks([pool(SHORT)], [finding])) == [failure]

    fine = Check("jobs", "ok", "every running node can run jobs")
    assert list(job_checks([pool(WHOLE, SPLIT)], [])) == [fine]
    (limited,) = job_checks([pool(SPLIT, WHOLE, name=f"p{number}") for number in range(6)], [])
    limits = ", or ".join(f"2 of the 4 nodes of p{number}" for number in range(5))
    assert limited.message == f"{fine.message}, and one job can have at most {limits}"
