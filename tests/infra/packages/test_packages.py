"""The deb under the real dpkg, in a root of its own; and what the rpm holds."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest
import urllib3

from tests.infra.workspace import build_environment, python312
from tests.rigs import PROJECT, RIGS, require, wait_for
from tests.rigs.genfabric import two_tiers
from tests.rigs.ibsim import running_ibsim
from tests.serving import running_serve

BUILD = [sys.executable, PROJECT / "infra/packages/build.py"]
SYSTEM = "/usr/sbin:/usr/bin:/sbin:/bin"
MODEL = ["--provider", "test", "--set", "provider.modelFileName=small-tree", "--engine", "slurm"]


def run(*argv, status=0, **env):
    done = subprocess.run(argv, env=os.environ | env, text=True, capture_output=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    require("packaging", "rpmbuild")
    folder = tmp_path_factory.mktemp("dist")
    run(*BUILD, "--output", folder, **build_environment())
    return {path.suffix[1:]: path for path in folder.iterdir()}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root/var/lib/dpkg").mkdir(parents=True)
    return tmp_path / "root"


def dpkg(root, *args):
    """That root has no Python of its own, so the dependencies are checked apart."""
    own = [f"--root={root}", f"--log={root}.log", "--force-script-chrootless", "--force-not-root"]
    return run("dpkg", *own, "--force-depends", *args, PATH=SYSTEM)


def test_the_deb_needs_no_other_package(built, tmp_path):
    no_mirror = ["-o", f"Dir::State::Lists={tmp_path}", "-o", f"Dir::Cache={tmp_path}"]
    plan = run("apt-get", "install", "--simulate", *no_mirror, built["deb"])
    assert re.findall(r"^Inst (\S+)", plan, re.MULTILINE) == ["fabricmap"]


def test_an_upgrade_keeps_the_settings_and_a_purge_leaves_nothing(built, root):
    dpkg(root, "--install", built["deb"])
    token, config = root / "etc/fabricmap/token.env", root / "etc/fabricmap/config.yaml"
    first = token.read_text()
    assert re.fullmatch("FABRICMAP_TOKEN=[0-9a-f]{40}\n", first)
    assert token.stat().st_mode & 0o777 == 0o640
    libraries = root / "usr/lib/fabricmap"
    assert list(libraries.glob("fabricmap/cli/__pycache__/render.*.pyc"))
    root.with_name("python3.13").symlink_to("/bin/false")  # as pyenv's shim of a version not in use
    text = run(root / "usr/bin/fabricmap", "render", *MODEL, PATH=f"{root.parent}:{SYSTEM}")
    assert "SwitchName=leaf1 Nodes=node[1-4]" in text
    assert run(python312(), "-S", "-m", "fabricmap", "render", *MODEL, PYTHONPATH=libraries) == text

    assert run(root / "usr/bin/fabricmap-task-prolog", root / "absent.json") == ""

    unit = root / "usr/lib/systemd/system/fabricmap.service"
    moved = root.with_name(unit.name)
    moved.write_text(unit.read_text().replace("ExecStart=", f"ExecStart={root}"))
    assert run(require("packaging", "systemd-analyze"), "verify", moved) == ""

    config.write_text("schedule: 1m\n")
    dpkg(root, "--install", built["deb"])
    assert (token.read_text(), config.read_text()) == (first, "schedule: 1m\n")
    dpkg(root, "--purge", "fabricmap")
    assert [path.name for path in root.iterdir()] == ["var"]


def strigger_in(folder):
    """Slurm's own, under the loader and the libraries that it came with."""
    home = RIGS / "slurm/forky/root/usr"
    libraries = home / f"lib/{platform.machine()}-linux-gnu"
    (loader,) = libraries.glob("ld-linux*.so.*")
    program = require("slurm", home / "bin/strigger")
    command = f"{loader} --library-path {libraries}/slurm-wlm:{libraries} {program}"
    (folder / "strigger").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (folder / "strigger").chmod(0o755)
    return folder


def service_of(root):
    """The unit's command and variables, as systemd puts them together."""
    unit = (root / "usr/lib/systemd/system/fabricmap.service").read_text()
    files = [Path(f"{root}{name}").read_text() for name in re.findall("EnvironmentFile=(.*)", unit)]
    env = dict(re.findall(r"^(\w+)=(.*)", "".join(files), re.MULTILINE))
    (command,) = re.findall("ExecStart=(.*)", unit)
    program, *args = re.sub(r"\$(\w+)", lambda name: env[name[1]], command).split()
    assert program == "/usr/bin/fabricmap"
    return args, env | {"FABRICMAP_CONFIG": f"{root}{env['FABRICMAP_CONFIG']}"}


def edit(path, changes):
    text = path.read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)


def test_the_service_maps_a_fabric_into_slurm_and_slurm_wakes_it(
    built, root, start_slurm, tmp_path
):
    dpkg(root, "--install", built["deb"])
    slurm = start_slurm("n[1-8]", SLURM_NODE_STATE="IDLE")
    changes = {
        "/var/lib/fabricmap": f"{root}/var/lib/fabricmap\nrequestAggregationDelay: 200ms",
        "port: 49021": "port: 0",
        "/etc/slurm/topology.conf": str(slurm.topology_file),
        "observeOnly: true": "",
        "# adopt": "adopt",
    }
    edit(root / "etc/fabricmap/config.yaml", changes)
    args, env = service_of(root)
    slurm_programs = slurm.env["PATH"].partition(":")[0]
    folders = [root / "usr/bin", tmp_path / "ib/bin", strigger_in(tmp_path), slurm_programs, SYSTEM]
    path = ":".join(map(str, folders))
    with (
        running_ibsim(tmp_path / "ib", two_tiers()),
        running_serve(*args, env=env | {"PATH": path}) as server,
    ):
        assert str(root) in Path(f"/proc/{server.process.pid}/cmdline").read_text()
        wait_for(lambda: server.logged("published"), "the first publication")
        assert "Nodes=n[5-8]" in slurm.run("scontrol", "show", "topology")
        assert urllib3.request("POST", f"{server.url}/v1/generate").status == 401

        edit(root / "etc/default/fabricmap", {"http://127.0.0.1:49021": server.url})
        for _ in range(2):
            run("fabricmap-strigger", "set", PATH=path)
        slurm.run("scontrol", "reconfigure")
        triggers = run("strigger", "--get", "--noheader", PATH=path).splitlines()
        assert sorted(line.split()[3] for line in triggers) == ["down", "up"]
        for state in ("down", "resume"):
            slurm.run("scontrol", "update", "nodename=n1", f"state={state}", "reason=test")
        wait_for(lambda: len(server.logged("accepted")) == 2, "both triggers to fire")
        run("fabricmap-strigger", "clear", PATH=path)
        assert run("strigger", "--get", "--noheader", PATH=path) == ""


def test_the_rpm_holds_what_the_deb_does(built, tmp_path):
    def query(*args):
        return run("rpm", "--dbpath", tmp_path, "--query", "--package", *args, built["rpm"])

    rows = query(
        "--queryformat", "[%{FILEMODES:perms} %{FILEUSERNAME} %{FILESIZES} %{FILENAMES}\n]"
    )
    in_rpm = {tuple(row.split(None, 3)) for row in rows.splitlines() if row[0] == "-"}
    listed = (
        row.split(None, 5) for row in run("dpkg-deb", "--contents", built["deb"]).splitlines()
    )
    in_deb = {
        (mode, "root", size, name[1:]) for mode, _, size, _, _, name in listed if mode[0] == "-"
    }
    assert in_rpm ^ in_deb == {("-rw-r-----", "root", "0", "/etc/fabricmap/token.env")}
    assert query("--configfiles").split() == [
        "/etc/default/fabricmap",
        "/etc/fabricmap/config.yaml",
    ]
    assert "(python3.13 or python3.12 or python3.11)" in query("--requires")
    assert "maintain installed" in query("--scripts")
    for version in ("311", "312", "313"):
        assert f"_pydantic_core.cpython-{version}-" in rows


def test_an_unknown_extra_is_refused(tmp_path):
    assert "no extra 'azure'" in run(*BUILD, "--output", tmp_path, "--extras", "azure", status=2)
