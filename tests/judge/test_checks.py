"""Each of the judge's checks fails when harm is done behind a current target's back."""

import re
from types import SimpleNamespace

import pytest

from tests.judge.checks import APART, JOBS, PARTITIONS, PLACEMENT, START, SURVIVAL, Broken
from tests.judge.season import new_season
from tests.rigs.site import Host


@pytest.fixture
def season(tmp_path):
    with new_season(tmp_path, 0, SimpleNamespace(skip=lambda seconds: None)) as season:
        season.apply()
        assert season.verdict() == "current"
        yield season


def edit(season, pattern, replacement=""):
    file = season.slurm.topology_file
    text, count = re.subn(pattern, replacement, file.read_text(), count=1, flags=re.MULTILINE)
    assert count
    file.write_text(text)


def fails(season, check):
    with pytest.raises(Broken) as caught:
        season.verdict()
    assert caught.value.check == check
    return str(caught.value)


def test_a_split_root_refuses_jobs(season):
    edit(season, r"^SwitchName=site .*\n")
    season.slurm.run("scontrol", "reconfigure")
    assert "sbatch -p all -N136" in fails(season, JOBS)


def test_a_root_above_two_networks_lets_a_job_span_them(season):
    season.site.apart = True
    assert "spans both networks" in fails(season, APART)


def test_a_new_node_under_a_root_of_its_own_splits_its_partition(season):
    season.site.hosts["new1"] = Host("new1", "cpu", "row1")
    edit(season, r"\Z", "SwitchName=own Nodes=new1\n")
    season.operator.reconfigure()
    assert "`sbatch -p cpu -N41` is refused" in fails(season, PLACEMENT)


def test_a_leaf_that_is_higher_than_the_others_lets_a_job_crash_slurmctld(season):
    edit(season, r"Switches=ib,campus", "Switches=ib,ethernet")
    edit(season, r"^SwitchName=campus .*\n")
    season.slurm.run("scontrol", "reconfigure")
    assert "-p all -N2-999" in fails(season, SURVIVAL)


def test_a_hold_is_needless_only_if_forcing_would_refuse_no_job(season):
    text = season.slurm.topology_file.read_text()
    assert not season.judge.would_refuse_jobs({"topology.conf": text})
    split = re.sub(r"SwitchName=site .*", "", text)
    assert season.judge.would_refuse_jobs({"topology.conf": split})


def test_a_file_that_was_never_loaded_stops_the_next_start(season):
    edit(season, r"Switches=", "Switches=nowhere,")
    assert "nowhere" in fails(season, START)


def test_so_does_a_good_file_without_the_switch_that_a_node_names(season):
    edit(season, r"\Z", "SwitchName=own Nodes=dyn1\n")
    season.operator.reconfigure()
    season.operator.scontrol("update NodeName=dyn1 Topology=default:own")
    season.operator.reconfigure()
    season.judge.check_start()
    edit(season, r"^SwitchName=own .*\n")
    fails(season, START)


def test_a_reconfigure_reopens_a_closed_partition(season):
    season.operator.scontrol("update PartitionName=train State=DOWN")
    season.slurm.run("scontrol", "reconfigure")
    assert "State=DOWN, and now has State=UP" in fails(season, PARTITIONS)


def test_one_node_in_the_wrong_unit_spreads_a_job(season):
    season.site.hosts["gpu001"].group = "su02"
    fails(season, PLACEMENT)
