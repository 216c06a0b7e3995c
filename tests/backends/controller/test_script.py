"""The controller script's own guarantees, and its transports."""

import fcntl
import os
import signal
import subprocess
from hashlib import sha256

import pytest

from fabricmap.backends.context import Context
from fabricmap.backends.controller.shell import SCRIPT, ShellController
from fabricmap.backends.shell import Ssh, open_shell
from fabricmap.errors import Permanent, Transient
from tests.engines.slurm.support import Target, graph_of, slurm_engine
from tests.rigs import require, wait_for
from tests.rigs.sshd import running_sshd

GOOD = b"SwitchName=new Nodes=n[1-2]\n"
FATAL = b"SwitchName=top Switches=undefined\n"


def words(slurm, new, wait=30):
    return [
        sha256(slurm.topology_file.read_bytes()).hexdigest(),
        sha256(new).hexdigest(),
        str(wait),
    ]


def install(slurm, arguments, content, verb="install"):
    path = str(slurm.topology_file)
    return ShellController(None, Context()).call(verb, path, arguments, content)


def test_it_passes_shellcheck():
    subprocess.run([require("shellcheck", "shellcheck"), str(SCRIPT)], check=True)


@pytest.mark.parametrize("version", ["26.05", "24.11"])
def test_a_refused_file_is_taken_back(start_slurm, version):
    slurm = start_slurm("n[1-2]", version=version)
    first = slurm.topology_file.read_bytes()
    done = install(slurm, words(slurm, FATAL), FATAL, "adopt")
    assert done.status == 1 and "fatal: " in done.stderr and "previous file is back" in done.stderr
    assert slurm.topology_file.read_bytes() == first
    assert "everything" in slurm.run("scontrol", "show", "topology")
    assert [file.name for file in slurm.folder.glob("*fabricmap*")] == [
        "topology.conf.fabricmap-lock"
    ]


def test_a_controller_that_dies_of_the_file_can_start_again(start_slurm):
    slurm = start_slurm("n[1-2]", SLURM_FOREGROUND="1", SLURM_TIMEOUT="1")
    first = slurm.topology_file.read_bytes()
    done = install(slurm, words(slurm, FATAL, wait=1), FATAL)
    assert done.status == 1 and "slurmctld does not answer" in done.stderr
    assert slurm.topology_file.read_bytes() == first
    with pytest.raises(Transient, match="slurmctld did not answer"):
        slurm_engine(topologyConfigPath=str(slurm.topology_file)).observe({})


def test_checksums_and_arguments_are_checked(start_slurm):
    slurm = start_slurm("n[1-2]")
    first = slurm.topology_file.read_bytes()
    old, new, wait = words(slurm, GOOD)
    for arguments, content, status, problem in [
        ([old, new, wait], GOOD[:-3], 75, "damaged"),
        (["0" * 64, new, wait], GOOD, 75, "changed since it was read"),
        (["none", new, wait], GOOD, 75, "changed since it was read"),
        ([old, new, "1+1"], GOOD, 1, "wrong arguments"),
        ([f"{old} {new}", wait], GOOD, 1, "wrong arguments"),
    ]:
        done = install(slurm, arguments, content)
        assert (done.status, problem in done.stderr) == (status, True), done.stderr
    assert (slurm.topology_file.read_bytes(), slurm.reconfigures()) == (first, 0)


@pytest.mark.parametrize("content", [GOOD, FATAL], ids=["good", "fatal"])
def test_it_waits_for_the_lock_and_finishes_after_its_caller_is_killed(start_slurm, content):
    slurm = start_slurm("n[1-2]")
    first = slurm.topology_file.read_bytes()
    lock_file = slurm.folder / "topology.conf.fabricmap-lock"
    command = ["bash", str(SCRIPT), "install", slurm.topology_file, *words(slurm, content)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with lock_file.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with subprocess.Popen(command, **pipes, start_new_session=True) as caller:
            caller.stdin.write(content)
            caller.stdin.close()
            wait_for(lambda: _has_waiter(lock_file), "the script to wait")
            os.killpg(caller.pid, signal.SIGKILL)
        assert slurm.topology_file.read_bytes() == first

    wait_for(slurm.reconfigures, "the reconfigure")
    with lock_file.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
    assert slurm.topology_file.read_bytes() == (GOOD if content == GOOD else first)


def _has_waiter(file):
    with open("/proc/locks") as locks:  # noqa: PTH123
        return any("->" in line and f":{file.stat().st_ino} " in line for line in locks)


def over_ssh(slurm, login, path=None):
    params = {"reconfigure": True, "adopt": True, "controller": {"ssh": login}}
    return Target(slurm_engine(topologyConfigPath=str(path or slurm.topology_file), **params))


def test_over_ssh_nothing_need_be_installed(start_slurm, tmp_path):
    slurm = start_slurm("n[1-2]")
    with running_sshd(tmp_path / "ssh", slurm.env) as sshd:
        over_ssh(slurm, sshd.params).publish(graph_of("n1 leaf<s", "n2 other<s"))
    assert "SwitchName=leaf" in slurm.run("scontrol", "show", "topology")


def test_a_forced_command_allows_only_its_verbs_on_its_path(start_slurm, tmp_path):
    slurm = start_slurm("n[1-2]")
    forced = f'restrict,command="bash {SCRIPT} forced {slurm.topology_file}"'
    marker = tmp_path / "marker"
    with running_sshd(tmp_path / "ssh", slurm.env, key_options=forced) as sshd:
        login = sshd.login | {"keySecret": str(sshd.key_file), "hostKey": sshd.host_key}
        over_ssh(slurm, login).publish(graph_of("n1 leaf<s", "n2 other<s"))
        with pytest.raises(Permanent, match="may only run fabricmap-slurm on"):
            over_ssh(slurm, login, slurm.folder / "slurm.conf").publish(graph_of("n1 leaf"))

        shell, path = open_shell(Ssh.parse(login)), str(slurm.topology_file)
        for argv in (
            ["touch", str(marker)],
            ["fabricmap-slurm", "touch", path],
            ["fabricmap-slurm", "forced", path],
            ["fabricmap-slurm", "trace", path, f"$(touch {marker})"],
        ):
            assert shell.run(argv, timeout=60).status == 1
        sent = ["bash", "-c", f"touch {marker}", "fabricmap-slurm", "observe", path]
        assert b"NodeName=n1" in shell.run(sent, timeout=60).stdout
    assert "SwitchName=leaf" in slurm.run("scontrol", "show", "topology")
    assert not marker.exists()
