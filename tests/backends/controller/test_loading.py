"""The controller script makes sure that Slurm runs with the file that is on disk."""

import pytest

from tests.backends.controller.test_script import GOOD, install, words


@pytest.mark.fault("D47")
def test_a_reconfigure_that_succeeds_without_loading_the_file_is_undone(start_slurm):
    slurm = start_slurm("n[1-2]")
    first = slurm.topology_file.read_bytes()
    (slurm.folder / "topology.yaml").write_text("- topology: hides\n  flat: true\n")
    done = install(slurm, words(slurm, GOOD, wait=1), GOOD)
    assert done.status == 1 and "did not show the new topology" in done.stderr
    # The second one makes Slurm read the file that was put back.
    assert (slurm.topology_file.read_bytes(), slurm.reconfigures()) == (first, 2)


@pytest.mark.fault("D47")
def test_a_restored_file_is_loaded_however_it_was_typed(start_slurm):
    typed = "SwitchName=a\tNodes=n1\nSwitchName=b\\\n Nodes=n2\nSwitchName=spare\r\n"
    slurm = start_slurm("n[1-2]", typed)
    first = slurm.run("scontrol", "show", "topology")
    assert install(slurm, words(slurm, GOOD), GOOD, "adopt").status == 0
    assert slurm.run("scontrol", "show", "topology") != first
    done = install(slurm, words(slurm, b""), b"", "restore")
    assert done.status == 0, done.stderr
    assert slurm.run("scontrol", "show", "topology") == first
