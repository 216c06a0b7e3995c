"""What the first release stored opens whole, and its sites share a store with today's code."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from fabricmap.backends.store import open_store
from fabricmap.pipeline.records import RecordStore
from tests.rigs import wait_for
from tests.samples import model
from tests.serving import running_serve
from tests.stepper import Stepper
from tests.upgrade import old_site
from tests.upgrade.old_site import ADMINS_FILE, SAVED
from tests.upgrade.release import Release


@pytest.fixture
def site(tmp_path, kube, start_slurm):
    """The schedulers have what the first release gave them, and the working folder its store."""
    slurm = start_slurm("n[1-8]", (SAVED / "slurm/topology.conf").read_text())
    shutil.copytree(SAVED / "slurm", slurm.folder, dirs_exist_ok=True)
    old_site.fill_cluster(kube, **json.loads((SAVED / "cluster.json").read_text()))
    with chdir(shutil.copytree(SAVED, tmp_path / "site")):
        old_site.write_config(slurm)
        yield slurm
    kube.call("DELETE", old_site.CONFIG_MAP)


def test_its_store_opens_whole_and_an_upgrade_publishes_nothing(site, kube, fabricmap):
    def run(*args, status=0):
        result = fabricmap(*args, "-c", "config.yaml")
        assert result.status == status and "corrupt" not in result.err, result
        return json.loads(result.out) if "--json" in args else result.out

    def check_statuses():
        now = {each["target"]: each for each in run("status", "--json")["targets"]}
        assert {name: each["seq"] for name, each in now.items()} == (
            {"adopted": 3, "slinky": 3, "held": 2, "pinned": 2, "suspended": 0}
        )
        assert not any(each["error"] for each in now.values())
        assert [name for name, each in now.items() if each["hold"]] == ["held"]
        assert now["pinned"]["pinned"] == 2 and now["suspended"]["suspended"]

    def everything():
        kept = [*Path("store").rglob("*.gz"), *Path().glob("*.json")]
        files = {path: path.read_bytes() for path in (*kept, *site.folder.glob("topology.*"))}
        return files, old_site.cluster_contents(kube), site.reconfigures()

    before = everything()
    check_statuses()
    history = run("history", "--source=fabric", "--json")["graphs"]
    assert [each["seq"] for each in history] == [3, 2, 1]
    assert history[2]["published_to"] == ["adopted", "pinned", "slinky", "suspended"]
    assert "n4" in run("diff", "1", "2", "--source=fabric")
    assert "n8  [domain nvl-a, moved]" in run("show", "--source=fabric")
    run("show", "--source=fabric", "--html=page.html")
    assert "n8" in Path("page.html").read_text()
    for target, leaves in (("adopted", {"a": 2}), ("pinned", {"a": 1, "b": 1})):
        assert run("explain", "n[1,8]", "--target", target, "--json")["spans"][0]["units"] == leaves
    api, request = (
        Stepper("config.yaml", "store").client,
        json.loads(Path("request.json").read_text()),
    )
    assert api.get("/v1/topology", query_string={"uid": request["uid"]}).text == request["result"]
    assert api.post("/v1/lookup", json=old_site.REQUEST).text == request["result"]
    for route in ("/v1/status", "/v1/graph?source=fabric&at=1", "/v1/page?source=cloud"):
        assert api.get(route).status_code == 200

    for verb in ("plan", "apply", "apply"):  # each exits 1 for the hold
        targets = run(verb, "--json", status=1)["targets"]
        assert len(targets) == 5 and not any(each.get("changes") for each in targets.values())
    assert everything() == before
    check_statuses()

    # Its publications, orders and adoptions can still be undone.
    run("rollback", "--target=adopted")
    assert "n[1-3]" in site.topology_file.read_text()
    run("rollback", "--release", "--target=pinned")
    run("unpublish", "--release", "--target=suspended")
    assert Path("pinned.json").read_text() == Path("suspended.json").read_text()
    run("unpublish", "--target=adopted", "--target=slinky")
    assert site.topology_file.read_text() == ADMINS_FILE
    assert kube.call("GET", old_site.CONFIG_MAP)["data"] == {"topology.conf": ADMINS_FILE}


def test_its_site_reads_and_writes_the_same_store(tmp_path, write, fabricmap):
    """Each side discovers one source, and publishes the other's."""
    release, store = Release(tmp_path / "release"), tmp_path / "store"

    def target(source, name):
        params = {"topologyConfigPath": str(tmp_path / f"{name}.json")}
        return {"source": source, "engine": "graph", "params": params}

    def wire(leaf):
        return {
            name: {
                "provider": "test",
                "params": {"input": write(name, model(**{name + leaf: "n1"}))},
            }
            for name in ("cloud", "hall")
        }

    def has(name, leaf):
        file = tmp_path / f"{name}.json"
        return file.exists() and f'"{leaf}"' in file.read_text()

    def today(*args):
        result = fabricmap(*args, "-c", config)
        assert result.status == 0, result
        return result.out

    sources = wire("1")
    sources["hall"]["runOn"] = "lab"
    targets = {"pulled": target("cloud", "pulled") | {"runOn": "lab"}, "fed": target("hall", "fed")}
    settings = {"requestAggregationDelay": "100ms", "schedule": "1s", "maxAge": "5m"}
    settings |= {"store": str(store), "http": {"port": 0}}
    config = write("config.yaml", {"sources": sources, "targets": targets, **settings})
    records = RecordStore(open_store(str(store)))

    with running_serve("serve", "-c", config, "--site=lab", env=release.env) as old:
        for seq in (1, 2):
            wire(str(seq))
            wait_for(lambda n=seq: len(records.head("hall").history) == n, "its discovery")
            today("apply")
            assert has("fed", f"hall{seq}")
            wait_for(lambda n=seq: records.state("pulled").seq == n, "its publication")
            assert has("pulled", f"cloud{seq}")
        today("status", "--check")
        today("rollback")
        assert has("fed", "hall1")
        wait_for(lambda: records.state("pulled").seq == 1, "it to follow today's pin")
        assert has("pulled", "cloud1")
        today("unpublish", "--target=pulled")
        wait_for(lambda: records.state("pulled").withdrawn, "it to unpublish")
        assert not (tmp_path / "pulled.json").exists()
        assert "corrupt" not in old.log_text()

    # Its command reads all that today's code wrote, and its orders reach today's code.
    assert "fed: pinned to graph 1" in release.run("status", "-c", config)
    assert "published to pulled" in release.run("history", "--source=cloud", "-c", config)
    release.run("rollback", "--release", "-c", config)
    release.run("unpublish", "--release", "-c", config)
    # The site is upgraded, and finds nothing to change.
    release.run("apply", "--site=lab", "-c", config)
    published = records.publications()
    assert "No changes" in today("apply", "--site=lab") and "No changes" in today("apply")
    assert has("fed", "hall2") and has("pulled", "cloud2") and records.publications() == published
