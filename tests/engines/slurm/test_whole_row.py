"""Inferred block sizes let a job span every block, however many there are."""

from fabricmap.engines.slurm.ownership import PLACEHOLDER
from tests.engines.slurm.support import BLOCK, Target, graph_of, rendered, row, slurm_engine

RACKS = ("n[01-04] a<s A", "n[05-08] b<s B", "n[09-12] c<s C")


def test_a_job_of_three_racks_still_runs(start_slurm):
    slurm = start_slurm("n[01-12]", PLACEHOLDER + "BlockName=no-topology Nodes=n[01-12]\n")
    path = str(slurm.topology_file)
    target = Target(slurm_engine(plugin=BLOCK, topologyConfigPath=path, reconfigure=True))
    assert not target.publish(graph_of(*RACKS)).hold
    assert row(slurm.topology_file.read_text()).endswith(" 4,8,16")
    slurm.run("sbatch", "--test-only", "--wrap=true", "-N12")


def test_published_sizes_stay_with_a_finding(start_slurm):
    slurm = start_slurm("n[01-12]", rendered(graph_of(*RACKS), plugin=BLOCK).text)
    path = str(slurm.topology_file)
    result = Target(slurm_engine(plugin=BLOCK, topologyConfigPath=path, adopt=True)).publish(
        graph_of(*RACKS)
    )
    assert row(slurm.topology_file.read_text()).endswith(" 4,8")
    kept, refused = [each.message for each in result.findings if each.kind == "block-sizes"]
    assert "[4, 8, 16]" in kept and "refuse a job of 9 nodes" in refused
