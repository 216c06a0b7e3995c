"""People and other tools write the file too. The command runs against a real slurmctld."""

import json
import os
import shutil
import subprocess
import time

import pytest
import yaml

from fabricmap.engines.slurm.ownership import PLACEHOLDER
from tests.engines.slurm.support import TREE, graph_of
from tests.engines.slurm.test_editing import YAML
from tests.engines.slurm.test_slurmctld import places, target
from tests.rigs import SCRIPTS
from tests.upgrade.old_site import running_webhook

WRONG = """\
# Kept by the caf\udce9 team
SwitchName=east Nodes=n[1-2] LinkSpeed=400 # rack 1
SwitchName=west Nodes=n[3-4] LinkSpeed=400

SwitchName=tor Nodes=cpu[1-2],ordered[1-2]
SwitchName=hall Switches=west,east,tor
"""
RIGHT = WRONG.replace("n[1-2]", "n[1,3]").replace("n[3-4]", "n[2,4]")
WIRING = "SwitchName=l1 Nodes=n[1,3]\nSwitchName=l2 Nodes=n[2,4]\nSwitchName=s Switches=l1,l2\n"
GRAPH = graph_of("n[1,3] l1<s", "n[2,4] l2<s")


class Site:
    """A hand-kept file with two mistakes, and a configuration that adopts it."""

    def __init__(self, start_slurm, fabricmap, write):
        self.slurm, self._fabricmap, self._write = start_slurm("n[1-4],cpu[1-2]"), fabricmap, write
        self.text = WRONG
        self.slurm.run("scontrol", "reconfigure")
        self.configure()

    def configure(self, notify=None, adopt=True, **settings):
        source = {"provider": "slurm", "params": {"input": self._write("wiring.conf", WIRING)}}
        path = str(self.slurm.topology_file)
        params = {"topologyConfigPath": path, "reconfigure": True, "adopt": adopt}
        targets = {"s": {"source": "f", "engine": "slurm", "params": params, **settings}}
        config = {"sources": {"f": source}, "targets": targets}
        self.config = self._write("config.yaml", config | ({"notify": notify} if notify else {}))

    @property
    def text(self):
        return self.slurm.topology_file.read_bytes().decode(errors="surrogateescape")

    @text.setter
    def text(self, text):
        self.slurm.topology_file.write_bytes(text.encode(errors="surrogateescape"))

    def run(self, *args, status=0):
        done = self._fabricmap(*args, "-c", self.config)
        assert done.status == status, done.err
        return done


@pytest.fixture
def site(start_slurm, fabricmap, write):
    return Site(start_slurm, fabricmap, write)


@pytest.mark.fault("E11", "E13")
def test_hand_edits_stay_a_typo_is_held_and_a_deleted_file_comes_back(site):
    site.run("apply")
    assert site.text == RIGHT
    by_hand = RIGHT.replace("cpu[1-2]", "cpu1").replace(",tor", ",tor,tor2")
    site.text = by_hand = by_hand + "SwitchName=tor2 Nodes=cpu2  # moved on Monday\n"
    assert "somebody else" not in site.run("apply").err
    assert (site.text, places(site.slurm)["cpu2"]) == (by_hand, ("tor2", "hall"))

    for typo, line in [
        (by_hand.replace("tor2 Nodes", "tor2 Node"), 7),
        ("\ufeff" + by_hand, 1),
        (by_hand.replace("west,east", "west,eats"), 6),
    ]:
        site.text = typo
        assert f"topology.conf, line {line}: " in site.run("apply", "--force", status=1).err
        assert site.text == typo

    reconfigures = site.slurm.reconfigures()
    site.slurm.topology_file.unlink()
    assert "was deleted or emptied" in site.run("apply").err
    assert (site.text, site.slurm.reconfigures()) == (by_hand, reconfigures)


@pytest.mark.fault("E11")
def test_a_deleted_file_comes_back_while_slurmctld_is_down(start_slurm, fabricmap, write):
    site = Site(lambda nodes: start_slurm(nodes, SLURM_TIMEOUT="1"), fabricmap, write)
    site.run("apply")
    subprocess.run(
        [SCRIPTS / "slurm-up.sh", site.slurm.folder, "down"],
        env=os.environ | {"SLURM_CACHE": "-"},
        check=True,
    )
    site.slurm.topology_file.unlink()
    site.run("plan")
    assert not site.slurm.topology_file.exists()
    assert "The last file is back now, so start slurmctld" in site.run("apply", status=1).err
    assert site.text == RIGHT


def test_a_failed_discovery_brings_a_deleted_file_back_but_corrects_no_edit(site, tmp_path):
    site.run("apply")
    (tmp_path / "wiring.conf").write_text("no wiring\n")
    site.text = WRONG
    assert site._fabricmap("apply", "-c", site.config).status and site.text == WRONG
    site.slurm.topology_file.unlink()
    assert site._fabricmap("apply", "-c", site.config).status and site.text == RIGHT


@pytest.mark.fault("E12")
def test_an_overwrite_is_corrected_and_told_twice_and_then_held(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with running_webhook() as notices:
        site.configure(notify={"urlSecret": str(tmp_path / "webhook-url")})
        site.run("apply")
        for count, overwrite in enumerate((WRONG, WRONG + "# again\n"), 1):
            site.text = overwrite
            assert "somebody else changed the places of n[2-3]" in site.run("apply").err
            assert site.text.startswith(RIGHT)
            site.run("apply")
            assert [notice["event"] for notice in notices] == ["file"] * count
            time.sleep(1)  # equal corrections within one second have one text, and so one notice
        site.text = WRONG
        assert "another tool keeps" in site.run("apply", status=1).err
        assert (site.text, notices[-1]["states"]) == (WRONG, ["held", "drift"])
        site.run("apply", "--force")
    assert site.text == RIGHT


@pytest.mark.fault("E14")
def test_a_staged_edit_of_slurm_conf_stays_staged(site):
    def partitions():
        return site.slurm.run("scontrol", "show", "partition")

    with (site.slurm.folder / "slurm.conf").open("a") as conf:
        conf.write("PartitionName=staged Nodes=n1\n")
    assert "Slurm will not be reconfigured: slurm.conf has edits" in site.run("plan").out
    assert "unused: s: " in site.run("apply").err
    assert site.text == RIGHT and "staged" not in partitions()
    (status,) = json.loads(site.run("status", "--json").out)["targets"]
    assert status["states"] == ["unused"] and "has not loaded" in status["unused"]
    site.run("apply", "--force")
    assert "staged" in partitions() and places(site.slurm)["n3"][0] == "east"


@pytest.mark.parametrize("tool", [("patch", "-p1"), ("git", "apply")], ids=["patch", "git"])
def test_a_patch_mends_the_copy_in_a_repository(site, tmp_path, tool):
    repository = tmp_path / "repository"
    (folder := repository / "slurm").mkdir(parents=True)
    subprocess.run(["git", "init", "-q", repository], check=True)
    site.configure(adopt=False, observeOnly=True)
    command = [shutil.which("fabricmap"), "plan", "--patch", "-c", site.config]
    for spelt in (lambda text: text.replace("\n", "\r\n"), lambda text: text.rpartition("\n")[0]):
        site.text = spelt(WRONG)
        shutil.copy(site.slurm.topology_file, folder)
        patch = subprocess.run(command, check=True, capture_output=True).stdout
        assert patch.startswith(b"--- a/topology.conf\n") and site.text == spelt(WRONG)
        subprocess.run(tool, input=patch, cwd=folder, check=True)
        shutil.copy(folder / "topology.conf", site.slurm.topology_file)
        assert site.text == spelt(RIGHT)
    assert site.run("plan", "--patch").out == ""
    site.text = WRONG.replace("tor Nodes", "tor Node")
    assert site.run("plan", "--patch", status=1).out == ""


@pytest.mark.fault("E13")
def test_topologies_that_the_target_does_not_name_stay(start_slurm):
    ring = "PartitionName=loop Nodes=n[1-4] Topology=loops"
    slurm = start_slurm("n[1-4]", YAML, name="topology.yaml", SLURM_EXTRA=ring)
    cluster = target(slurm, topologies={"default": {"plugin": TREE, "partition": "all"}})
    result = cluster.publish(GRAPH)
    assert (result.hold, result.plan.unused) == ("", "")
    mended = YAML.replace("n[1-2]", "n[1,3]").replace("n4,n3", "n4,n2")
    assert slurm.topology_file.read_text() == mended
    cluster.unpublish()
    assert slurm.topology_file.read_text() == YAML


@pytest.mark.fault("E15")
def test_a_stopped_unpublish_is_finished_and_a_changed_placeholder_is_the_sites(start_slurm):
    slurm = start_slurm("n[1-4]")
    slurm.topology_file.unlink()
    cluster = target(slurm, adopt=False)
    cluster.publish(GRAPH)
    # This is how a command leaves things if it is killed between the write and the reconfigure.
    plan = cluster.plan_unpublish()
    cluster.owned = plan.owned
    slurm.topology_file.write_bytes(plan.new)
    assert places(slurm)["n1"] == ("l1", "s")
    cluster.unpublish()
    assert places(slurm)["n1"] == ("no-topology",)

    typed = PLACEHOLDER + "SwitchName=mine Nodes=n[1-4]\n"
    slurm.topology_file.write_text(typed)
    assert "`adopt: true`" in cluster.publish(GRAPH).hold
    assert slurm.topology_file.read_text() == typed


def test_a_line_added_to_our_own_file_stays(start_slurm):
    slurm = start_slurm("n[1-4],cpu1")
    slurm.topology_file.unlink()
    cluster = target(slurm, adopt=False)
    cluster.publish(graph_of("n[1,3],cpu1 l1<s", "n[2,4] l2<s"))
    text = slurm.topology_file.read_text().replace("cpu1,", "").replace("l[1-2]", "l[1-2],tor")
    slurm.topology_file.write_text(text := text + "SwitchName=tor Nodes=cpu1 # by hand\n")
    cluster.publish(GRAPH)
    cluster.publish(graph_of("n1 l1<s", "n[2-4] l2<s"))
    assert slurm.topology_file.read_text() == text.replace("n[1,3]", "n1").replace("2,4]", "2-4]")


def test_init_proposes_blocks_beside_the_tree_for_nvlink_racks(start_slurm, fabricmap, write):
    racks = "GresTypes=gpu\nNodeName=t[1-2] NodeAddr=127.0.0.1,127.0.0.1 Gres=gpu:gb200:4\n"
    slurm = start_slurm("n[1-4]", SLURM_EXTRA=racks + "PartitionName=racks Nodes=t[1-2]")
    printed = fabricmap("init").out
    assert "# Partition all: 4 with no GPU, 2 with gb200." in printed
    assert fabricmap("check", "-c", write("init.yaml", printed)).status == 0
    proposed = yaml.safe_load(printed)
    assert proposed["sources"]["fabric"]["params"]["accelerator"]["source"] == "nvidia-smi"
    assert proposed["targets"]["slurm"]["observeOnly"] is True
    params = proposed["targets"]["slurm"]["params"]
    assert params["topologies"]["nvlink"] == {"plugin": "topology/block", "partition": "racks"}
    assert not list(slurm.folder.glob("*fabricmap*"))
    assert target(slurm, **params).publish(graph_of("n[1-4] a<s", "t[1-2] b<s d")).hold == ""
    assert set(places(slurm, "nvlink")) == {"t1", "t2"}

    again = yaml.safe_load(fabricmap("init").out)["targets"]["slurm"]["params"]
    assert again["topologies"].keys() == {"fabric", "nvlink"}


def test_init_adopts_a_hand_kept_tree_and_needs_slurm(site, fabricmap, monkeypatch):
    proposed = yaml.safe_load(fabricmap("init").out)["targets"]["slurm"]["params"]
    assert proposed == {
        "topologyConfigPath": str(site.slurm.topology_file),
        "plugin": TREE,
        "reconfigure": True,
        "adopt": True,
    }
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    failed = fabricmap("init")
    assert (failed.status, failed.out) == (1, "") and "scontrol is not on the PATH" in failed.err
