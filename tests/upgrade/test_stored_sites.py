"""What each release stored opens whole in today's code.

These tests use only the command and the HTTP API, so that they outlast any change of the modules.
"""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
import urllib3

from tests.rigs.slurm import running_slurm
from tests.serving import running_serve
from tests.upgrade import old_site
from tests.upgrade.release import FIRST_RELEASE, RELEASES, SECOND_RELEASE, todays_command

# The number of the graph that each target has, and the states that it is in.
_IN_EVERY_RELEASE = {
    "adopted": (3, []),
    "slinky": (3, []),
    "held": (2, ["held"]),
    "pinned": (2, ["pinned"]),
    "suspended": (0, ["suspended"]),
}
TARGETS = {
    FIRST_RELEASE: _IN_EVERY_RELEASE,
    SECOND_RELEASE: _IN_EVERY_RELEASE
    | {"cabled": (1, []), "paused": (1, ["paused"]), "forced": (2, ["held"])},
}
for_each_release = pytest.mark.parametrize("release", RELEASES)
for_the_second_release = pytest.mark.parametrize("release", [SECOND_RELEASE])


class Site:
    """A saved site in the working folder, a minute after its release last ran."""

    def __init__(self, notices):
        heads = Path("store").glob("v1/sources/*/head.json")
        self.saved_at = max(json.loads(head.read_text())["observed_at"] for head in heads)
        self.command = todays_command(self.saved_at + 60)
        self.run, self.notices = self.command.run, notices

    def targets(self, *args):
        return _summary(self.run("status", "--json", *args))


def _summary(status):
    return {target["target"]: (target["seq"], target["states"]) for target in status["targets"]}


def _leaf_of(node, file):
    instances = json.loads(Path(file).read_text())["instances"]
    layers = {instance["id"]: instance["network_layers"] for instance in instances}[f"i-{node}"]
    return layers[0] if layers else None


@pytest.fixture
def site(release, tmp_path, monkeypatch):
    folder = shutil.copytree(old_site.SAVED / release, tmp_path.resolve() / "site")
    old_site.replace_folder_name(folder, old_site.SITE_FOLDER, folder)
    monkeypatch.setenv("FABRICMAP_CONFIG", "config.yaml")
    with chdir(folder), old_site.running_webhook() as notices:
        old_site.write_configs(release)
        yield Site(notices)


@pytest.fixture
def slurm(release, site, kube, monkeypatch):
    """Give a real slurmctld and kube-apiserver what the release had published to them."""
    folder = Path("slurm").absolute()
    published = (folder / "topology.conf").read_text()
    old_site.fill_cluster(kube, **json.loads(Path("cluster.json").read_text()))
    try:
        with running_slurm(folder, old_site.SLURM_NODES[release], published) as controller:
            for name, value in controller.env.items():
                monkeypatch.setenv(name, value)
            yield controller
    finally:
        kube.call("DELETE", old_site.CONFIG_MAP)


@for_each_release
def test_the_command_reads_its_states_graphs_and_publications(release, site):
    assert site.targets() == TARGETS[release]
    graphs = site.run("history", "--source=fabric", "--json")["graphs"]
    assert [graph["seq"] for graph in graphs][-3:] == [3, 2, 1]
    assert {"adopted", "pinned", "slinky", "suspended"} <= set(graphs[-1]["published_to"])
    assert "n4" in site.run("diff", "1", "2", "--source=fabric")
    assert "n8  [domain nvl-a, moved]" in site.run("show", "--source=fabric")
    site.run("show", "--source=fabric", "--html=page.html")
    assert "n8" in Path("page.html").read_text()
    explained = site.run("explain", "n[1,8]", "--target=adopted", "--json")
    assert explained["spans"][0]["units"] == {"a": 2}
    if release == FIRST_RELEASE:  # in the second, two configurations have published to this name
        explained = site.run("explain", "n[1,8]", "--target=pinned", "--json")
        assert explained["spans"][0]["units"] == {"a": 1, "b": 1}


@for_each_release
def test_the_api_reads_its_request_states_and_graphs(release, site):
    request = json.loads(Path("request.json").read_text())
    with running_serve("serve", "-c", "server.yaml", env=site.command.env) as server:

        def get(route):
            answer = urllib3.request("GET", server.url + route)
            assert answer.status == 200, answer.data
            return answer

        assert server.result(request["uid"]) == (200, request["result"])
        found = urllib3.request("POST", f"{server.url}/v1/lookup", json=old_site.REQUEST)
        assert found.data.decode() == request["result"]
        # This server lists no target, so it cannot tell which of two that share a name is meant.
        shared = {"pinned"} if release == SECOND_RELEASE else set()
        told = _summary(get("/v1/status").json())
        for name in TARGETS[release].keys() - shared:
            assert told[name] == TARGETS[release][name]
        assert b"nvl-b" in get("/v1/graph?source=fabric&at=1").data
        assert b"nvl-a" in get("/v1/page?source=cloud").data
        if release == SECOND_RELEASE:
            assert b"n2 mlx5_1" in get("/v1/cables?source=ib").data


@for_each_release
def test_an_upgrade_publishes_nothing_and_its_orders_can_be_undone(release, site, slurm, kube):
    def everything_published():
        records = Path("store").glob("v1/targets/*/published/*")
        files = (*records, *Path().glob("*.json"), *slurm.folder.glob("topology.conf*"))
        contents = {file: file.read_bytes() for file in files if "status" not in file.name}
        return contents, old_site.cluster_contents(kube), slurm.reconfigures()

    before = everything_published()
    for verb in ("plan", "apply", "apply"):  # each exits 1 for the hold
        targets = site.run(verb, "--json", status=1)["targets"]
        assert targets.keys() == TARGETS[release].keys()
        changed = {name for name, target in targets.items() if target.get("changes")}
        assert changed <= ({"paused", "forced"} if verb == "plan" else set())
    assert everything_published() == before
    assert site.notices == []
    assert {name: states for name, (_, states) in site.targets().items()} == (
        {name: states for name, (_, states) in TARGETS[release].items()}
    )

    site.run("rollback", "--target=adopted")
    loaded = slurm.run("scontrol", "show", "topology")
    assert "Nodes=n[1-3]" in loaded
    if release == SECOND_RELEASE:
        assert "rack-east" in loaded and "Nodes=n[9-10]" in loaded
        # The release's notes have moved to the store, which also has the file if it is deleted.
        rolled_back = slurm.topology_file.read_text()
        assert "#" not in rolled_back and "SwitchName=ethernet Nodes=n[9-10]\n" in rolled_back
        slurm.topology_file.unlink()
        site.run("apply", "--target=adopted")
        assert slurm.topology_file.read_text() == rolled_back
    assert _leaf_of("n8", "pinned.json") == "b"
    site.run("rollback", "--release", "--target=pinned")
    assert _leaf_of("n8", "pinned.json") == "a"
    site.run("unpublish", "--release", "--target=suspended")
    assert Path("suspended.json").read_text() == Path("pinned.json").read_text()
    site.run("unpublish", "--target=adopted", "--target=slinky")
    assert slurm.topology_file.read_text() == old_site.ADOPTED_FILE[release]
    assert kube.call("GET", old_site.CONFIG_MAP)["data"] == {"topology.conf": old_site.FLAT_FILE}


@for_the_second_release
def test_its_pause_holds_until_it_is_released(site):
    site.run("apply", "--target=paused")
    assert _leaf_of("n8", "paused.json") == "b"
    site.run("pause", "--release", "--target=paused")
    assert _leaf_of("n8", "paused.json") == "a"


@for_the_second_release
def test_its_pending_force_is_carried_out(site):
    assert _leaf_of("n8", "forced.json") == "b"
    site.run("apply", "--site=lab", "--target=forced")
    assert _leaf_of("n8", "forced.json") is None


@for_the_second_release
def test_its_pending_force_is_void_a_day_later(site):
    todays_command(site.saved_at + 86400).run("apply", "--site=lab", "--target=forced", status=1)
    assert _leaf_of("n8", "forced.json") == "b"


@for_the_second_release
def test_its_cable_fault_keeps_its_past_and_is_not_announced_twice(site):
    fault = site.run("cables", "--source=ib")
    assert "slow-link" in fault and "n2 mlx5_1" in fault and "it ran at 4xHDR" in fault
    site.run("apply", "--target=cabled")
    assert site.notices == []
    old_site.write_scan(with_slow_link=False)
    site.run("apply", "--target=cabled")
    (notice,) = site.notices
    assert notice["new"] == [] and "n2 mlx5_1" in notice["gone"][0]


@for_the_second_release
def test_two_configurations_each_keep_their_own_graph_and_orders(site):
    other = ("-c", "other.yaml")
    before = {file: Path(file).read_text() for file in ("pinned.json", "other.json")}
    assert "m[1-2]" in site.run("show", "--source=fabric", *other)
    for _ in range(2):  # each configuration's turn moves the other's records under `aside`
        assert site.targets(*other)["pinned"][1] == ["paused"]
        site.run("apply", "--target=pinned")
        assert site.targets()["pinned"] == (2, ["pinned"])
        site.run("apply", *other)
    site.run("pause", "--release", *other)
    assert site.targets(*other)["pinned"][1] == []
    assert site.targets()["pinned"] == (2, ["pinned"])
    assert {file: Path(file).read_text() for file in before} == before
