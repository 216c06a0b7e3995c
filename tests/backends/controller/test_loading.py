"""The controller script makes sure that Slurm runs with the file that is on disk."""

import os
import shutil
import time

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


def in_front_of(program, script, folder, monkeypatch):
    """Put a shell script on the PATH before a program, which the script finds in `$real`."""
    folder.mkdir()
    wrapper = folder / program
    wrapper.write_text(f'#!/bin/bash\nreal={shutil.which(program)}\n{script}\nexec "$real" "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


@pytest.mark.fault("E16")
@pytest.mark.parametrize(
    ("said", "status"),
    [
        ("slurm_reconfigure error: Invalid user id", 0),
        ("slurm_reconfigure error: Socket timed out on send/recv operation", 1),
    ],
)
def test_a_failed_reconfigure_is_told_in_slurms_words(
    start_slurm, tmp_path, monkeypatch, said, status
):
    # No name changes, so what Slurm shows cannot tell the script that nothing was loaded.
    slurm, moved = start_slurm("n[1-2]"), b"SwitchName=everything Nodes=n1\n"
    fails = f'[ "$1" != reconfigure ] || {{ echo "{said}" >&2; exit {status}; }}'
    in_front_of("scontrol", fails, tmp_path / "bin", monkeypatch)
    time.sleep(1)  # Slurm gives the time of its start in whole seconds
    done = install(slurm, words(slurm, moved, wait=1), moved)
    assert done.status == 1 and said in done.stderr and "previous file is back" in done.stderr


@pytest.mark.fault("E15")
def test_a_copy_that_is_cut_short_is_not_kept(start_slurm, tmp_path, monkeypatch):
    slurm = start_slurm("n[1-2]")
    first, second_copy = slurm.topology_file.read_bytes(), tmp_path / "copied-once"
    fills_the_disk = (
        f'[ ! -e {second_copy} ] || {{ head -c 9 "${{@: -2:1}}" >"${{@: -1}}"; '
        f"echo 'cp: No space left on device' >&2; exit 1; }}; touch {second_copy}"
    )
    in_front_of("cp", fills_the_disk, tmp_path / "bin", monkeypatch)
    done = install(slurm, words(slurm, GOOD), GOOD, "adopt")
    assert done.status == 1 and "No space left" in done.stderr
    kept = {file.name: file.read_bytes() for file in slurm.folder.glob("topology.conf*")}
    assert kept == {
        "topology.conf": first,
        "topology.conf.fabricmap-previous": first,
        "topology.conf.fabricmap-lock": b"",
    }
