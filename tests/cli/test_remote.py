"""Every verb by `--remote`, against a real `serve`."""

import json
import re
from contextlib import contextmanager

import pytest

from fabricmap.backends.queue import Publish
from tests.rigs.genfabric import two_tiers
from tests.samples import model, one_target
from tests.serving import running_serve

READING = [
    ("history",),
    ("history", "--json"),
    ("diff",),
    ("explain", "n[1-6]"),
    ("show",),
    ("cables",),
    ("cables", "--csv"),
    ("cables", "--work"),
    ("doctor", "--node=n1"),
    ("fit", "3"),
]


@pytest.fixture
def serve(start_slurm, fabricmap, write):
    slurm, fabric = start_slurm("n[1-8]"), two_tiers(rails=4)
    params = {"topologyConfigPath": str(slurm.topology_file), "reconfigure": True, "adopt": True}
    scan = write("scan", fabric.capture())
    config = {
        "sources": {"ib": {"provider": "infiniband", "params": {"input": scan}}},
        "targets": {"slurm": {"source": "ib", "engine": "slurm", "params": params}},
        "http": {"host": "127.0.0.1", "port": 0},
        "auth": "none",
        "requestAggregationDelay": "100ms",
    }
    assert fabricmap("apply", "-c", write("config.yaml", config)).status == 0
    for rail in range(4):
        fabric.move(f"n4 mlx5_{rail}", f"su2-leaf{rail}")
    fabric.slow(fabric.named["n1 mlx5_2"])
    write("scan", fabric.capture())
    assert fabricmap("apply", "-c", write("config.yaml", config)).status == 0

    @contextmanager
    def start(**settings):
        file = write("config.yaml", config | settings)
        with running_serve("serve", "-c", file) as server:
            assert fabricmap("apply", "--remote", server.url).status == 0
            yield slurm, ("-c", file), ("--remote", server.url)

    return start


def timeless(done):
    return done.status, re.sub(r"\d\d:\d\d:\d\d|\b\d+s\b", "", done.out)


def test_reading_verbs_print_the_same_and_the_others_are_refused(serve, fabricmap):
    with serve() as (slurm, local, remote):
        job, _ = slurm.start_job("-N2")
        for args in (*READING, ("explain", "--job", job)):
            here = fabricmap(*args, *local)
            assert here.out and timeless(fabricmap(*args, *remote)) == timeless(here), args
        for verb in ("rollback", "unpublish", "pause", "cables --accept n1"):
            done = fabricmap(*verb.split(), *remote)
            assert done.status and "allow: {overrides: true}" in done.err
        assert fabricmap("status", "--check", *remote).status == 0


def test_allowed_orders_wait_for_their_outcome(serve, fabricmap):
    with serve(allow={"overrides": True}) as (slurm, _, remote):
        done = fabricmap("rollback", "--json", *remote)
        assert "n4" in {
            each["name"] for each in json.loads(done.out)["targets"]["slurm"]["changes"]
        }
        assert "Nodes=n[1-4]" in slurm.run("scontrol", "show", "topology")
        released = fabricmap("rollback", "--release", *remote)
        assert released.status == 0 and "warning" not in released.err
        assert "Nodes=n[1-3]" in slurm.run("scontrol", "show", "topology")
        assert "accepted: slow-link" in fabricmap("cables", "--accept", "n1", *remote).out
        assert fabricmap("cables", "--check", *remote).status == 0
        assert "paused" in fabricmap("pause", *remote).out
        assert fabricmap("pause", "--release", *remote).status == 0
        assert fabricmap("unpublish", *remote).status == 0
        assert "SwitchName=everything" in slurm.run("scontrol", "show", "topology")


@pytest.mark.parametrize(
    "key", ["config/x.json", "v1/sources/../../x/head.json", "v1/targets/slurm/order.json"]
)
def test_the_api_shows_only_the_records_that_verbs_read(stepper, key):
    assert stepper({}).client.get("/v1/records", query_string={"key": key}).status_code == 400


def test_an_outcome_is_told_though_another_step_obeyed_first(stepper, write, tmp_path):
    config = one_target(write("m", model(a="n1")), "graph", {"topologyConfigPath": f"{tmp_path}/o"})
    steps = stepper(config | {"allow": {"overrides": True}})
    steps.tick()
    id_ = steps.client.post("/v1/overrides", json={"verb": "unpublish"}).json["questions"]["out"]
    steps.dispatcher.handle(Publish(name="out", engine="graph"))
    assert not (tmp_path / "o").exists()
    steps.advance()
    assert steps.client.get(f"/v1/answers?target=out&id={id_}").json["document"]["changes"]
