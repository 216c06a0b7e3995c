"""Follows docs/guides/slurm.md against a real slurmctld. A script stands in for ibnetdiscover."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import yaml

from tests.rigs.genfabric import Fabric, add_unit
from tests.stories.guide import Guide


class Reader:
    """Types the guide's commands, with the system's folders moved into the test's."""

    def __init__(self, slurm, fabricmap, folder):
        self.guide, self._fabricmap = Guide("slurm"), fabricmap
        self._folders = {
            "/etc/slurm": slurm.folder,
            "/etc/fabricmap": folder,
            "/var/lib/fabricmap": folder / "store",
        }

    def moved(self, text):
        for real, temporary in self._folders.items():
            text = text.replace(real, str(temporary))
        return text

    def type(self, expected):
        command = self.moved(self.guide.next_command(expected))
        if command.startswith("fabricmap") and not set(command) & set("|>"):
            done = self._fabricmap(*shlex.split(command)[1:])  # in this process, to save time
            assert done.status == 0, done
            return done.out + done.err
        return run("bash", "-o", "pipefail", "-c", command)


def run(*argv):
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install_fabric_tools(folder, monkeypatch):
    """Put scripts first on the PATH, so that no real tool looks for an adapter."""
    scripts = {
        "ibnetdiscover": f"cat {folder}/fabric.txt",
        "ibqueryerrors": "echo '## Summary: 1 nodes checked, 0 bad nodes found'",
        "ibstat": "true",
        "sudo": 'shift; exec "$@"',  # `init` asks for sudo unless root runs it
    }
    (folder / "bin").mkdir()
    for name, script in scripts.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bin" / name).chmod(0o700)
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")


def test_a_reader_follows_the_guide_from_the_first_day_to_the_removal(
    start_slurm, fabricmap, write, tmp_path, monkeypatch
):
    hand_kept = Guide("slurm").block("text", "SwitchName")
    corrected = hand_kept.replace("[01-03,05]", "[01-04]").replace("[04,06-08]", "[05-08]")
    slurm = start_slurm("gpu[01-08],cpu[1-2]", hand_kept)
    reader = Reader(slurm, fabricmap, tmp_path)
    guide, config, fabric = reader.guide, tmp_path / "config.yaml", Fabric()
    spines = [fabric.switch("spine1"), fabric.switch("spine2")]

    def cable_rack(number):
        hosts = [f"gpu{4 * number - offset:02}" for offset in (3, 2, 1, 0)]
        add_unit(fabric, f"su{number}", hosts, 2, spines)
        write("fabric.txt", fabric.capture())

    def leaves():
        shown = slurm.run("scontrol", "show", "topology")
        return dict(re.findall(r"SwitchName=(\S+) Level=0 .*Nodes=(\S+)", shown))

    cable_rack(1)
    cable_rack(2)
    install_fabric_tools(tmp_path, monkeypatch)
    monkeypatch.chdir(tmp_path)

    # The first day.
    reader.type("fabricmap init")
    reader.type("store:")
    monkeypatch.setenv(*reader.moved(guide.next_command("export")).split()[1].split("="))
    proposed = yaml.safe_load(config.read_text())
    assert proposed["sources"]["fabric"].pop("params", None) in (None, {"sudo": True})
    assert proposed == yaml.safe_load(reader.moved(guide.block("yaml", "run ibnetdiscover")))
    plan = reader.type("fabricmap plan")
    assert guide.block("console", "~ node") in plan and "cpu[1-2]" in plan, plan
    assert "uneven" not in plan
    reader.type("fabricmap apply")
    reader.type("show --html")
    page = json.loads(re.search(r'id="data">(.*?)</script>', Path("fabric.html").read_text())[1])
    assert page["flagged"] == ["gpu04", "gpu05"], "the CPU nodes need no attention"
    assert "differs from the source for gpu[04-05]" in fabricmap("status").out
    reader.type("fabricmap cables")
    assert (slurm.topology_file.read_text(), slurm.reconfigures()) == (hand_kept, 0)

    # The correction, as a patch and then in place.
    run("git", "init", "-q")
    write("topology.conf", hand_kept)
    reader.type("--patch")
    assert Path("topology.conf").read_text() == corrected
    reader.type("observeOnly")
    reader.type("fabricmap check")
    reader.type("fabricmap apply")
    assert slurm.topology_file.read_text() == corrected
    assert Path(f"{slurm.topology_file}.fabricmap-adopted").read_text() == hand_kept
    assert "Nodes=gpu[01-04]" in reader.type("scontrol show topology")
    reader.type("fabricmap doctor")
    job, nodes = slurm.start_job("-N4", "--nodelist=gpu01")
    assert nodes == {"gpu01", "gpu02", "gpu03", "gpu04"}
    assert "1, the fewest possible" in reader.type("fabricmap explain")

    # A new rack.
    two_racks = leaves()
    cable_rack(3)
    nodes_conf = slurm.folder / "nodes.conf"
    first_nodes = nodes_conf.read_text()
    first_line = first_nodes.splitlines(keepends=True)[0]
    with nodes_conf.open("a") as file:
        file.writelines(first_line.replace("gpu01", f"gpu{n:02}") for n in range(9, 13))
    slurm.run("scontrol", "reconfigure")
    reader.type("fabricmap apply")
    assert leaves() == two_racks | {"su3": "gpu[09-12]"}
    assert "gpu" in reader.type("fabricmap diff")
    renamed = slurm.topology_file.read_text().replace("su3", "rack3")
    renamed = renamed.replace("gpu[09-12]", "gpu[09-12] LinkSpeed=200")
    slurm.topology_file.write_text(renamed)
    reader.type("pause --for")
    reader.type("pause --release")
    assert slurm.topology_file.read_text() == renamed

    # A slow link.
    fabric.slow(fabric.named["gpu03 mlx5_1"])
    write("fabric.txt", fabric.capture())
    reader.type("fabricmap apply")
    assert fabricmap("cables", "--check").status == 3
    assert re.search("slow-link +gpu03", reader.type("fabricmap cables"))
    assert "reseat" in reader.type("cables --work")
    settings = yaml.safe_load(config.read_text())
    settings["targets"]["slurm"]["params"] |= yaml.safe_load(guide.block("yaml", "quarantine"))
    write("config.yaml", settings)
    reader.type("fabricmap apply")
    assert "Nodes=gpu03 " in reader.type("show reservation")
    assert slurm.run("squeue", "-hj", job, "-o%T").strip() == "RUNNING"
    reader.type("cables --accept")
    reader.type("fabricmap apply")
    assert "gpu03" not in slurm.run("scontrol", "show", "reservation")

    # A wrong change.
    three_racks = leaves()
    for rail in range(2):
        fabric.move(f"gpu04 mlx5_{rail}", f"su3-leaf{rail}")
    write("fabric.txt", fabric.capture())
    assert fabricmap("apply").status == 0
    for when, leaf_count in {(): 1, ("--at", "now"): 2}.items():  # by default, as the job started
        explained = json.loads(fabricmap("explain", "--job", job, "--json", *when).out)
        assert len(explained["spans"][0]["units"]) == leaf_count
        assert explained["queue_wait"] >= 0 and explained["run_time"] >= 0
    assert "slurm: current" in reader.type("status --check")
    assert "quarantined" in reader.type("fabricmap history")
    reader.type("fabricmap rollback")
    assert leaves() == three_racks
    reader.type("rollback --release")
    assert leaves()["rack3"] == "gpu[04,09-12]"

    # The removal, while a node is in quarantine.
    fabric.slow(fabric.named["gpu06 mlx5_1"])
    write("fabric.txt", fabric.capture())
    assert fabricmap("apply").status == 0
    assert "gpu06" in slurm.run("scontrol", "show", "reservation")
    latest = slurm.topology_file.read_text()
    reader.type("quarantine:")
    reader.type("fabricmap apply")
    assert "gpu06" not in slurm.run("scontrol", "show", "reservation")
    assert slurm.topology_file.read_text() == latest

    held = fabricmap("unpublish")  # the original file lacks the new rack
    assert held.status == 1 and slurm.topology_file.read_text() == latest
    assert f"{slurm.topology_file} stays as it is, and fabricmap has stopped updating" in held.out
    assert "`unpublish` has not been carried out" in fabricmap("status").out
    assert "unpublish --release" in held.out and "with a place" not in held.out

    # The guide offers `unpublish` only to a site that has no more nodes than at first.
    nodes_conf.write_text(first_nodes)
    slurm.run("scontrol", "reconfigure")
    reader.type("fabricmap unpublish")
    assert slurm.topology_file.read_text() == hand_kept
    assert leaves()["rack1"] == "gpu[01-03,05]"
    assert guide.remaining == []
