"""A controller that still has the script of an earlier release, behind a forced command."""

import re
import subprocess

import pytest

from tests.rigs import PROJECT
from tests.rigs.sshd import running_sshd
from tests.samples import model, one_target
from tests.upgrade.release import RELEASES

ORIGINAL = "# the site's original\nSwitchName=everything Nodes=n[1-2]\n"


@pytest.mark.fault("D8")
@pytest.mark.parametrize("release", RELEASES)
def test_it_is_refused_with_the_command_that_updates_it(
    release, start_slurm, tmp_path, write, fabricmap
):
    """The script of 8e0474b would put the present file in place of the adopted original."""
    slurm = start_slurm("n[1-2]")
    adopted = slurm.folder / "topology.conf.fabricmap-adopted"
    adopted.write_text(ORIGINAL)
    present = slurm.topology_file.read_text()
    show = ["git", "show", f"{release}:shared/fabricmap/backends/controller/fabricmap-slurm"]
    installed = write("installed", subprocess.check_output(show, cwd=PROJECT))
    forced = f'restrict,command="bash {installed} forced {slurm.topology_file}"'

    with running_sshd(tmp_path / "ssh", slurm.env, key_options=forced) as sshd:
        params = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True}
        params |= {"adopt": True, "controller": {"ssh": sshd.params}}
        fabric = write("model.yaml", model(a="n1", b="n2"))
        config = write("config.yaml", one_target(fabric, "slurm", params))
        for verb in (["plan"], ["apply", "--force"], ["doctor"], ["report"], ["apply"]):
            result = fabricmap(*verb, "-c", config)
            told = result.out + result.err
            assert result.status != 0 and "script of another release" in told, (verb, told)
        assert (slurm.topology_file.read_text(), adopted.read_text()) == (present, ORIGINAL)
        assert slurm.reconfigures() == 0

        update = re.search(r"`(install .*?) /usr/local/bin/fabricmap-slurm`", told)[1]
        subprocess.run(["bash", "-c", f"{update} {installed}"], check=True)
        assert fabricmap("apply", "-c", config).status == 0
    assert "SwitchName=b" in slurm.run("scontrol", "show", "topology")
    assert adopted.read_text() == ORIGINAL
