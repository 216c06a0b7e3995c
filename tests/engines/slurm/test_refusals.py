"""Our account of the jobs that block sizes rule out, beside the real slurmctld's answers."""

import itertools
import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabricmap.engines.slurm.sizes import fitting_sizes, smallest_refused_job
from tests.engines.slurm.support import examples

CASES = [
    ([4, 4, 4], (4, 8)),
    ([4, 4, 4], (4, 8, 16)),
    ([4, 4, 4], (1, 2)),
    ([4, 4, 4], (2, 4, 8)),
    ([4, 4, 4], (2, 4, 8, 16)),
    ([4, 4, 4], (4,)),
    ([6], (2,)),
    ([3, 3, 3], (4, 8, 16)),
    ([4, 1, 4], (4, 8, 16)),
    ([4, 1, 4], (2, 4, 8, 16)),
    ([2, 2, 2, 0, 2, 2, 2, 0, 2, 2, 2, 0, 2, 2, 2, 0], (2, 8)),
    ([3, 1, 1, 1], (3, 12)),
]


def accepts(slurm, nodes, *options):
    command = ["sbatch", "--test-only", "--wrap=true", f"-N{nodes}", *options]
    done = subprocess.run(command, env=os.environ | slurm.env, text=True, capture_output=True)
    assert not done.returncode or "allocation failure" in done.stderr, done.stderr
    return not done.returncode


def test_slurm_refuses_the_job_that_we_say_and_no_smaller_one(start_slurm):
    text = partitions = ""
    for case, (row, sizes) in enumerate(CASES):
        text += f"- topology: t{case}\n  block:\n    block_sizes: {list(sizes)}\n    blocks:\n"
        for block, (count, end) in enumerate(zip(row, itertools.accumulate(row), strict=True)):
            text += f"      - block: b{block}\n"
            text += f"        nodes: n[{end - count + 1}-{end}]\n" if count else ""
        partitions += f"PartitionName=p{case} Nodes=n[1-{sum(row)}] Topology=t{case}\n"
    slurm = start_slurm("n[1-24]", text, name="topology.yaml", SLURM_EXTRA=partitions)

    def first_refused(case, row):
        jobs = range(1, sum(row) + 1)
        return next((n for n in jobs if not accepts(slurm, n, f"-pp{case}")), None)

    real = [first_refused(case, row) for case, (row, _) in enumerate(CASES)]
    assert [smallest_refused_job(*case) for case in CASES] == real
    assert None in real and any(real)


@examples(200)
@given(st.lists(st.integers(1, 20), min_size=1, max_size=20), st.integers(1, 20))
def test_fitting_sizes_refuse_nothing_and_start_as_high_as_they_can(row, wish):
    sizes = fitting_sizes(row, wish)
    assert smallest_refused_job(row, sizes) is None
    assert sizes[0] >= min(wish, *row)
    if sizes[0] < min(wish, sum(row)):
        assert smallest_refused_job(row, [sizes[0] + 1 << level for level in range(10)])


@pytest.mark.parametrize("row", [[18] * 5556, [1] * 100_000])
def test_slurm_can_load_the_sizes_of_the_largest_cluster(row):
    sizes = fitting_sizes(row, row[0])
    assert sizes[-1] // sizes[0] < 2**16
