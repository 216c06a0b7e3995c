"""Cases that random events reach too seldom for one seed."""

from types import SimpleNamespace

import pytest

from tests.judge.operating import Lie
from tests.judge.season import new_season


def test_blocks_that_began_with_half_a_rack_serve_the_whole_one(tmp_path):
    with new_season(tmp_path, 0, SimpleNamespace(skip=lambda seconds: None)) as season:
        operator = season.operator
        unseen = [host.name for host in season.site.hosts.values() if host.group == "rack2"][4:]
        operator.file, operator.lie = "topology.yaml", Lie(blank=frozenset(unseen))
        season.apply(force=True)
        assert "block_sizes: [4, " in (season.slurm.folder / "topology.yaml").read_text()
        season.site.partition_topologies = {"nvl": "nvlink"}
        operator.reconfigure()
        season.judge.note_jobs()

        operator.lie = None
        season.apply()
        assert season.verdict() == "current"
        season.slurm.run("sbatch", "--test-only", "--wrap=true", "-pnvl", "-N54")


@pytest.mark.parametrize(
    ("blank", "verdict"), [(1, "current"), (18, "incomplete"), (54, "incomplete")]
)
def test_blocks_that_begin_without_whole_racks_are_not_current(tmp_path, blank, verdict):
    with new_season(tmp_path, 0, SimpleNamespace(skip=lambda seconds: None)) as season:
        operator = season.operator
        trays = sorted(season.site.members("nvl"), key=lambda host: host.group)
        operator.file = "topology.yaml"
        operator.lie = Lie(blank=frozenset(host.name for host in trays[:blank]))
        season.apply(force=True)
        assert operator.status()[0] == verdict

        operator.lie = None
        season.apply()
        assert operator.status()[0] == "current"
