"""The model of what can run, beside a real slurmctld's answers on random sites.

To compare more sites, set `FABRICMAP_MODEL_SITES` to their number.
"""

import os
import random
from itertools import islice

import pytest

from fabricmap.engines.slurm.depths import with_spacers
from fabricmap.engines.slurm.fabrics import fabrics_of
from fabricmap.engines.slurm.jobs import JobModel
from fabricmap.engines.slurm.topology import Block, Switch, Topology
from fabricmap.engines.slurm.tree import roots_of
from fabricmap.engines.slurm.writing import write_file
from fabricmap.graph.hostlist import compress

NODES = [f"n{number}" for number in range(1, 19)]
BATCH = 10  # sites on one controller, which gets slow with many partitions
SITES = int(os.environ.get("FABRICMAP_MODEL_SITES", "10"))


def dealt(pick, least, most):
    """Most of the nodes, shuffled and cut into lists."""
    nodes, lists = pick.sample(NODES, len(NODES) - pick.choice([0, 0, 1, 5])), []
    while len(nodes) >= max(least, 1):
        count = pick.randint(least, most)
        lists.append(nodes[:count])
        nodes = nodes[count:]
    return lists


def random_tree(pick, name):
    """Several roots of any depth, with some switches below two others.

    Where an uneven fabric has several roots, even a job of one fixed size can crash slurmctld. Such
    a tree gets a common root and spacers, and so does every third tree.
    """
    switches = [Switch(f"l{n}", (), nodes) for n, nodes in enumerate(dealt(pick, 1, 5))]
    for number in range(pick.randint(0, 4)):
        children = pick.sample(switches, pick.randint(1, 3))
        switches.append(Switch(f"s{number}", [child.name for child in children]))
    tree = Topology(name, switches=switches)
    has_overlap = any(len(fabric.roots) > 1 for fabric in fabrics_of(switches))
    if pick.random() < 1 / 3 or (has_overlap and JobModel(tree).uneven_leaves(set(NODES))):
        joined = Topology(name, switches=[*switches, Switch("top", roots_of(switches))])
        tree = with_spacers(joined)
        assert not JobModel(tree).uneven_leaves(set(NODES))
    return tree


def random_blocks(pick, name, full=False):
    """Unless `full`, blocks are also empty or below the first size."""
    base = pick.randint(1, 4)
    lists = dealt(pick, base if full else pick.choice([0, 1, base]), base + pick.choice([0, 0, 2]))
    levels = [0, *sorted(pick.sample(range(1, 5), pick.randint(0, 3)))]
    sizes = tuple(base << level for level in levels) if pick.random() < 0.85 else ()
    blocks = [Block(f"b{n}", nodes) for n, nodes in enumerate(lists)]
    return Topology(name, blocks=blocks, sizes=sizes)


def random_full_blocks(pick, name):
    return random_blocks(pick, name, full=True)


def random_partitions(pick, topology):
    """All nodes, some of them, and those that the topology lacks."""
    outside = set(NODES) - topology.places.keys()
    return [set(NODES), set(pick.sample(NODES, pick.randint(2, 12))), *[outside] * bool(outside)]


def compare(slurm, partition, topology, members, pick):
    """Ask Slurm about every job size, and about some pairs of nodes."""
    runnable, option = JobModel(topology).runnable(members), f"--partition={partition}"
    case = f"{write_file({'default': topology}, yaml=False)}partition: {compress(members)}"
    sizes = {size for size in range(1, len(members) + 1) if slurm.test_job(option, f"-N{size}")}
    if runnable.stranded == members:
        assert not slurm.test_job(option, f"--nodelist={min(members)}"), case
        sizes -= {1}  # see `Runnable.stranded`
    assert sizes == set(runnable.sizes), case
    if topology.switches and len(sizes) > 1 and not JobModel(topology).uneven_leaves(members):
        assert slurm.test_job(option, "-N2-99"), case  # it would crash slurmctld otherwise
    for _ in range(3 if topology.switches and len(members) > 2 else 0):
        pair = set(pick.sample(sorted(members), 2))
        is_accepted = bool(slurm.test_job(option, "-N2", f"--exclude={compress(members - pair)}"))
        assert is_accepted == any(pair <= group for group in runnable.groups), f"{case} {pair}"


@pytest.mark.parametrize("first", range(0, SITES, BATCH))
@pytest.mark.parametrize("make", [random_tree, random_blocks])
def test_slurm_accepts_exactly_the_jobs_that_the_model_does(start_slurm, make, first):
    topologies, cases = {}, {}
    for seed in range(first, first + BATCH):
        pick = random.Random(seed)
        topology = topologies[f"t{seed}"] = make(pick, f"t{seed}")
        for number, members in enumerate(random_partitions(pick, topology)):
            cases[f"p{seed}-{number}"] = topology, members, pick
    lines = "".join(
        f"PartitionName={name} Nodes={compress(members)} Topology={topology.name}\n"
        for name, (topology, members, _) in cases.items()
    )
    text = write_file(topologies, yaml=True)
    slurm = start_slurm(compress(NODES), text, name="topology.yaml", SLURM_EXTRA=lines)
    for name, case in cases.items():
        compare(slurm, name, *case)


@pytest.mark.parametrize("make", [random_tree, random_full_blocks])
@pytest.mark.parametrize("seed", range(SITES // 3))
def test_so_does_slurm_24_11(start_slurm, make, seed):
    """Each site has its own controller, which after a reconfigure would miss its nodes' slurmd."""
    pick = random.Random(seed)
    topology = make(pick, "default")
    partitions = {"all": set(NODES), "some": set(pick.sample(NODES, 7))}
    text = write_file({"default": topology}, yaml=False)
    extra = f"PartitionName=some Nodes={compress(partitions['some'])}"
    slurm = start_slurm(compress(NODES), text, version="24.11", SLURM_EXTRA=extra)
    for name, members in partitions.items():
        compare(slurm, name, topology, members, pick)


@pytest.mark.parametrize(
    ("row", "sizes", "refused"),
    [([4, 3, 4, 0, 0, 4, 2], (4, 16, 64), 17), ([1] * 18, (), 17), ([4, 4, 4], (4, 8), 9)],
    ids=["an empty block ends the search", "five sizes by default", "a last part is left out"],
)
def test_the_rules_that_random_sites_seldom_reach(start_slurm, row, sizes, refused):
    nodes = iter(NODES)
    blocks = [Block(f"b{n}", list(islice(nodes, count))) for n, count in enumerate(row)]
    topology = Topology(blocks=blocks, sizes=sizes)
    assert refused not in JobModel(topology).runnable(set(NODES)).sizes
    slurm = start_slurm(compress(NODES), write_file({"default": topology}, yaml=False))
    compare(slurm, "all", topology, set(NODES), random.Random(0))
