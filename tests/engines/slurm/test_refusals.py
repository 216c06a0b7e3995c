"""Our account of the jobs that block sizes rule out, beside the real slurmctld's answers."""

import itertools
from math import inf

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabricmap.engines.slurm.sizes import grown_sizes, smallest_refused_job, spanning_sizes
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
        return next((n for n in jobs if not slurm.test_job(f"-N{n}", f"-pp{case}")), None)

    real = [first_refused(case, row) for case, (row, _) in enumerate(CASES)]
    assert [smallest_refused_job(*case) for case in CASES] == real
    assert None in real and any(real)


@examples(200)
@given(st.lists(st.tuples(st.integers(1, 20), st.integers(0, 5)), min_size=1, max_size=12))
def test_grown_sizes_refuse_no_job_that_the_row_could_take(blocks):
    before, row = [size for size, _ in blocks], [size + more for size, more in blocks]
    sizes = spanning_sizes(before, min(before))
    could_run = (smallest_refused_job(before, sizes) or sum(before) + 1) - 1
    assert (smallest_refused_job(row, grown_sizes(sizes, before, row)) or inf) > could_run


@pytest.mark.parametrize("row", [[18] * 5556, [1] * 100_000])
def test_slurm_can_load_the_sizes_of_the_largest_cluster(row):
    sizes = spanning_sizes(row, row[0])
    assert sizes[-1] // sizes[0] < 2**16
