"""Sites upgrade piece by piece, so the script and its caller may be of different releases."""

import re
import subprocess
from pathlib import Path

from fabricmap.backends.controller.shell import SCRIPT
from fabricmap.engines.slurm import SlurmState
from fabricmap.engines.slurm.controller import read_report
from fabricmap.engines.slurm.controller_state import ControllerState
from tests.backends.controller.test_script import over_ssh
from tests.engines.slurm.support import graph_of, slurm_engine
from tests.rigs.sshd import running_sshd

RELEASED = Path(__file__).parent / "released" / "fabricmap-slurm"  # of 8e0474b; never edit it
GRAPH = graph_of("n1 l1<s", "n2 l2<s")


def observe(script, slurm):
    command = ["bash", script, "observe", slurm.topology_file]
    return subprocess.run(command, text=True, capture_output=True, check=True).stdout


def test_publishing_goes_on_under_the_released_script_with_one_finding(start_slurm, tmp_path):
    slurm = start_slurm("n[1-2]")
    first = slurm.topology_file.read_text()
    forced = f'restrict,command="bash {RELEASED} forced {slurm.topology_file}"'
    with running_sshd(tmp_path / "ssh", slurm.env, key_options=forced) as sshd:
        cluster = over_ssh(slurm, sshd.params)
        result = cluster.publish(GRAPH)
        assert "SwitchName=l2" in slurm.run("scontrol", "show", "topology")
        (finding,) = result.findings
        assert (result.hold, result.plan.unused, finding.kind) == ("", "", "old-script")
        assert "/usr/local/bin/fabricmap-slurm" in finding.message
        assert cluster.unpublish().hold == ""
    assert slurm.topology_file.read_text() == first

    engine = slurm_engine(
        topologyConfigPath=str(slurm.topology_file), controller={"ssm": "i-0123456789abcdef0"}
    )
    report = read_report(observe(RELEASED, slurm))
    state = SlurmState(nodes=report.nodes, controller=ControllerState(report, yaml=False))
    findings = engine.plan(engine.render(GRAPH, state), state).findings
    assert [
        "terraform apply" in each.message for each in findings if each.kind == "old-script"
    ] == [True]


def test_the_script_still_says_all_that_the_released_one_did(start_slurm):
    """The released caller skips the sections, facts and node fields that it does not know."""
    slurm = start_slurm("n[1-2]")
    (slurm.folder / "topology.conf.fabricmap-adopted").write_text("SwitchName=old Nodes=n1\n")

    def sections(script):
        parts = re.split(r"^@(.*)\n", observe(script, slurm), flags=re.MULTILINE)
        assert (parts[1], parts[-2]) == ("fabricmap-slurm 1", "end")
        return dict(zip(parts[1::2], parts[2::2], strict=True))

    old, new = sections(RELEASED), sections(SCRIPT)
    assert not any(name.startswith("topology ") for name in new.keys() - old.keys())
    for name, text in old.items():
        if name in ("facts", "nodes"):
            known = set(re.findall(r"(\w+)=", text))
            assert [w for w in new[name].split() if w.partition("=")[0] in known] == text.split()
        else:
            assert new[name] == text
